"""Find the sources of edited pictures and of phone photos, beside a hash and a plain embedding.

    python -m benchmarks.sources --data DIR [--preset NAME] [--each N] [--distractors | --brief]

The edits are those of `edits.py`, made from the Holidays query photos and sought among all of
Holidays. The phone photos are two thirds of SMVS, sought among its references. Thresholds were
chosen on the other Holidays photos and the other third. An absent query is one whose whole scene
is taken out of the gallery.
"""

import argparse
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.fft
from PIL import Image

from benchmarks import timing
from benchmarks.edits import EDITS, Box, as_shared
from benchmarks.photographs import add_data_flag, add_preset_flag, required_data
from experiments.harness.workspace import Workspace
from one_jax.io.folders import find_images
from one_jax.io.images import content_hash, read_image
from one_jax.model.ask import search_model
from one_jax.model.describe import describe
from one_jax.model.fit import plain_model
from one_jax.model.pictures import Finding, Photos, PictureSearch
from one_jax.model.recipes import recipe_regions
from one_jax.progress import track
from one_jax.settings import MAX_EXACT_IMAGES, Recipe, preset

_MAIN_EDITS = "ninth", "turned", "screenshot", "printed", "captioned"
_OTHER_SETS = "flowers102", "landuse21", "birds200", "ukbench", "neu"
_ABSENT_EVERY, _TIMED_EVERY = 2, 4


class Case(NamedTuple):
    kind: str
    image: Image.Image
    source: int
    box: Box | None


class Gallery:
    def __init__(self, files: list[Path], recipe: Recipe) -> None:
        workspace = Workspace(recipe, quantized=len(files) > MAX_EXACT_IMAGES)
        self.files, self.described = files, workspace.describe(files, list(map(str, files)))
        sample = self.described.subset(np.arange(0, len(files), -(-len(files) // 2048)))
        self.model, self.backbone = workspace.model(self.described, sample), workspace.backbone
        regions = recipe_regions(workspace.recipe)
        self.describe = functools.partial(describe, self.backbone, regions=regions)
        self.search = PictureSearch(self.model, self.describe, Photos(files.__getitem__), top_k=10)
        # Holidays has a few files twice, under different scenes.
        self.contents = np.array(list(map(content_hash, files)))

    def is_source(self, image: int, case: Case) -> bool:
        return bool(self.contents[image] == self.contents[case.source])

    def without_the_scene(self, case: Case) -> np.ndarray:
        scenes = np.array([f.stem[:4] if case.box else str(f) for f in self.files])
        return np.flatnonzero(~np.isin(scenes, scenes[self.contents == self.contents[case.source]]))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, recipe = required_data(options), preset(options.preset)
    others = [
        data / name / path for name in _OTHER_SETS for path in find_images(data / name).images
    ]
    holidays, references = (sorted(data.glob(g)) for g in ("holidays/jpg/*", "smvs/*/Reference/*"))
    rng = np.random.default_rng(0)
    clutter = [others[n] for n in rng.integers(len(others), size=100)]
    edited = _edited(holidays, [read_image(path).image for path in clutter], options.each, rng)
    phone = [
        Case(path.parts[-3], read_image(path.parents[1] / "Query" / path.name).image, number, None)
        for number, path in enumerate(references)
        if number % 3
    ]
    if options.distractors or options.brief:
        # A photo that an edit shows in its background would be a source too.
        distractors = [p for p in others if p not in clutter] if options.distractors else []
        gallery = Gallery([*holidays, *references, *distractors], recipe)
        cases = [*edited, *(case._replace(source=case.source + len(holidays)) for case in phone)]
        rows = [_verified(gallery, case) for case in track(cases, len(cases), "finding", show=True)]
        return {"ratios": {}, "images": len(gallery.files), **_summary(cases, rows)}
    gallery = Gallery(holidays, recipe)
    rows = _compared(gallery, edited) + _compared(Gallery(references, recipe), phone)
    return {**_speed(gallery, edited[::_TIMED_EVERY]), **_summary(edited + phone, rows)}


def _edited(
    holidays: list[Path], clutter: list[Image.Image], each: int, rng: np.random.Generator
) -> list[Case]:
    cases = []
    sources = [number for number, path in enumerate(holidays) if path.stem.endswith("00")]
    for kind, edit in EDITS.items():
        for source in rng.permutation(sources)[: each if kind in _MAIN_EDITS else each // 3]:
            image, box = edit(read_image(holidays[source]).image, clutter, rng)
            cases.append(Case(kind, read_image(as_shared(image, rng)).image, source, box))
    return cases


def _compared(gallery: Gallery, cases: list[Case]) -> list[dict[str, float]]:
    hashes = np.array([_perceptual_hash(read_image(file).image) for file in gallery.files])
    plain = plain_model(vectors := gallery.described.global_vectors())
    unverified = dataclasses.replace(gallery.model, verification=None)
    quick = dataclasses.replace(gallery.search, model=unverified)
    rows: list[dict[str, float]] = []
    for number, case in enumerate(track(cases, len(cases), "finding", show=True)):
        ranked, descriptors = quick.find(case.image)
        embedding = descriptors[:1, : vectors.shape[1]]
        firsts = {
            "perceptual_hash": (hashes != _perceptual_hash(case.image)).sum(axis=1).argmin(),
            "plain_embedding": search_model(plain, embedding / np.linalg.norm(embedding)).ids[0],
            "one": search_model(gallery.model, descriptors).ids[0],
            "windows": ranked.ids[0],
        }
        rows.append({name: gallery.is_source(int(first), case) for name, first in firsts.items()})
        rows[-1] |= _verified(gallery, case)
        if number % _ABSENT_EVERY == 0:
            absent = dataclasses.replace(gallery.search, candidates=gallery.without_the_scene(case))
            rows[-1]["found_when_absent"] = (wrong := absent.find(case.image)[0]).found
            if wrong.found:
                timing.note(
                    f"{gallery.files[wrong.ids[0]]} passes for {gallery.files[case.source]}"
                )
    return rows


def _verified(gallery: Gallery, case: Case) -> dict[str, Any]:
    finding: Finding = gallery.search.find(case.image)[0]
    right = gallery.is_source(finding.ids[0], case)
    row: dict[str, Any] = {"verified": right, "right_and_found": right and finding.found}
    if case.box:
        corners = finding.outlines[0] * read_image(gallery.files[case.source], at_least=1).full_size
        row["good_box"] = right and _overlap(np.r_[corners.min(0), corners.max(0)], case.box) >= 0.7
    return row


def _summary(cases: Sequence[Case], rows: list[dict[str, float]]) -> dict[str, Any]:
    groups = {case.kind: [case.kind] for case in cases}
    groups |= {"the first five edits": list(_MAIN_EDITS), "all edits": list(EDITS)}
    groups["smvs"] = [case.kind for case in cases if not case.box]

    def means(kinds: list[str]) -> dict[str, float]:
        own = [row for case, row in zip(cases, rows, strict=True) if case.kind in kinds]
        names = dict.fromkeys(name for row in own for name in row)
        found = {name: 100 * np.mean([row[name] for row in own if name in row]) for name in names}
        return {"queries": len(own), **found}

    return {name: means(kinds) for name, kinds in groups.items()}


def _speed(gallery: Gallery, cases: list[Case]) -> dict[str, Any]:
    """Keypoints that are in memory already show the most that storing them could save."""
    unverified = dataclasses.replace(gallery.model, verification=None)
    times: dict[str, list[float]] = {}
    for case in cases:
        fresh = dataclasses.replace(gallery.search, photos=Photos(gallery.files.__getitem__))
        searches = {
            "keypoints_on_demand": fresh,
            "keypoints_in_memory": fresh,
            "no_verify": dataclasses.replace(fresh, model=unverified),
            "absent": dataclasses.replace(fresh, candidates=gallery.without_the_scene(case)),
        }
        runs: dict[str, Any] = {
            name: functools.partial(s.find, case.image) for name, s in searches.items()
        }
        runs["one_pass"] = functools.partial(gallery.describe, [case.image])
        for name, run in runs.items():
            times.setdefault(name, []).append(timing.seconds(run))
    photos, one_pass = Photos(gallery.files.__getitem__), np.median(times["one_pass"])
    finding = timing.seconds(lambda: [photos.keypoints(n) for n in range(50)]) / 50
    stored = np.mean([k.grey.size + 144 * len(k.places) for k in map(photos.keypoints, range(50))])
    return {
        "ratios": {},
        "one_pass_seconds": one_pass,
        "median_passes": {name: np.median(own) / one_pass for name, own in times.items()},
        "mean_passes": {name: np.mean(own) / one_pass for name, own in times.items()},
        "to_store_keypoints": {"seconds_a_photo": finding, "bytes_a_photo": stored},
    }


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
    parser.add_argument("--each", type=timing.positive, default=60, help="queries of a main edit")
    parser.add_argument("--distractors", action="store_true", help="search all the photos in DIR")
    about = "only the verified search, among Holidays and the references together"
    parser.add_argument("--brief", action="store_true", help=about)
    timing.run_benchmark(measure, parser.parse_args())
