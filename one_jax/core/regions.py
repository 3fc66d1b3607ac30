"""Where an image's regions lie, and how much each counts in a query."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor, static

GLOBAL_LAYER = 0
PADDING_LAYER = -1
WHOLE_IMAGE = (0.0, 0.0, 1.0, 1.0)


def grid_layer(across: int, side: float) -> list[tuple[float, float, float, float]]:
    """The paper's evenly spread squares. Its offset is 0/0 for one, which here is the image."""
    starts = [n * (1 - side) / max(across - 1, 1) for n in range(across)]
    return [(x, y, x + side, y + side) for y in starts for x in starts]


# Tiles overlap, so that most small things lie whole within one of them.
TILE_SIDE, FINE_TILE_SIDE = 0.6, 0.4
TILES = (WHOLE_IMAGE, *grid_layer(2, TILE_SIDE), *grid_layer(3, FINE_TILE_SIDE))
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

    def of_images(self, images: Any) -> "Regions":
        """The regions of some images. A set that all images share is returned as it is."""
        shared = self.turns.ndim == 1
        return self if shared else jax.tree.map(lambda leaf: leaf[images], self)


@jax.jit
def region_weights(
    regions: Regions,
    global_weight: float | Float[Tensor, ""],
    mask: Bool[Tensor, "*#images regions"] | None = None,
) -> Float[Array, "*images regions"]:
    used = regions.mask if mask is None else regions.mask & mask
    whole = used & (regions.layers == GLOBAL_LAYER)
    parts = used & ~whole
    whole_count, part_count = whole.sum(-1, keepdims=True), parts.sum(-1, keepdims=True)
    share = jnp.where(part_count == 0, 1, jnp.where(whole_count == 0, 0, global_weight))
    weights = whole * share / jnp.maximum(whole_count, 1)
    return jnp.asarray(weights + parts * (1 - share) / jnp.maximum(part_count, 1), jnp.float32)
