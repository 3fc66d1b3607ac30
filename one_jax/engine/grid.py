"""Builds sets of regions: the paper's grid, or any boxes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from one_jax.arrays import Tensor
from one_jax.core import regions as core
from one_jax.core.regions import GLOBAL_LAYER, PADDING_LAYER, WHOLE_IMAGE, Regions
from one_jax.engine.blocks import on_host
from one_jax.engine.tracing import is_known
from one_jax.errors import InputError
from one_jax.settings import LAYER_SCALES, check_grid, check_tiles


def grid_regions(
    *,
    layers: int,
    rotated_layers: int = 0,
    tiled_layers: int = 0,
    fine_layers: int = 0,
    pooled: bool = False,
) -> Regions:
    """The paper's grid: layer l has l x l boxes, and the first layers are also turned.

    Pooled regions come with the global descriptor of each pass. With `tiled_layers`, four
    overlapping tiles each get a pass and a grid of their own, which sees finer detail.
    `fine_layers` does the same with nine smaller tiles.

    >>> [len(grid_regions(layers=a, rotated_layers=b)) for a, b in [(5, 5), (4, 4), (6, 2)]]
    [220, 120, 106]
    >>> len(grid_regions(layers=4, pooled=True))
    31
    """
    check_grid(layers, rotated_layers)
    check_tiles("tiled_layers", tiled_layers, pooled)
    check_tiles("fine_layers", fine_layers, pooled)
    boxes, numbers = [], []
    for layer, scale in enumerate(LAYER_SCALES[:layers], start=1):
        boxes += core.grid_layer(layer, 1 / scale)
        numbers += [layer] * layer**2
    rotated = sum(number <= rotated_layers for number in numbers)
    whole = _with_turns(np.array(boxes), np.array(numbers), rotated, pooled)
    tiles = [
        _within_tile(grid_regions(layers=inner, pooled=True), tile)
        for tile in range(1, len(core.TILES))
        if (inner := tiled_layers if tile < core.FIRST_FINE_TILE else fine_layers)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), whole, *tiles)


def box_regions(boxes: ArrayLike, *, rotated: int = 0, pooled: bool = False) -> Regions:
    """Regions from `[boxes, 4]` fractions (x0, y0, x1, y1); the first `rotated` are also turned.

    If they are `pooled`, the global descriptor comes before them.

    >>> len(box_regions([(0, 0, 1, 1), (0.2, 0.1, 0.6, 0.9)], rotated=1))
    5
    """
    corners = (np if is_known(boxes) else jnp).asarray(boxes, np.float32)
    if corners.ndim != 2 or corners.shape[1] != 4 or not len(corners):
        raise InputError(f"boxes has shape {corners.shape}; give one or more (x0, y0, x1, y1)")
    near, far = corners[:, :2], corners[:, 2:]
    sound = ((near >= 0) & (near < far) & (far <= 1)).all(axis=1)
    if is_known(sound) and not sound.all():
        raise InputError(
            f"box {corners[~sound][0].tolist()} is empty or leaves the image; "
            "give fractions with 0 <= x0 < x1 <= 1 and 0 <= y0 < y1 <= 1"
        )
    return _with_turns(corners, np.ones(len(corners)), min(rotated, len(corners)), pooled)


def stack_regions(per_image: list[Regions]) -> Regions:
    """Join each image's own regions, padding the shorter sets.

    >>> stack_regions([grid_regions(layers=1), grid_regions(layers=2)]).mask.sum(axis=1).tolist()
    [1, 5]
    """
    longest = max(map(len, per_image))
    boxes = np.tile(np.array(WHOLE_IMAGE, np.float32), (len(per_image), longest, 1))
    turns, tiles = np.zeros((2, len(per_image), longest), np.int32)
    layers = np.full_like(turns, PADDING_LAYER)
    for image, regions in enumerate(per_image):
        real = image, slice(len(regions))
        boxes[real], turns[real], layers[real], tiles[real] = jax.tree.leaves(regions)
    return Regions(boxes, turns, layers, tiles, per_image[0].pooled)


def unplaced_regions(mask: Bool[np.ndarray, "*images regions"]) -> Regions:
    """For descriptors from elsewhere, of which only the number is known. All count alike."""
    zeros = np.broadcast_to(np.int32(0), mask.shape)
    boxes = np.broadcast_to(np.array(WHOLE_IMAGE, np.float32), (*mask.shape, 4))
    return Regions(boxes, zeros, np.where(mask, 1, PADDING_LAYER).astype(np.int32), zeros)


def region_weights(
    regions: Regions,
    *,
    global_weight: float | Float[Tensor, ""],
    mask: Bool[Tensor, "*#images regions"] | None = None,
) -> Float[Tensor, "*images regions"]:
    """Query weights: `global_weight` for the global descriptors, the rest shared evenly.

    Where `mask` leaves only one of the two kinds, that kind gets all the weight.

    >>> region_weights(grid_regions(layers=2, pooled=True), global_weight=0.5).round(2)
    array([0.5, 0.1, 0.1, 0.1, 0.1, 0.1], dtype=float32)
    """
    return on_host(core.region_weights(regions, global_weight, mask), writable=True)


def tile_side(tile: int) -> float:
    """As a share of the image's side."""
    if tile == 0:
        return 1.0
    return core.TILE_SIDE if tile < core.FIRST_FINE_TILE else core.FINE_TILE_SIDE


def _with_turns(boxes: Tensor, layers: np.ndarray, rotated: int, pooled: bool) -> Regions:
    if pooled:
        boxes = (np if is_known(boxes) else jnp).vstack([np.array(WHOLE_IMAGE), boxes])
        layers = np.hstack([GLOBAL_LAYER, layers])
        rotated += rotated > 0
    rows = np.hstack([np.arange(len(boxes)), *[np.arange(rotated)] * 3])
    turns = np.repeat(np.arange(4, dtype=np.int32), [len(boxes), rotated, rotated, rotated])
    boxes, layers = boxes[rows].astype(np.float32), layers[rows].astype(np.int32)
    return Regions(boxes, turns, layers, np.zeros_like(turns), pooled)


def _within_tile(regions: Regions, tile: int) -> Regions:
    corner = np.array(core.TILES[tile][:2] * 2, np.float32)
    boxes = corner + regions.boxes * np.float32(tile_side(tile))
    return dataclasses.replace(regions, boxes=boxes, tiles=np.full(len(regions), tile, np.int32))
