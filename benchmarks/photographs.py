"""The pictures and descriptors that benchmarks run on."""

import argparse
import dataclasses
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.backbones.published import find_network
from one_jax.core.regions import Regions
from one_jax.engine.grid import box_regions, grid_regions
from one_jax.errors import InputError, import_extra
from one_jax.io.folders import find_images
from one_jax.io.images import ImageSource, cut_box, read_image
from one_jax.io.weights import load_backbone, make_backbone, network_precision
from one_jax.lazy import LazySequence, select
from one_jax.settings import DEFAULT_PRESET, PRESETS, NetworkPrecision, Recipe

REGIONS = 120
# Benchmarks that need only some of the photographs take the same ones, and share their descriptors.
SAMPLE_IMAGES = 1056
_DATA_SETS = "flowers102", "holidays", "landuse21"
_SAMPLE_PHOTOS = "astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg"
_WINDOWS = 1024


class Photographs(NamedTuple):
    """Pictures, sorted by the data set that each is from, and where they came from in words."""

    images: Sequence[ImageSource]
    domains: np.ndarray
    description: str


def add_data_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default=os.environ.get("ONE_JAX_TEST_DATA"),
        metavar="DIR",
        help=f"holds {', '.join(_DATA_SETS)}; default: $ONE_JAX_TEST_DATA, or sample pictures",
    )
    parser.set_defaults(seeded_weights=False)


def add_preset_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preset", choices=PRESETS, default=DEFAULT_PRESET)


def add_source_flags(parser: argparse.ArgumentParser) -> None:
    add_data_flag(parser)
    parser.add_argument("--seeded-weights", action="store_true", help="download no weights")


def fill_folder(folder: Path, pictures: Sequence[Any], count: int) -> list[Path]:
    """The pictures over and over. An index describes each file, whatever it has seen before."""
    folder.mkdir()
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        if number < len(pictures):
            pictures[number].save(file, quality=90)
        else:
            file.hardlink_to(files[number % len(pictures)])
    return files


def required_data(options: argparse.Namespace) -> Path:
    if options.data is None:
        raise InputError("this measures accuracy, so it needs real photographs; give --data DIR")
    return Path(options.data)


def seeded_backbone(
    name: str, *, taps: Sequence[float] = (), precision: NetworkPrecision = "auto"
) -> Backbone:
    """A network with random weights, for timing only: its descriptors mean nothing."""
    network, generator = find_network(name, taps), np.random.default_rng(0)
    chosen = network_precision(network, precision)

    def draw(tensor: str, shape: tuple[int, ...]) -> np.ndarray:
        uniform = generator.random(shape, np.float32)
        if len(shape) > 1:  # He's scale keeps activations near one.
            return (uniform - 0.5) * (24 / math.prod(shape[1:])) ** 0.5
        return (uniform - 0.5) / 10 if tensor.endswith(("bias", "mean")) else (uniform + 1) / 2

    backbone = make_backbone(network, network.module.convert(draw, ()), chosen)
    return dataclasses.replace(backbone, fingerprint="seed 0")


def chosen_backbone(recipe: Recipe, options: argparse.Namespace) -> Backbone:
    make: Any = seeded_backbone if options.seeded_weights else load_backbone
    return make(recipe.backbone, taps=recipe.taps)


def photographs(options: argparse.Namespace, limit: int | None = None) -> Photographs:
    """All that there are, or `limit` of them at even steps."""
    found = _windows() if options.data is None else _listed(options.data)
    kept = np.unique(np.linspace(0, len(found.images) - 1, limit or len(found.images)).round())
    ids = kept.astype(int)
    weights = "seeded weights" if options.seeded_weights else "published weights"
    description = f"{len(ids):,} {found.description}; {weights}"
    return Photographs(select(found.images, ids), found.domains[ids], description)


def many_regions() -> Regions:
    """The global descriptor, the six-layer grid and some smaller boxes, from one pass."""
    grid = grid_regions(layers=6).boxes
    corners = np.random.default_rng(0).uniform(0, 0.75, (REGIONS - 1 - len(grid), 2))
    return box_regions(np.vstack([grid, np.hstack([corners, corners + 0.25])]), pooled=True)


def details(images: Sequence[ImageSource], seed: int) -> LazySequence:
    """A third of each picture's width and height, at a random place."""
    corners = np.random.default_rng(seed).uniform(0, 2 / 3, (len(images), 2))

    def detail(number: int) -> ImageSource:
        picture = read_image(images[number])
        box = np.hstack([corners[number], corners[number] + 1 / 3]) * np.tile(picture.full_size, 2)
        return cut_box(picture, tuple(box))

    return LazySequence(len(images), detail)


def _listed(data: Path) -> Photographs:
    listed = [[data / s / name for name in find_images(data / s).images] for s in _DATA_SETS]
    if not all(listed):
        raise InputError(f"{data} needs folders of photographs named {', '.join(_DATA_SETS)}")
    domains = np.repeat(range(len(listed)), list(map(len, listed)))
    paths = [path for some in listed for path in some]
    return Photographs(paths, domains, f"photographs from {', '.join(_DATA_SETS)}")


def _windows() -> Photographs:
    folder = Path(import_extra("skimage", extra="demo").__path__[0]) / "data"
    photos = [read_image(folder / name).image for name in _SAMPLE_PHOTOS]
    domains = np.arange(_WINDOWS) * len(photos) // _WINDOWS
    windows = details(select(photos, domains), seed=0)
    return Photographs(
        windows, domains, "windows on scikit-image's photographs, for want of --data"
    )
