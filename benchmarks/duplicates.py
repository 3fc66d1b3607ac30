"""Measure the precision and recall of `one-jax duplicates`, and whether it keeps the original.

    python -m benchmarks.duplicates --data DIR [--set NAME] [--photos N] [--seed N] [--json]

Each photograph gets one copy, so that no kind of copy is found by way of another. The negatives
are other views of each scene, frames of bursts, and the families of `held_out_lookalikes.py`, which
no test uses. Some of their members have copies too.
"""

import argparse
import io
import itertools
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from benchmarks import timing
from benchmarks.held_out_lookalikes import FAMILIES, with_passer_by
from benchmarks.photographs import add_data_flag, required_data
from one_jax.collection.photos import Collection
from one_jax.collection.updating.update import index_folder
from one_jax.io.folders import find_images
from one_jax.io.images import content_hash, read_image

Change = Callable[[Image.Image, np.random.Generator], Image.Image]

_FAMILIES_OF_A_KIND, _VARIANTS = 6, 4
_BURST_EVERY = 8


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
        photos, index = Path(scratch, "photos"), Path(scratch, "index")
        kind_of = make_archive(options, photos)
        images = index_folder(photos, index).images
        groups: list[Any] = []
        seconds = timing.seconds(lambda: groups.extend(Collection(index).duplicates()))
    pairs = (itertools.combinations(group.paths, 2) for group in groups)
    found = {tuple(Path(path).stem for path in pair) for pair in itertools.chain(*pairs)}
    either = found | {pair[::-1] for pair in found}
    right = [pair for pair in kind_of if pair in either]
    return {
        "ratios": {},
        "precision": len(right) / max(len(found), 1),
        "recall": len(right) / len(kind_of),
        "original_first": np.mean([pair in found for pair in right]),
        "recall_by_kind": {
            kind: np.mean([pair in either for pair, own in kind_of.items() if own == kind])
            for kind in dict.fromkeys(kind_of.values())
        },
        "original_first_by_kind": {
            kind: np.mean([pair in found for pair in right if kind_of[pair] == kind])
            for kind in dict.fromkeys(map(kind_of.get, right))
        },
        "false_pairs": sorted(p for p in found if p not in kind_of and p[::-1] not in kind_of),
        "copies": len(kind_of),
        "images": images,
        "seconds": seconds,
    }


def make_archive(options: argparse.Namespace, photos: Path) -> dict[tuple[str, str], str]:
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
    for number, kind in zip(rng.permutation(len(originals)), itertools.cycle(KINDS)):
        shutil.copyfile(originals[number], photos / f"photo{number}.jpg")
        add_copy(f"photo{number}", image := read_image(originals[number]).image, kind, kind)
        if number % _BURST_EVERY == 0:
            with_passer_by(image, rng).save(photos / f"burst{number}.jpg", quality=90)
    for (family, make), seed in itertools.product(FAMILIES.items(), range(_FAMILIES_OF_A_KIND)):
        for variant in range(_VARIANTS):
            image = make(seed + 100 * options.seed, variant)
            name = f"{family}{seed}-{variant}"
            image.save(photos / f"{name}.png")
            if variant == 2 and family in ("ticket", "chart"):
                add_copy(name, image, list(KINDS)[seed % len(KINDS)], "documents")
    for path in photos.iterdir():
        os.utime(path, (0, 0))  # Nor does its date.
    return kind_of


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--set", default="holidays", help="the folder in DIR to take photos from")
    parser.add_argument("--photos", type=timing.positive, metavar="N", help="only the first N")
    parser.add_argument("--seed", type=int, default=0, help="of the copies")
    timing.run_benchmark(measure, parser.parse_args())
