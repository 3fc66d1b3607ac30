"""Find the sources of small parts, edited pictures and phone photos, and time the search.

    python -m benchmarks.sources --data DIR [--distractors] [--peers] [--each N] [--tuning]

The queries are those of `source_cases.py`. The gallery is Holidays, SMVS's references, the
full-size photos and the pictures made for the cases; with `--distractors`, the other sets too. Its
index is kept with the checkpoints. An absent query is a stranger, or one whose whole scene is
masked out. Settings were chosen with `--tuning`, which takes other photos, windows and seeds.
"""

import argparse
import dataclasses
import functools
import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
from PIL import Image

from benchmarks import source_cases, timing
from benchmarks.edits import EDITS, Box
from benchmarks.photographs import add_data_flag, add_preset_flag, required_data
from benchmarks.source_cases import MAIN_EDITS, Case
from one_jax.collection.generations import stored_backbone
from one_jax.collection.snapshot import Snapshot
from one_jax.collection.updating.update import index_folder
from one_jax.io.folders import find_images
from one_jax.io.images import read_image
from one_jax.model.ask import search_model
from one_jax.model.describe import describe
from one_jax.model.ordering import Finding
from one_jax.model.pictures import QUERY_SIDE, PictureSearch, gallery_photos
from one_jax.progress import track
from one_jax.settings import checkpoint_folder

_OTHER_SETS = "flowers102", "landuse21", "birds200", "ukbench", "neu"
_ABSENT = 500

Scores = dict[str, float]


class Gallery:
    """A stored index of links to some files."""

    def __init__(self, files: list[Path], folder: Path, preset: str) -> None:
        (links := folder / "photos").mkdir(parents=True, exist_ok=True)
        wanted = {links / "-".join(file.parts[-3:]): file.absolute() for file in files}
        for link in set(links.iterdir()) - wanted.keys():
            link.unlink()
        for link in wanted.keys() - set(links.iterdir()):
            link.symlink_to(wanted[link])
        index_folder(links, folder / "index", preset=preset, details=True, prune=True)
        snapshot = Snapshot.open(folder / "index")
        self.entries: Any = list(map(snapshot.entries().get, range(len(snapshot.rows))))
        self.files: Any = [e and wanted[snapshot.roots.file(e.path)] for e in self.entries]
        self.model = dataclasses.replace(snapshot.model, details=snapshot.details)
        self.describe = functools.partial(describe, stored_backbone(snapshot.state))
        # Holidays has a few files twice, under different scenes.
        self.contents = np.array([entry and entry.content for entry in self.entries])
        self.scenes = np.array([_scene(file) for file in self.files])

    def find(self, case: Case, absent: bool = False, **stages: Any) -> Finding:
        """From the query's bytes, and with no photo prepared yet."""
        model = dataclasses.replace(self.model, **stages)
        mask = ~np.isin(self.scenes, self.scenes[self.sources(case)]) if absent else None
        search = PictureSearch(model, self.describe, gallery_photos(model, self.files), 10, mask)
        return search.find(read_image(case.query, at_least=QUERY_SIDE).image).finding

    def sources(self, case: Case) -> np.ndarray:
        if case.source is None:
            return np.zeros(len(self.files), bool)
        return self.contents == self.contents[self.files.index(case.source.absolute())]

    def one_pass(self, picture: Image.Image) -> Any:
        return self.describe([picture], self.model.regions)[0]


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, folder = required_data(options), checkpoint_folder() / "sources"
    files, cases = _material(data, folder / "made", options)
    name = f"{options.preset}-{'all' if options.distractors else 'few'}"
    gallery = Gallery(files, folder / name, options.preset)
    present, scores = [case for case in cases if case.source], defaultdict(list)
    # Every stranger is asked, and enough of the others.
    order = np.random.default_rng(0).permutation(len(present))
    absent = [case for case in cases if not case.source] + [present[n] for n in order]
    peers = _peers(gallery) if options.peers else {}
    for case in present[:3]:  # To compile.
        gallery.find(case), gallery.find(case, absent=True), gallery.one_pass(_picture(case))
    for case in track(present, len(present), "finding", show=True, unit="query"):
        own = _present(gallery, case)
        for peer, first in peers.items():
            own |= _by_peer(peer, first, gallery, case)
        scores[case.kind].append(own)
    for case in track(absent[: options.absent], options.absent, "missing", show=True, unit="query"):
        scores["absent"].append(_absent(gallery, case))
    groups = {"the five edits": MAIN_EDITS, "the other edits": EDITS.keys() - set(MAIN_EDITS)}
    groups |= {"smvs": {case.kind for case in present if not case.box}}
    groups |= {"all that are there": scores.keys() - {"absent"}}
    scores.update({name: [s for kind in own for s in scores[kind]] for name, own in groups.items()})
    means = {kind: _summary(own) for kind, own in scores.items() if own}
    every = means["all that are there"]
    ratios = {name: every[f"{name}_seconds"] / every["seconds"] for name in peers if "sift" in name}
    return {"ratios": ratios, "images": len(files), **means}


def _material(data: Path, made: Path, options: argparse.Namespace) -> tuple[list[Path], list[Case]]:
    """The gallery's files, which are the same for tuning, and the cases."""
    patterns = "holidays/jpg/*", "smvs/*/Reference/*", "cameras/*", "objects/jpg/*"
    holidays, references, large, tiles = (sorted(data.glob(own)) for own in patterns)
    others = [data / name / own for name in _OTHER_SETS for own in find_images(data / name).images]
    # What an edit shows beside its source, or a large picture within it, is in no other photo.
    birds, clutter = (sorted(data.glob(own)) for own in ("birds200/**/*.jpg", "logos/jpg/*"))
    # Whole species are kept out, since the set has several shots of some birds.
    species = sorted({bird.parent for bird in birds})[-4:]
    kept_out = [
        n for n in np.random.default_rng(0).permutation(np.array(birds)) if n.parent in species
    ]
    shown, things = kept_out[:100], kept_out[100:]
    cases = {}
    for tuning in False, True:
        rng, folder = np.random.default_rng(int(tuning)), made / ("tuning" if tuning else "test")
        cases[tuning] = [
            *source_cases.pasted(tiles, things[tuning::2], folder, rng),
            *source_cases.strangers(shown[50 * tuning :][:50], folder, 1000 * tuning),
        ]
    rng, tuning = np.random.default_rng(2 + options.tuning), options.tuning
    sources = [path for path in holidays if path.stem.endswith("00") != tuning]
    phone = [
        Case(path.parts[-3], (path.parents[1] / "Query" / path.name).read_bytes(), path)
        for number, path in enumerate(references)
        if (number % 3 == 0) == tuning
    ]
    parts = source_cases.small_parts(large[:: 1 + tuning], options.windows, rng)
    edits = source_cases.edited(sources, clutter, options.each, rng)
    distractors = sorted(set(others) - set(kept_out)) if options.distractors else []
    files = [*holidays, *references, *large, *sorted(made.glob("*/*")), *distractors]
    return files, [*parts, *cases[tuning], *edits, *phone]


def _present(gallery: Gallery, case: Case) -> Scores:
    finding, costs = _costed(gallery, case, absent=False)
    first = int(finding.ids[0])
    right = bool(gallery.sources(case)[first])
    scores = {"first": right, "first_and_verified": right and finding.found, **costs}
    if case.box:
        corners = finding.outlines[0] * gallery.entries[first].size
        overlap = _overlap(np.r_[corners.min(0), corners.max(0)], case.box)
        scores["and_boxed"] = right and finding.found and overlap >= 0.7
    return scores


def _absent(gallery: Gallery, case: Case) -> Scores:
    finding, costs = _costed(gallery, case, absent=True)
    if finding.found:
        timing.note(f"{gallery.files[finding.ids[0]]} passes for {case.kind} of {case.source}")
    return {"found": finding.found, **costs}


def _costed(gallery: Gallery, case: Case, absent: bool) -> tuple[Finding, Scores]:
    findings, picture = [], _picture(case)
    seconds = timing.seconds(lambda: findings.append(gallery.find(case, absent)))
    one_pass = timing.seconds(lambda: gallery.one_pass(picture))
    return findings[0], {"seconds": seconds, "one_pass_seconds": one_pass}


def _by_peer(
    name: str, first: Callable[[Image.Image], int], gallery: Gallery, case: Case
) -> Scores:
    rows = []
    seconds = timing.seconds(lambda: rows.append(first(_picture(case))))
    return {name: bool(gallery.sources(case)[rows[0]]), f"{name}_seconds": seconds}


def _peers(gallery: Gallery) -> dict[str, Callable[[Image.Image], int]]:
    """Each gives the row that it would put first."""
    from benchmarks.sift_peer import SiftWithFaiss

    rows = np.flatnonzero(gallery.contents)
    files = [gallery.files[row] for row in rows]
    hashes = np.array([_perceptual_hash(read_image(file, at_least=64).image) for file in files])
    sift = SiftWithFaiss(files)
    return {
        "perceptual_hash": lambda q: rows[(hashes != _perceptual_hash(q)).sum(axis=1).argmin()],
        "one": lambda query: search_model(gallery.model, gallery.one_pass(query)).ids[0],
        "sift_with_faiss": lambda query: rows[sift.first(query)],
    }


def _summary(scores: list[Scores]) -> dict[str, float]:
    """Shares are in percent. Seconds are means, and passes are the median and the mean."""
    columns = {name: [s[name] for s in scores if name in s] for name in scores[0]}
    means = {n: np.mean(own) * (1 if "seconds" in n else 100) for n, own in columns.items()}
    passes = np.divide(columns["seconds"], np.median(columns["one_pass_seconds"]))
    return {
        "queries": len(scores),
        **means,
        "passes": np.median(passes),
        "mean_passes": passes.mean(),
    }


def _picture(case: Case) -> Image.Image:
    return read_image(case.query, at_least=QUERY_SIDE, max_pixels=math.inf).image


def _scene(file: Path | None) -> str:
    return file.stem[:4] if file and "holidays" in file.parts else str(file)


def _perceptual_hash(image: Image.Image) -> np.ndarray:
    """pHash: which of the 64 lowest frequencies are above their median."""
    grey = np.asarray(image.convert("L").resize((32, 32), Image.Resampling.LANCZOS), float)
    lowest = scipy.fft.dctn(grey)[:8, :8].ravel()
    return lowest > np.median(lowest)


def _overlap(first: np.ndarray, second: Box) -> float:
    """Intersection over union."""
    boxes = np.array([first, second])
    shared = (boxes[:, 2:].min(axis=0) - boxes[:, :2].max(axis=0)).clip(0).prod()
    return float(shared / ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1).sum() - shared))


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    add_preset_flag(parser)
    add = parser.add_argument
    add("--each", type=timing.positive, default=60, help="queries of a main edit")
    add("--windows", type=timing.positive, default=2, help="parts of each size from a photo")
    add("--absent", type=int, default=_ABSENT, help="queries whose source is not there")
    add("--distractors", action="store_true", help="search all the photos in DIR")
    add("--peers", action="store_true", help="also a hash, ONE alone, and SIFT with Faiss")
    add("--tuning", action="store_true", help="the cases that settings may be chosen on")
    timing.run_benchmark(measure, parser.parse_args())
