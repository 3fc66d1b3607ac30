"""Sets of regions: the paper's grid, or any boxes."""

import dataclasses
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from one_jax.arrays import Tensor, namespace, static
from one_jax.errors import InputError
from one_jax.settings import LAYER_SCALES, check_grid, check_tiles

GLOBAL_LAYER = 0
PADDING_LAYER = -1
_WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


def _squares(across: int, side: float) -> list[tuple[float, float, float, float]]:
    starts = np.linspace(0, 1 - side, across)
    return [(x, y, x + side, y + side) for y in starts for x in starts]


# Tiles overlap, so that most small things lie whole within one of them.
_TILE_SIDE, _FINE_TILE_SIDE = 0.6, 0.4
TILES = np.array([_WHOLE_IMAGE, *_squares(2, _TILE_SIDE), *_squares(3, _FINE_TILE_SIDE)], "f4")
FIRST_FINE_TILE = 5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Regions:
    """The regions of an image, in the order of its descriptors.

    Attributes:
        boxes: (x0, y0, x1, y1) as fractions of the upright image's width and height.
        turns: quarter turns, anticlockwise, made before the region is described.
        layers: the grid layer, from 1; 0 marks a global descriptor and -1 padding.
        tiles: the part of the image that the region's pass sees: 0 for all, 1 to 4 for a tile,
            5 to 13 for a fine tile.
        pooled: whether regions are pooled from one pass or cropped and passed one by one.
    """

    boxes: Float[Tensor, "*images regions 4"]
    turns: Int[Tensor, "*images regions"]
    layers: Int[Tensor, "*images regions"]
    tiles: Int[Tensor, "*images regions"]
    pooled: bool = static(default=False)

    def __len__(self) -> int:
        return self.turns.shape[-1]

    @property
    def mask(self) -> Bool[Tensor, "*images regions"]:
        """True for real regions, false for padding."""
        return self.layers != PADDING_LAYER

    @property
    def passes(self) -> Int[Tensor, "*images regions"]:
        """A number for each pair of a tile and a turn; 0 is the whole upright image."""
        return 4 * self.tiles + self.turns

    def of_images(self, images: int | slice | np.ndarray) -> "Regions":
        """The regions of some images. A set that all images share is returned as it is."""
        shared = self.turns.ndim == 1
        return self if shared else jax.tree.map(lambda leaf: leaf[images], self)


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
        # The paper's offset is 0/0 in the first layer, whose one box is the whole image.
        boxes += _squares(layer, 1 / scale)
        numbers += [layer] * layer**2
    rotated = sum(number <= rotated_layers for number in numbers)
    whole = _with_turns(np.array(boxes), np.array(numbers), rotated, pooled)
    tiles = [
        _within_tile(grid_regions(layers=inner, pooled=True), tile)
        for tile in range(1, len(TILES))
        if (inner := tiled_layers if tile < FIRST_FINE_TILE else fine_layers)
    ]
    return jax.tree.map(lambda *parts: np.concatenate(parts), whole, *tiles)


def box_regions(boxes: ArrayLike, *, rotated: int = 0, pooled: bool = False) -> Regions:
    """Regions from `[boxes, 4]` fractions (x0, y0, x1, y1); the first `rotated` are also turned.

    >>> len(box_regions([(0, 0, 1, 1), (0.2, 0.1, 0.6, 0.9)], rotated=1))
    5
    """
    corners = np.asarray(boxes, np.float32)
    if corners.ndim != 2 or corners.shape[1] != 4 or not len(corners):
        raise InputError(f"boxes has shape {corners.shape}; give one or more (x0, y0, x1, y1)")
    near, far = corners[:, :2], corners[:, 2:]
    sound = ((near >= 0) & (near < far) & (far <= 1)).all(axis=1)
    if not sound.all():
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
    boxes = np.tile(TILES[0], (len(per_image), longest, 1))
    turns, tiles = np.zeros((2, len(per_image), longest), np.int32)
    layers = np.full_like(turns, PADDING_LAYER)
    for image, regions in enumerate(per_image):
        real = image, slice(len(regions))
        boxes[real], turns[real], layers[real], tiles[real] = jax.tree.leaves(regions)
    return Regions(boxes, turns, layers, tiles, per_image[0].pooled)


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
    xp = namespace(regions, global_weight, mask)
    used = regions.mask if mask is None else regions.mask & mask
    whole = used & (regions.layers == GLOBAL_LAYER)
    parts = used & ~whole
    whole_count, part_count = whole.sum(-1, keepdims=True), parts.sum(-1, keepdims=True)
    share = xp.where(part_count == 0, 1, xp.where(whole_count == 0, 0, global_weight))
    weights = whole * share / xp.maximum(whole_count, 1)
    return (weights + parts * (1 - share) / xp.maximum(part_count, 1)).astype(np.float32)


def tile_side(tile: int) -> float:
    """As a share of the image's side."""
    return 1.0 if tile == 0 else _TILE_SIDE if tile < FIRST_FINE_TILE else _FINE_TILE_SIDE


def _with_turns(boxes: np.ndarray, layers: np.ndarray, rotated: int, pooled: bool) -> Regions:
    if pooled:
        boxes, layers = np.vstack([_WHOLE_IMAGE, boxes]), np.hstack([GLOBAL_LAYER, layers])
        rotated += rotated > 0
    rows = np.hstack([np.arange(len(boxes)), *[np.arange(rotated)] * 3])
    turns = np.repeat(np.arange(4, dtype=np.int32), [len(boxes), rotated, rotated, rotated])
    boxes, layers = boxes[rows].astype(np.float32), layers[rows].astype(np.int32)
    return Regions(boxes, turns, layers, np.zeros_like(turns), pooled)


def _within_tile(regions: Regions, tile: int) -> Regions:
    boxes = np.tile(TILES[tile, :2], 2) + regions.boxes * np.float32(tile_side(tile))
    return dataclasses.replace(regions, boxes=boxes, tiles=np.full(len(regions), tile, np.int32))
