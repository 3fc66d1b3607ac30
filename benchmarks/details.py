"""What the details cost: to index photos of 12 megapixels, and to vote among 100,000 of them.

    python -m benchmarks.details --data DIR [--images N] [--json]

The photos are those of DIR/cameras, at 4032 x 3024 and quality 93. The large gallery has those
photos' own features, and fills up with real ones that each have an eighth of their bits flipped.
The queries are tenths of the photos' widths. The peer is OpenCV's SIFT, as in `sift_peer.py`.
"""

import argparse
import functools
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks import timing
from benchmarks.filler_details import filled_details, real_details
from benchmarks.photographs import add_data_flag, required_data
from benchmarks.sift_peer import stored_points
from benchmarks.source_cases import small_parts
from one_jax.collection.updating.update import index_folder
from one_jax.io.folders import find_images
from one_jax.io.images import read_image
from one_jax.lazy import DECODERS, prefetched
from one_jax.model.describe import describe
from one_jax.model.details import describe_details
from one_jax.model.recipes import recipe_backbone, recipe_regions
from one_jax.model.votes import count_votes
from one_jax.pixels.details import asked_features
from one_jax.settings import preset

_COPIES, _SAMPLED = 4, 3000


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data = required_data(options)
    with tempfile.TemporaryDirectory() as scratch:
        indexing = _indexing(sorted(data.glob("cameras/*")), Path(scratch))
        voting = _voting(data, Path(scratch), options.images)
    ratios = {"opencv_sift": indexing["seconds"]["opencv_sift"] / indexing["seconds"]["details"]}
    return {"ratios": ratios, "indexing": indexing, "voting": voting}


def _indexing(photos: list[Path], folder: Path) -> dict[str, Any]:
    (made := folder / "photos").mkdir()
    for photo, copy in itertools.product(photos, range(_COPIES)):
        read_image(photo).image.resize((4032, 3024 - copy)).save(
            made / f"{copy}{photo.name}", quality=93
        )
    files, runs = sorted(made.iterdir()), itertools.count()

    def index(details: bool) -> None:
        index_folder(made, folder / f"{details}{next(runs)}", details=details, progress=False)

    contenders: Any = {
        "index": functools.partial(index, True),
        "index_without_details": functools.partial(index, False),
        "details": lambda: describe_details(files).present,
        "opencv_sift": lambda: len([*prefetched(stored_points, files, workers=DECODERS, ahead=4)]),
    }
    seconds = {n: own / len(files) for n, own in timing.interleaved(contenders, rounds=2).items()}
    sizes = [
        sum(file.stat().st_size for file in next(folder.glob(f"{own}*")).rglob("*.*"))
        for own in (True, False)
    ]
    return {
        "times_longer": seconds["index"] / seconds["index_without_details"],
        "more_bytes_a_photo": (sizes[0] - sizes[1]) / len(files),
        "seconds": seconds,
    }


def _voting(data: Path, folder: Path, images: int) -> dict[str, Any]:
    photos, rng = sorted(data.glob("cameras/*")), np.random.default_rng(0)
    others = [data / name for name in find_images(data).images if name.endswith(".jpg")]
    sample = [
        *photos,
        *(p for p in rng.permutation(np.array(others))[:_SAMPLED] if p not in photos),
    ]
    real = np.stack(list(map(real_details, sample)))
    details = filled_details(real[: len(photos)], real[len(photos) :], images, folder)
    del real
    cases = [case for case in small_parts(photos, 1, rng) if case.kind == "a tenth"]
    queries, recipe = [read_image(case.query).image for case in cases], preset()
    asked, backbone = list(map(asked_features, queries)), recipe_backbone(recipe)
    vote = functools.partial(count_votes, details, mask=details.present, wanted=10)
    contenders: Any = {
        "vote": lambda: len(list(map(vote, asked))),
        "one_pass": lambda: [describe(backbone, [q], recipe_regions(recipe)) for q in queries],
    }
    seconds = {n: own / len(cases) for n, own in timing.interleaved(contenders, rounds=3).items()}
    before = _private_bytes()
    firsts = [[one.image for one in vote(own)[:4]] for own in asked]
    return {
        "passes": seconds["vote"] / seconds["one_pass"],
        "seconds": seconds,
        "source_among_the_first_four": np.mean([n in own for n, own in enumerate(firsts)]),
        "mapped_bytes": sum(map(len, details.files)),
        "private_bytes_gained": _private_bytes() - before,
    }


def _private_bytes() -> int:
    memory = psutil.Process().memory_info()
    return int(memory.rss - memory.shared)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--images", type=timing.positive, default=100_000)
    timing.run_benchmark(measure, parser.parse_args())
