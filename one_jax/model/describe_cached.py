"""Describes images through the cache on disk, so that none is described twice."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.core.regions import Regions
from one_jax.errors import InputError
from one_jax.io.cache import CachedDescriptors, cache_key, entry_path, has_entry, write_entry
from one_jax.io.images import ImageSource, pixels_key
from one_jax.lazy import select
from one_jax.model.describe import check_images, describe_all, half_precision
from one_jax.settings import DESCRIPTOR_VERSION, checkpoint_folder


def describe_cached(
    backbone: Backbone,
    images: Sequence[ImageSource],
    regions: Regions,
    *,
    checkpoints: str | os.PathLike[str] | None = None,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> CachedDescriptors:
    """Like `describe`, but each image is kept on disk in float16 and never described twice.

    The result is read from disk as it is indexed, and goes wherever descriptors do.

    >>> from PIL import Image
    >>> from one_jax import grid_regions, load_backbone
    >>> images, regions = [Image.new("RGB", (64, 48))], grid_regions(layers=2, pooled=True)
    >>> describe_cached(load_backbone(), images, regions)[0].shape
    (6, 384)
    """
    check_images(images, regions)
    if not backbone.fingerprint:
        raise InputError("a cache must tell weights apart; give the backbone a fingerprint")
    preprocessing = backbone.size, backbone.mean, backbone.std, backbone.interpolation
    network = backbone.name, backbone.fingerprint, backbone.precision, backbone.taps
    settings = cache_key(DESCRIPTOR_VERSION, *network, *preprocessing)
    folder = checkpoint_folder(checkpoints) / "descriptors" / settings

    host = jax.device_get(regions)
    runs = _runs(host)

    def paths_of(image: int) -> list[Path]:
        content, own = pixels_key(images[image]), host.of_images(image)
        parts = ((own.boxes[run], own.passes[run], own.layers[run], own.pooled) for run in runs)
        return [entry_path(folder, cache_key(content, *part)) for part in parts]

    paths = [paths_of(image) for image in range(len(images))]
    # Images that lack the same runs are described together, and copies only once.
    lacking: dict[tuple[int, ...], list[int]] = {}
    for image in {own[0]: image for image, own in enumerate(paths)}.values():
        missing = tuple(run for run, path in enumerate(paths[image]) if not has_entry(path))
        lacking.setdefault(missing, []).append(image)
    for missing, chosen in filter(lambda item: item[0], lacking.items()):
        rows = np.concatenate([runs[run] for run in missing])
        wanted = host.of_images(np.array(chosen)) if len(runs) == 1 else _some_regions(host, rows)
        described = describe_all(backbone, select(images, chosen), wanted, devices, progress)
        for image, descriptors in zip(chosen, described, strict=True):
            for run in missing:
                own = descriptors[np.isin(rows, runs[run])]
                write_entry(paths[image][run], half_precision(own))
    return CachedDescriptors(paths)


def _runs(regions: Regions) -> list[np.ndarray]:
    """Crops are cached by layer and turn, so that grids share them. Pooling costs nothing."""
    rows = np.arange(len(regions))
    if regions.pooled or regions.turns.ndim > 1:
        return [rows]
    return np.split(rows, 1 + np.flatnonzero(np.diff(regions.layers) | np.diff(regions.turns)))


def _some_regions(regions: Regions, rows: np.ndarray) -> Regions:
    return jax.tree.map(lambda leaf: leaf[rows], regions)
