"""Time and score `one-jax duplicates FOLDER`, beside imagededup's perceptual hash.

    python -m benchmarks.duplicates --data DIR [--set NAME] [--distractors] [--peer PYTHON]

A photograph gets at most one copy, so that no kind of copy is found by way of another. The
negatives are other views of each scene, frames of bursts, and the families of
`held_out_lookalikes.py`, which no test uses. Some of their members have copies too.
Each contender is a whole process, as a user runs it, and the files are in the page cache.
"""

import argparse
import functools
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks import timing
from benchmarks.held_out_lookalikes import FAMILIES, with_passer_by
from benchmarks.photographs import add_data_flag, required_data
from one_jax.io.folders import find_images
from one_jax.io.images import content_hash, read_image

Change = Callable[[Image.Image, np.random.Generator], Image.Image]
Pair = tuple[str, str]

_VARIANTS = 4
_BURST_EVERY = 8
_DISTRACTORS = (
    "flowers102",
    "landuse21",
    "birds200",
    "ukbench",
    "holidays",
    "smvs",
    "neu",
    "objects",
    "logos",
)
# With its defaults. It prints its own progress, so the pairs come last.
_PEER = """
import json, sys
from imagededup.methods import PHash
found = PHash(verbose=False).find_duplicates(image_dir=sys.argv[1], recursive=True)
print(json.dumps([[name, other] for name, others in found.items() for other in others]))
"""


def _resized(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.scale(image, rng.uniform(0.25, 0.75))


def _recompressed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(15, 50)))
    return Image.open(file)


def _turned(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.transpose(Image.Transpose(int(rng.integers(7))))


def _cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Up to 12% from each edge."""
    edges = np.abs((0, 0, 1, 1) - rng.uniform(0, 0.12, 4)) * np.tile(image.size, 2)
    return image.crop(tuple(edges))


def _bordered(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Bars on two sides, as on a phone's screen, or a frame on all four."""
    shares = np.tile([(0, 1), (1, 0), (0.2, 0.2)][rng.integers(3)], 2) * rng.uniform(0.05, 0.8)
    colour = [(0, 0, 0), (255, 255, 255), tuple(rng.integers(256, size=3))][rng.integers(3)]
    return ImageOps.expand(image, tuple((shares * min(image.size)).astype(int).tolist()), colour)


KINDS: dict[str, Change] = {
    "resized": _resized,
    "recompressed": _recompressed,
    "turned": _turned,
    "cropped": _cropped,
    "bordered": _bordered,
}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        photos, printed = os.path.join(scratch, "photos"), {}
        kind_of = make_archive(options, Path(photos))
        commands = {"one_jax": [sys.executable, "-m", "one_jax", "duplicates", photos, "--json"]}
        if options.peer:
            commands["imagededup"] = [options.peer, "-c", _PEER, photos]

        def run(name: str) -> None:
            output = subprocess.run(commands[name], check=True, capture_output=True, text=True)
            printed[name] = output.stdout.splitlines()

        runs = {name: functools.partial(run, name) for name in commands}
        seconds = timing.interleaved(runs, rounds=options.rounds, warm_up=False)
        files = len(find_images(Path(photos)).images)
    groups = list(map(json.loads, printed["one_jax"]))
    pairs = (pair for group in groups for pair in itertools.combinations(group["paths"], 2))
    spares = _named((group["keep"], spare) for group in groups for spare in group["spares"])
    result = {"ratios": {}, "files": files, "copies": len(kind_of), "seconds": seconds}
    result["one_jax"] = _scores(_named(pairs), kind_of) | {
        "listed_as_spares": _recalls(spares, kind_of),
        "wrong_spares": sorted(spares - kind_of.keys()),
    }
    if options.peer:
        result["imagededup"] = _scores(_named(json.loads(printed["imagededup"][-1])), kind_of)
        result["ratios"] = {"imagededup": seconds["imagededup"] / seconds["one_jax"]}
    return result


def _named(pairs: Iterable[Any]) -> set[Pair]:
    """The distractors have copies among themselves, of which no list exists, so those are left."""
    names = ((Path(first).stem, Path(second).stem) for first, second in pairs)
    return {pair for pair in names if not all(name.startswith("distractor") for name in pair)}


def _scores(pairs: set[Pair], kind_of: dict[Pair, str]) -> dict[str, Any]:
    either = pairs | {(second, first) for first, second in pairs}
    precision = 2 * len(either & kind_of.keys()) / max(len(either), 1)
    return {"precision": precision, "recall": _recalls(either, kind_of)}


def _recalls(found: set[Pair], kind_of: dict[Pair, str]) -> dict[str, float]:
    by_kind = {kind: [p for p in kind_of if kind_of[p] == kind] for kind in kind_of.values()}
    every = {"all": list(kind_of)} | by_kind
    return {kind: float(np.mean([pair in found for pair in own])) for kind, own in every.items()}


def make_archive(options: argparse.Namespace, photos: Path) -> dict[Pair, str]:
    """Returns the kind of each copy, by the names of its original and itself."""
    folder = required_data(options) / options.set
    # Holidays has a few files twice, under different scenes.
    files = {content_hash(folder / name): folder / name for name in find_images(folder).images}
    rng, kind_of = np.random.default_rng(options.seed), {}
    photos.mkdir()

    def add_copy(name: str, image: Image.Image, kind: str, group: str) -> None:
        # A name that sorts first gives the original no advantage.
        KINDS[kind](image, rng).save(photos / f"a-{name}.jpg", quality=90)
        kind_of[name, f"a-{name}"] = group

    originals = list(files.values())[: options.photos]
    kinds = itertools.cycle(KINDS)
    for place, number in enumerate(rng.permutation(len(originals))):
        shutil.copyfile(originals[number], photos / f"photo{number}.jpg")
        image = read_image(originals[number]).image
        if place % options.every == 0:
            add_copy(f"photo{number}", image, kind := next(kinds), kind)
        if number % _BURST_EVERY == 0:
            with_passer_by(image, rng).save(photos / f"burst{number}.jpg", quality=90)
    for (family, make), seed in itertools.product(FAMILIES.items(), range(options.families)):
        for variant in range(_VARIANTS):
            image = make(seed + 100 * options.seed, variant)
            name = f"{family}{seed}-{variant}"
            image.save(photos / f"{name}.png")
            if variant == 2 and family in ("ticket", "chart"):
                add_copy(name, image, list(KINDS)[seed % len(KINDS)], "documents")
    for name in _DISTRACTORS if options.distractors else ():
        others = required_data(options) / name
        for number, path in enumerate(find_images(others).images if others != folder else ()):
            copy = photos / f"distractor-{name}{number}{Path(path).suffix}"
            shutil.copyfile(others / path, copy)
    for file in photos.iterdir():
        os.utime(file, (0, 0))  # Nor does its date.
    return kind_of


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--set", default="holidays", help="the folder in DIR to take photos from")
    parser.add_argument("--photos", type=timing.positive, metavar="N", help="only the first N")
    parser.add_argument("--seed", type=int, default=0, help="of the copies")
    add = parser.add_argument
    add("--every", type=timing.positive, default=1, metavar="N", help="copy each Nth photo")
    add("--families", type=int, default=6, metavar="N", help="of each kind of look-alike")
    add("--distractors", action="store_true", help="add the photos of the other sets")
    add("--peer", metavar="PYTHON", help="an interpreter that has imagededup")
    add("--rounds", type=timing.positive, default=3, metavar="N", help="the best time counts")
    timing.run_benchmark(measure, parser.parse_args())
