"""From pixels to region descriptors: the two pure ways of running a backbone."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from one_jax.arrays import Tensor, round_up
from one_jax.backbones.backbone import Backbone, embed
from one_jax.regions.crop import crop_regions
from one_jax.regions.grid import GLOBAL_LAYER, TILES, Regions
from one_jax.regions.pool import pool_regions


def describe_pooled(
    backbone: Backbone,
    pixels: Real[Tensor, "batch tiles size size 3"],
    regions: Regions,
    *,
    passes: tuple[int, ...],
) -> Float[Array, "batch regions dim"]:
    """Pool each region from its own pass. `passes` lists all of `regions.passes`, in order."""
    boxes = _boxes_as_seen(regions)

    def one_pass(number: Array) -> Array:
        tile, turn = jnp.divmod(number, 4)
        turned = (jnp.rot90(pixels[:, tile], quarter, (1, 2)) for quarter in range(4))
        descriptor, feature_map = embed(backbone, jax.lax.select_n(turn, *turned))
        pooled = jax.vmap(pool_regions)(feature_map, boxes)
        if descriptor.shape[-1] != pooled.shape[-1]:
            # VGG's fc7 is not comparable with its map, whose mean is then the global descriptor.
            return pooled
        return jnp.where((regions.layers == GLOBAL_LAYER)[..., None], descriptor[:, None], pooled)

    by_pass = jax.lax.map(one_pass, jnp.array(passes))
    own = jnp.searchsorted(jnp.array(passes), regions.passes, method="compare_all")
    return jnp.take_along_axis(by_pass, own[None, ..., None], axis=0)[0]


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


def _boxes_as_seen(regions: Regions) -> Array:
    """Where each box lies in the input of its own pass."""
    seen = jnp.asarray(TILES)[regions.tiles]
    origins, sides = jnp.tile(seen[..., :2], 2), jnp.tile(seen[..., 2:] - seen[..., :2], 2)
    boxes = (regions.boxes - origins) / sides
    for quarter in range(3):
        x0, y0, x1, y1 = jnp.moveaxis(boxes, -1, 0)
        turned = jnp.stack([y0, 1 - x1, y1, 1 - x0], axis=-1)
        boxes = jnp.where(regions.turns[..., None] > quarter, turned, boxes)
    return boxes
