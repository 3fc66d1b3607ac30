"""Turns distances to classes into a confidence, and tells a picture that is of none of them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from one_jax.arrays import Tensor

# Farther classes are not counted, so a confidence does not depend on how many were asked for.
RIVALS = 10
# The shares of members called unknown for which a threshold is kept. Others are interpolated.
RATES = 0.001, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5

_TEMPERATURES = 1e-3, 3.0, 200


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration:
    """The temperature of a softmax, and how strange a picture may be by each of some tests.

    A checkpoint of format 1 has one threshold, for the distance to the nearest class.
    """

    temperature: Float[Tensor, ""]
    threshold: Float[Tensor, "rates tests"] | Float[Tensor, ""]


@jax.jit
def fit_temperature(
    distances: Float[Tensor, "examples ranked"],
    right: Bool[Tensor, " examples"],
    real: Bool[Tensor, " examples"],
) -> Float[Array, ""]:
    """Fit to the `real` ones of some leave-one-out rankings, and to whether each began rightly."""
    hits, count = (right & real).sum(), real.sum()
    # Platt's targets: a run without mistakes does not prove that there are none.
    targets = jnp.where(right, (hits + 1) / (hits + 2), 1 / (count - hits + 2))

    def loss(temperature: Array) -> Array:
        chances = _first_share(distances, temperature).clip(1e-6, 1 - 1e-6)
        return -(targets * jnp.log(chances) + (1 - targets) * jnp.log1p(-chances)).sum(where=real)

    temperatures = jnp.geomspace(*_TEMPERATURES)
    return temperatures[jax.vmap(loss)(temperatures).argmin()]


@jax.jit
def calibrate(
    calibration: Calibration,
    rate: Float[Tensor, ""] | float,
    distances: Float[Tensor, "queries ranked"],
    strangeness: Float[Tensor, "queries tests"],
) -> tuple[Float[Array, " queries"], Bool[Array, " queries"]]:
    """The chance that each ranking's first class is right, and whether the picture is of none."""
    limits = jnp.asarray(calibration.threshold)
    if limits.ndim:
        limits = jax.vmap(jnp.interp, (None, None, 1))(rate, jnp.array(RATES), limits)
    unknown = jnp.greater(strangeness, limits).any(axis=1) & (rate > 0)
    return _first_share(distances, calibration.temperature), unknown


def _first_share(distances: Tensor, temperature: Tensor) -> Array:
    behind = distances[:, :RIVALS] - distances[:, :1]
    absent = ~jnp.isfinite(behind)
    shares = jnp.where(absent, 0, jnp.exp(-jnp.where(absent, 0, behind) / temperature))
    return 1 / jnp.maximum(shares.sum(axis=1), 1)
