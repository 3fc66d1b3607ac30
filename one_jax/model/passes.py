"""From pixels to region descriptors: the two pure ways of running a backbone."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from one_jax.arrays import Tensor
from one_jax.backbones.backbone import Backbone, embed
from one_jax.core.crop import crop_regions
from one_jax.core.pool import pool_regions
from one_jax.core.regions import GLOBAL_LAYER, TILES, Regions
from one_jax.engine.blocks import round_up
from one_jax.errors import InputError, option


def describe_pixels(
    backbone: Backbone,
    pixels: Real[Tensor, "height width 3"],
    regions: Regions,
    *,
    passes: tuple[int, ...] | None,
    batch: int,
) -> Float[Array, "regions dim"]:
    """One image, from 0 to 255, with its resizing done in JAX too."""
    if not regions.pooled:
        return describe_cropped(backbone, pixels, None, regions, batch=batch)
    tiles = jnp.array(TILES[: max(passes) // 4 + 1] if passes else TILES)
    upright = jnp.zeros(len(tiles), jnp.int32)
    inputs = _crops(backbone, pixels, None, Regions(tiles, upright, upright, upright))
    one = jax.tree.map(lambda leaf: leaf[None], regions)
    return describe_pooled(backbone, inputs[None], one, passes=passes)[0]


def describe_pooled(
    backbone: Backbone,
    pixels: Real[Tensor, "batch tiles size size 3"],
    regions: Regions,
    *,
    passes: tuple[int, ...] | None,
) -> Float[Array, "batch regions dim"]:
    """Pool each region from its own pass.

    `passes` lists all of `regions.passes`, in order. With None, each is looked for as it runs.
    """
    boxes = _boxes_as_seen(regions)

    def one_pass(number: Array) -> Array:
        tile, turn = jnp.divmod(number, 4)
        turned = (jnp.rot90(jnp.asarray(pixels)[:, tile], quarter, (1, 2)) for quarter in range(4))
        descriptor, feature_map = embed(backbone, jax.lax.select_n(turn, *turned))
        if feature_map.shape[1:3] == (1, 1) and len(regions) > 2:
            raise InputError(
                f"{backbone.name} gives one vector a pass, so pooled regions would all be alike; "
                f"return a feature map, or use {option('mode', 'cropped')}"
            )
        pooled = jax.vmap(pool_regions)(feature_map, boxes)
        if descriptor.shape[-1] != pooled.shape[-1]:
            # VGG's fc7 is not comparable with its map, whose mean is then the global descriptor.
            return pooled
        return jnp.where((regions.layers == GLOBAL_LAYER)[..., None], descriptor[:, None], pooled)

    if passes is None:
        return _needed_passes(one_pass, regions, jnp.asarray(pixels))
    by_pass = jax.lax.map(one_pass, jnp.array(passes))
    own = jnp.searchsorted(jnp.array(passes), regions.passes, method="compare_all")
    return jnp.take_along_axis(by_pass, own[None, ..., None], axis=0)[0]


def describe_cropped(
    backbone: Backbone,
    canvas: Real[Tensor, "height width 3"],
    extent: Int[Tensor, " 2"] | None,
    regions: Regions,
    *,
    batch: int,
) -> Float[Array, "regions dim"]:
    """Pass each region of one image through the network, at most `batch` crops at a time."""
    count = len(regions)
    steps = -(-count // batch)
    rows = jnp.arange(round_up(count, steps)).clip(max=count - 1).reshape(steps, -1)

    def one_batch(some: Regions) -> Array:
        return embed(backbone, _crops(backbone, canvas, extent, some)).descriptor

    described = jax.lax.map(one_batch, jax.tree.map(lambda leaf: jnp.asarray(leaf)[rows], regions))
    return described.reshape(rows.size, -1)[:count]


def describe_canvases(
    backbone: Backbone,
    canvases: Real[Tensor, "images height width 3"],
    extents: Int[Tensor, "images 2"],
    regions: Regions,
    *,
    batch: int,
) -> Float[Array, "images regions dim"]:
    """One image of many crops, or several whose crops make one batch together."""
    if len(canvases) == 1:
        own = jax.tree.map(lambda leaf: leaf[0], (canvases, extents, regions))
        return describe_cropped(backbone, *own, batch=batch)[None]
    crops = jax.vmap(_crops, (None, 0, 0, 0))(backbone, canvases, extents, regions)
    described = embed(backbone, crops.reshape(-1, *crops.shape[2:])).descriptor
    return described.reshape(*crops.shape[:2], -1)


def _crops(backbone: Backbone, canvas: Tensor, extent: Tensor | None, regions: Regions) -> Array:
    return crop_regions(
        canvas, regions, size=backbone.size, extent=extent, interpolation=backbone.interpolation
    ).clip(0, 255)


def _needed_passes(one_pass: Callable[[Array], Array], regions: Regions, pixels: Array) -> Array:
    def add_pass(number: Array, described: Array) -> Array:
        own = (regions.passes == number)[..., None]
        return jax.lax.cond(
            own.any(), lambda: jnp.where(own, one_pass(number), described), lambda: described
        )

    result = jax.eval_shape(one_pass, jnp.int32(0))
    blank = jnp.zeros_like(pixels, result.dtype, shape=result.shape)
    return jax.lax.fori_loop(0, 4 * pixels.shape[1], add_pass, blank)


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
