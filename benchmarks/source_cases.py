"""Queries whose source is known, or known to be absent, and the pictures made for them to find."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from benchmarks.edits import EDITS, Box, Random, as_shared, screenshot
from benchmarks.lookalikes import bill, chat
from one_jax.io.images import read_image

MAIN_EDITS = "ninth", "turned", "screenshot", "printed", "captioned"
PARTS = {"a quarter": 4, "a sixth": 6, "a tenth": 10}
# What is then done to a part: nothing, or all three of these.
ABUSED = ", turned, mirrored and at quality 50"
_PASTED_WIDTH, _PASTED, _OF_A_FAMILY = 0.08, 24, 40


class Case(NamedTuple):
    """`source` is None where no picture of any gallery is the source."""

    kind: str
    query: bytes
    source: Path | None
    box: Box | None = None


def small_parts(photos: list[Path], each: int, rng: Random) -> Iterator[Case]:
    """The busiest of five windows, at up to 800 px."""
    for path in photos:
        photo = read_image(path).image
        for name, across in list(PARTS.items()) * each:
            size = np.array(photo.size) // across
            corners = rng.integers(photo.size - size, size=(5, 2))
            boxes = [tuple(np.r_[corner, corner + size].tolist()) for corner in corners]
            box = max(boxes, key=lambda box: _busyness(photo.crop(box)))
            (part := photo.crop(box)).thumbnail((800, 800))
            yield Case(name, _jpeg(part, 80), path, box)
            turned = ImageOps.mirror(part).rotate(90 * int(rng.integers(1, 4)), expand=True)
            yield Case(name + ABUSED, _jpeg(turned, 50), path, box)


def pasted(tiles: list[Path], things: list[Path], folder: Path, rng: Random) -> Iterator[Case]:
    """Each thing is sought in a large picture that shows it at 8% of its width."""
    for number, thing in enumerate(things[:_PASTED]):
        scene, own = _mosaic(tiles, rng), read_image(thing).image
        small = ImageOps.scale(own, _PASTED_WIDTH * scene.width / own.width)
        corner = rng.integers(np.subtract(scene.size, small.size)).tolist()
        scene.paste(small, tuple(corner))
        path = _saved(scene, folder / f"pasted{number}.jpg")
        yield Case("8% as wide", _jpeg(own, 80), path, (*corner, *np.add(corner, small.size)))


def edited(sources: list[Path], clutter: list[Path], each: int, rng: Random) -> Iterator[Case]:
    others = [read_image(path).image for path in clutter]
    for kind, edit in EDITS.items():
        for number in rng.permutation(len(sources))[: each if kind in MAIN_EDITS else each // 3]:
            image, box = edit(read_image(sources[number]).image, others, rng)
            yield Case(kind, as_shared(image, rng), sources[number], box)


def strangers(clutter: list[Path], folder: Path, first_seed: int) -> Iterator[Case]:
    """Of each family, some go into `folder`, and as many others are absent queries.

    Half as many are resized crops of those in the folder, and are to be found.
    """

    def screen(seed: int, variant: int) -> Image.Image:
        if seed % 2:
            return chat(2 * seed + variant, 0)[0]
        shown = read_image(clutter[(seed + variant) % len(clutter)]).image
        return screenshot(shown, [], np.random.default_rng([seed, variant])).image

    families: dict[str, Callable[[int, int], Image.Image]] = {
        "forms": lambda seed, variant: bill(seed, 2 * variant)[0].convert("RGB"),
        "screens": screen,
        "textures": wall,
    }
    for kind, make in families.items():
        for seed in range(first_seed, first_seed + _OF_A_FAMILY):
            path = _saved(stored := make(seed, 0), folder / f"{kind}{seed}.jpg")
            if seed % 4 < 2:
                box = 0, 0, stored.width, stored.height * 3 // 4
                yield Case(
                    f"own {kind}", _jpeg(ImageOps.scale(stored.crop(box), 0.7), 70), path, box
                )
            yield Case(kind, _jpeg(make(seed, 1), 85), None)


def wall(seed: int, variant: int) -> Image.Image:
    """Two walls of one seed have the same bricks and bond, and other shades and grain."""
    plan, rng = np.random.default_rng(seed), np.random.default_rng([seed, variant])
    width, height, bond = plan.integers(30, 90), plan.integers(14, 50), plan.choice([0, 0.5])
    wall, colour = Image.new("RGB", (640, 480), (205, 200, 190)), plan.uniform(60, 170, 3)
    draw = ImageDraw.Draw(wall)
    for row, column in np.ndindex(480 // height + 1, 640 // width + 2):
        x, y = (column - bond * (row % 2)) * width, row * height
        shade = tuple((colour * rng.uniform(0.75, 1.25)).astype(int).tolist())
        draw.rectangle((x + 2, y + 2, x + width - 2, y + height - 2), shade)
    grainy = Image.fromarray(
        (np.asarray(wall) + rng.normal(0, 14, (480, 640, 1))).clip(0, 255).astype("u1")
    )
    return grainy.filter(ImageFilter.GaussianBlur(0.8))


def _mosaic(tiles: list[Path], rng: Random) -> Image.Image:
    """Twelve megapixels that are busy all over, and no source of any other query."""
    scene = Image.new("RGB", (4000, 3000))
    for x, y in np.ndindex(4, 4):
        tile = read_image(tiles[rng.integers(len(tiles))]).image
        scene.paste(tile.resize((1000, 750)), (1000 * x, 750 * y))
    return scene


def _busyness(part: Image.Image) -> float:
    grey = np.asarray(part.convert("L").resize((128, 96)), float)
    return float(np.hypot(*np.gradient(grey)).mean())


def _jpeg(image: Image.Image, quality: int) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


def _saved(image: Image.Image, path: Path) -> Path:
    """One that is there keeps its date, so that an index of it stays current."""
    data = _jpeg(image, 85)
    if not path.exists() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return path
