"""An image's gist, which class SLEM reads: its global descriptor and its central regions.

A gist is not projected, since whitening magnifies what tells images apart within a class too.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul
from one_jax.core.regions import FIRST_FINE_TILE, GLOBAL_LAYER, Regions

_CENTRE_DEVIATION = 0.1


@functools.partial(jax.jit, static_argnames="taps")
def pool_gists(
    descriptors: Float[Tensor, "images regions width"], regions: Regions, *, taps: int
) -> Float[Array, "images gist"]:
    """The mean of the passes' global descriptors without their taps, then a central mean."""
    near, far = regions.boxes[..., :2], regions.boxes[..., 2:]
    off_centre = jnp.square((near + far - 1) / 2).sum(axis=-1) / _CENTRE_DEVIATION**2
    central = jnp.exp(-off_centre / 2) / jnp.square((far - near).prod(axis=-1))
    wholes = regions.layers == regions.layers[..., :1]
    weights = jnp.stack([wholes * 1.0, central * (regions.layers > GLOBAL_LAYER)], axis=-2)
    # Most fine tiles miss the subject.
    weights *= (regions.tiles < FIRST_FINE_TILE)[..., None, :]
    means = matmul(weights / weights.sum(axis=-1, keepdims=True), descriptors.astype(jnp.float32))
    return jnp.hstack([means[:, 0, : descriptors.shape[-1] // (1 + taps)], means[:, 1]])
