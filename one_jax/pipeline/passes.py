"""From pixels to region descriptors: the two pure ways of running a backbone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from one_jax.arrays import Tensor, round_up
from one_jax.backbones.backbone import Backbone, embed
from one_jax.regions.crop import crop_regions
from one_jax.regions.grid import GLOBAL_LAYER, Regions
from one_jax.regions.pool import pool_regions


def describe_pooled(
    backbone: Backbone,
    pixels: Real[Tensor, "batch size size 3"],
    regions: Regions,
    *,
    passes: int,
) -> Float[Array, "batch regions dim"]:
    """Pool each image's regions from one pass for each of the first `passes` quarter turns."""

    def one_pass(turn: Array) -> Array:
        descriptor, feature_map = embed(backbone, _turned(pixels, turn))
        pooled = jax.vmap(pool_regions)(_turned(feature_map, -turn % 4), regions.boxes)
        if descriptor.shape[-1] != pooled.shape[-1]:
            # VGG's fc7 is not comparable with its map, whose mean is then the global descriptor.
            return pooled
        return jnp.where((regions.layers == GLOBAL_LAYER)[..., None], descriptor[:, None], pooled)

    by_turn = jax.lax.map(one_pass, jnp.arange(passes))
    return jnp.take_along_axis(by_turn, regions.turns[None, ..., None], axis=0)[0]


def describe_cropped(
    backbone: Backbone,
    canvas: Real[Tensor, "height width 3"],
    extent: Int[Tensor, " 2"],
    regions: Regions,
    *,
    batch: int,
) -> Float[Array, "regions dim"]:
    """Pass each region of one image through the network, at most `batch` crops at a time."""
    count = len(regions)
    steps = -(-count // batch)
    rows = jnp.arange(round_up(count, steps)).clip(max=count - 1).reshape(steps, -1)

    def one_batch(some: Regions) -> Array:
        crops = crop_regions(
            canvas, some, size=backbone.size, extent=extent, interpolation=backbone.interpolation
        )
        return embed(backbone, crops.clip(0, 255)).descriptor

    described = jax.lax.map(one_batch, jax.tree.map(lambda leaf: leaf[rows], regions))
    return described.reshape(rows.size, -1)[:count]


def _turned(images: Tensor, turn: Array) -> Array:
    return jax.lax.select_n(turn, *(jnp.rot90(images, quarter, (1, 2)) for quarter in range(4)))
