"""Antialiased crops that match Pillow's `Image.resize(size, filter, box=box)`."""

import functools
from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from one_jax.arrays import Tensor
from one_jax.core.linalg import HIGHEST
from one_jax.core.regions import Regions

Interpolation = Literal["bilinear", "bicubic"]


@functools.partial(jax.jit, static_argnames=("size", "interpolation"))
def crop_regions(
    canvas: Real[Tensor, "height width channels"],
    regions: Regions,
    *,
    size: int = 224,
    extent: Int[Tensor, " 2"] | None = None,
    interpolation: Interpolation = "bilinear",
) -> Float[Array, "regions size size channels"]:
    """Warp each region to a square, then turn it.

    Args:
        canvas: the image, or a larger array with the image in its top left corner.
        regions: what to cut.
        size: the side of each crop.
        extent: the image's (height, width) within the canvas. It is a value and not a shape,
            so images of every size share one compiled program.
        interpolation: Pillow's filter of the same name.

    >>> from one_jax import grid_regions
    >>> crop_regions(jnp.zeros((60, 80, 3)), grid_regions(layers=2), size=32).shape
    (5, 32, 32, 3)
    """
    height, width = canvas.shape[:2] if extent is None else extent
    pixels = canvas.astype(jnp.float32)

    def crop(box: Array, turn: Array) -> Array:
        rows = _resampling(box[1], box[3], height, canvas.shape[0], size, interpolation)
        columns = _resampling(box[0], box[2], width, canvas.shape[1], size, interpolation)
        band = jnp.einsum("ih,hwc->iwc", rows, pixels, precision=HIGHEST)
        square = jnp.einsum("jw,iwc->ijc", columns, band, precision=HIGHEST)
        return jax.lax.select_n(turn, *(jnp.rot90(square, quarter) for quarter in range(4)))

    return jax.vmap(crop)(jnp.asarray(regions.boxes), jnp.asarray(regions.turns))


def cubic_kernel(distance: Array, slope: float) -> Array:
    """Keys' cubic. Pillow's has slope -0.5 and PyTorch's -0.75."""
    near = ((slope + 2) * distance - (slope + 3)) * distance**2 + 1
    far = slope * (((distance - 5) * distance + 8) * distance - 4)
    return jnp.where(distance < 1, near, jnp.where(distance < 2, far, 0))


def _resampling(
    start: Array,
    stop: Array,
    length: Array | int,
    capacity: int,
    size: int,
    interpolation: Interpolation,
) -> Float[Array, "size capacity"]:
    step = (stop - start) * length / size
    centres = start * length + (jnp.arange(size) + 0.5) * step
    source = jnp.arange(capacity) + 0.5
    # Widening the filter by the reduction is what antialiases.
    distance = jnp.abs(source - centres[:, None]) / jnp.maximum(step, 1)
    bicubic = interpolation == "bicubic"
    weights = cubic_kernel(distance, -0.5) if bicubic else jnp.maximum(1 - distance, 0)
    weights = jnp.where(source < length, weights, 0)
    return weights / weights.sum(axis=1, keepdims=True)
