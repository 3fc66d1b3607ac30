"""Time a warm query, from its bytes to its verdict, in the galleries of `benchmarks.million`.

    python -m benchmarks.verdict --data DIR [--sizes N ...] [--json]

Every image has the details of a photo of 400 x 300 pixels: the real photographs their own, and the
rest those of `filler_details.py`. Where a filler has to be verified, some other photograph is read.
The queries are edits of the real photographs, and photos from DIR/ukbench that are absent.
"""

import argparse
import dataclasses
import functools
from typing import Any

import numpy as np

from benchmarks import source_cases, timing
from benchmarks.filler import Source
from benchmarks.filler_details import filled_details, real_details
from benchmarks.large_gallery import add_gallery_flags, large_source, stored_gallery
from benchmarks.photographs import required_data
from one_jax.collection.snapshot import Snapshot
from one_jax.io.cache import has_entry, write_entry
from one_jax.io.images import read_image
from one_jax.lazy import DECODERS, LazySequence, prefetched
from one_jax.model.describe import describe
from one_jax.model.pictures import search_pictures
from one_jax.model.recipes import recipe_backbone

_FEATURES, _EACH_EDIT, _ABSENT = 400, 8, 40


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, source, rng = required_data(options), large_source(options), np.random.default_rng(0)
    clutter = sorted(data.glob("logos/jpg/*"))
    photos: Any = [path for path in source.uncropped() if "holidays" in str(path)]
    cases = source_cases.edited(photos, clutter, _EACH_EDIT, rng)
    present = [case for case in cases if case.kind in source_cases.MAIN_EDITS]
    absent = [path.read_bytes() for path in sorted(data.glob("ukbench/full/*"))[::4][:_ABSENT]]
    queries = {
        "present": [(case.query, source.images.index(case.source)) for case in present],
        "absent": [(query, -1) for query in absent],
    }
    return {"sizes": {size: _timed(source, size, queries) for size in sorted(options.sizes)}}


def _timed(source: Source, size: int, queries: dict[str, list[Any]]) -> dict[str, Any]:
    folder, real = stored_gallery(source, size)[0], _details_of_photographs(source)
    others = source.parents[source.parents < len(real)]
    details = filled_details(real, real[others], size, folder.with_suffix(".details"))
    model = dataclasses.replace(Snapshot.open(folder).model, details=details)
    files = LazySequence(
        size, lambda row: source.images[row if row < len(real) else others[row % len(others)]]
    )
    backbone = recipe_backbone(source.recipe)

    def ask(query: bytes, row: int) -> tuple[float, ...]:
        found: list[Any] = []
        wait = timing.seconds(
            lambda: found.extend(search_pictures(model, backbone, [query], files))
        )
        picture = [read_image(query).image]
        one_pass = timing.seconds(functools.partial(describe, backbone, picture, model.regions))
        return wait, one_pass, (found[0].ids[0] if found[0].found else -1) == row

    result = {}
    for name, own in queries.items():
        # The first round compiles, and reads the mapped files in.
        waits, passes, right = [np.transpose([ask(*case) for case in own]) for _ in range(2)][1]
        result[name] = {
            "queries": len(own),
            "right": int(right.sum()),
            "seconds": np.median(waits),
            "mean_seconds": waits.mean(),
            "passes": np.median(waits) / np.median(passes),
        }
    return result


def _details_of_photographs(source: Source) -> np.ndarray:
    if not has_entry(path := source.folder / "details.npy"):
        made = prefetched(real_details, source.images, workers=DECODERS, ahead=2 * DECODERS)
        write_entry(path, np.stack([own[:_FEATURES].copy() for own in made]))
    return np.asarray(np.load(path))


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_gallery_flags(parser)
    parser.set_defaults(sizes=[10**6])
    timing.run_benchmark(measure, parser.parse_args())
