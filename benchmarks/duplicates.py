"""Measure the precision and recall of `one-jax duplicates` on copies of Holidays photographs.

    python -m benchmarks.duplicates --data DIR [--seed N] [--json]

Other views of a scene count as different photos. Each copied photo has one copy, so that no kind
of copy is found by way of another.
"""

import argparse
import io
import itertools
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks import timing
from benchmarks.photographs import add_data_flag, required_data
from experiments import holidays
from one_jax.collection.photos import Collection
from one_jax.collection.update import index_folder
from one_jax.io.images import content_hash, read_image

Change = Callable[[Image.Image, np.random.Generator], Image.Image]


def _resized(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return ImageOps.scale(image, rng.uniform(0.25, 0.75))


def _recompressed(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(15, 50)))
    return Image.open(file)


def _turned(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    return image.rotate(90 * int(rng.integers(1, 4)), expand=True)


def _cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Up to 12% from each edge."""
    edges = np.abs((0, 0, 1, 1) - rng.uniform(0, 0.12, 4)) * np.tile(image.size, 2)
    return image.crop(tuple(edges))


_KINDS: dict[str, Change] = {
    "resized": _resized,
    "recompressed": _recompressed,
    "turned": _turned,
    "cropped": _cropped,
}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    listed = holidays.read(required_data(options) / "holidays").images
    # Holidays has a few files twice, under different scenes.
    originals = list({content_hash(path): path for path in listed}.values())
    rng, kind_of = np.random.default_rng(options.seed), {}
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for number, kind in zip(rng.permutation(len(originals)), itertools.cycle(_KINDS)):
            shutil.copyfile(originals[number], photos / f"{number}.jpg")
            copy = _KINDS[kind](read_image(originals[number]).image, rng)
            copy.save(photos / f"{number}-copy.jpg", quality=90)
            kind_of[frozenset({f"{number}", f"{number}-copy"})] = kind
        index_folder(photos, Path(scratch, "index"))
        groups: list[Any] = []
        seconds = timing.seconds(
            lambda: groups.extend(Collection(Path(scratch, "index")).duplicates())
        )
    found = {
        frozenset(Path(path).stem for path in pair)
        for group in groups
        for pair in itertools.combinations(group.paths, 2)
    }
    return {
        "ratios": {},
        "precision": len(found & kind_of.keys()) / max(len(found), 1),
        "recall": {
            kind: np.mean([pair in found for pair, own in kind_of.items() if own == kind])
            for kind in _KINDS
        },
        "false_pairs": sorted(map(sorted, found - kind_of.keys())),
        "images": 2 * len(originals),
        "seconds": seconds,
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--seed", type=int, default=0, help="of the copies")
    timing.run_benchmark(measure, parser.parse_args())
