"""Measure how often a typed label follows an edit, and how often another photo takes it.

    python -m benchmarks.following --data DIR [--photos N] [--seed N] [--json]

Photos of six sets are labelled. Each file is then replaced by an edit or by another photo, under
its own name or a new one, and the index is updated. The files have no EXIF date, which would help.
"""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

import one_jax as oj
from benchmarks import timing
from benchmarks.photographs import add_data_flag, required_data
from one_jax.io.images import read_image
from one_jax.store.catalog import Catalog

# In the last two, the next file is mostly another view of the same scene.
_UNRELATED, _SERIES = ("birds200", "flowers102", "landuse21", "smvs"), ("holidays", "ukbench")


def _cut(share: float) -> Callable[[Image.Image], Image.Image]:
    def cut(own: Image.Image) -> Image.Image:
        near = np.multiply(own.size, 1 - share) * (0.7, 0.3)
        return own.crop((*near, *near + np.multiply(own.size, share)))

    return cut


def _captioned(own: Image.Image) -> Image.Image:
    draw, (width, height) = ImageDraw.Draw(own := own.copy()), own.size
    draw.rectangle((0, 0.85 * height, width, height), "black")
    draw.text((5, 0.86 * height), "Summer of 1999", font_size=height // 10)
    return own


_EDITS: dict[str, Callable[[Image.Image], Image.Image]] = {
    "toned": lambda own: ImageOps.autocontrast(ImageEnhance.Brightness(own).enhance(1.3), 2),
    "turned_grey": lambda own: own.convert("L").rotate(90, expand=True),
    "straightened": lambda own: ImageOps.crop(
        own.rotate(3, Image.Resampling.BICUBIC), own.width // 20
    ),
    "cut_to_80": _cut(0.8),
    "cut_to_60": _cut(0.6),
    "captioned": _captioned,
}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    rng, pairs = np.random.default_rng(options.seed), []
    for name in *_UNRELATED, *_SERIES:
        files = sorted((required_data(options) / name).rglob("*.jpg"))
        for number in rng.choice(len(files) // 4, options.photos, replace=False) * 4:
            pairs.append([read_image(own).image for own in files[number : number + 2]])
    found: dict[str, Any] = {"ratios": {}}
    with tempfile.TemporaryDirectory() as scratch:
        (photos := Path(scratch, "photos")).mkdir()
        for number, (own, _) in enumerate(pairs):
            own.save(photos / f"{number}.jpg", quality=92)
        oj.index_folder(photos, first := Path(scratch, "first"), preset="quick", progress=False)
        oj.label_photos(first, {file: file.stem for file in photos.iterdir()})
        for place, offset in ("in_place", 0), ("renamed", len(pairs)):
            cases = {name: [edit(own) for own, _ in pairs] for name, edit in _EDITS.items()}
            for name, pictures in (cases | {"next_file": [other for _, other in pairs]}).items():
                labels = _after_update(photos, first, pictures, offset)
                same = np.array([label == str(number) for number, label in enumerate(labels)])
                wrong = sum(map(bool, labels)) - int(same.sum())
                parts = (
                    np.split(same, [len(_UNRELATED) * options.photos])
                    if name == "next_file"
                    else [same]
                )
                shares = [100 * float(part.mean()) for part in parts]
                found.setdefault(place, {})[name] = {"followed": shares, "of_another": wrong}
    return found


def _after_update(
    photos: Path, first: Path, pictures: list[Image.Image], offset: int
) -> list[str | None]:
    shutil.rmtree(index := first.with_name("index"), ignore_errors=True)
    shutil.copytree(first, index)
    shutil.rmtree(photos)
    photos.mkdir()
    for number, picture in enumerate(pictures, offset):
        picture.save(photos / f"{number}.jpg", quality=85)
    oj.index_folder(photos, index, prune=True, progress=False)
    entries = Catalog.copy_of(index).entries()
    return [entries[f"1/{offset + number}.jpg"].label for number in range(len(pictures))]


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--photos", type=timing.positive, default=25, help="of each set")
    parser.add_argument("--seed", type=int, default=1)
    timing.run_benchmark(measure, parser.parse_args())
