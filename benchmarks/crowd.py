"""A crowd of images to search: every real photograph at hand, and blends of them as filler.

Describing a million photographs would take days here, and quantising them an hour. So a filler
image is made from codes. It has two parents from one data set, and each PQ segment of all its
regions comes from one or the other: it lies between two real images, and competes with both.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.errors import InputError
from one_jax.io.cache import CachedDescriptors
from one_jax.io.folders import find_images
from one_jax.io.images import cut_box, read_image
from one_jax.lazy import LazySequence
from one_jax.pipeline.describe import describe_cached
from one_jax.regions.grid import Regions, box_regions, grid_regions

REGIONS = 120
_DATA_SETS = "flowers102", "holidays", "landuse21"


class RealImages(NamedTuple):
    """The photographs by relative path, the data set of each, and their descriptors."""

    names: list[str]
    domains: np.ndarray
    descriptors: CachedDescriptors


class Queries(NamedTuple):
    """Whole photographs, which are left out of their own results, and then details."""

    descriptors: np.ndarray
    leave_out: np.ndarray


def crowd_regions() -> Regions:
    """The global descriptor, the six-layer grid and some smaller boxes, from one pass."""
    grid = grid_regions(layers=6).boxes
    corners = np.random.default_rng(0).uniform(0, 0.75, (REGIONS - 1 - len(grid), 2))
    return box_regions(np.vstack([grid, np.hstack([corners, corners + 0.25])]), pooled=True)


def real_images(data: Path, backbone: Backbone) -> RealImages:
    listed = [[f"{s}/{name}" for name in find_images(data / s).images] for s in _DATA_SETS]
    if not all(listed):
        raise InputError(f"{data} needs folders of photographs named {', '.join(_DATA_SETS)}")
    names = [name for some in listed for name in some]
    paths = [data / name for name in names]
    descriptors = describe_cached(backbone, paths, crowd_regions(), progress=True)
    return RealImages(names, np.repeat(range(len(listed)), list(map(len, listed))), descriptors)


def real_queries(
    data: Path, backbone: Backbone, real: RealImages, count: int, seed: int
) -> Queries:
    """As many from each data set. A detail is a third of its photograph's width and height."""
    rng = np.random.default_rng(seed)
    domains = [np.flatnonzero(real.domains == domain) for domain in range(len(_DATA_SETS))]
    drawn = [rng.choice(ids, -(-count // len(domains)), replace=False) for ids in domains]
    whole, cut = np.split(np.column_stack(drawn).ravel()[:count], [count // 2])
    corners = rng.uniform(0, 2 / 3, (len(cut), 2))

    def detail(number: int) -> object:
        picture = read_image(data / real.names[cut[number]])
        box = np.hstack([corners[number], corners[number] + 1 / 3]) * np.tile(picture.full_size, 2)
        return cut_box(picture, tuple(box))

    details = describe_cached(backbone, LazySequence(len(cut), detail), crowd_regions())
    leave_out = np.hstack([whole, np.full(len(cut), -1)]).astype(np.int32)
    return Queries(np.vstack([real.descriptors[whole], details[:]]), leave_out)


def blend(codes: np.ndarray, domains: np.ndarray, count: int, seed: int) -> np.ndarray:
    """`count` filler images from real `[images, regions, segments]` codes."""
    rng = np.random.default_rng(seed)
    sizes = np.bincount(domains)
    first = rng.integers(len(codes), size=count)
    second = (np.cumsum(sizes) - sizes)[domains[first]] + rng.integers(sizes[domains[first]])
    from_first = rng.random((count, 1, codes.shape[2])) < 0.5
    return np.where(from_first, codes[first], codes[second])
