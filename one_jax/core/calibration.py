"""Turns distances to classes into a confidence, and tells a picture that is of none of them."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from one_jax.arrays import Tensor

# Farther classes are not counted, so a confidence does not depend on how many were asked for.
RIVALS = 10

# Under 5%, to leave room for the noise in the quantile.
_FALSE_ALARMS = 0.04
_TEMPERATURES = 1e-3, 3.0, 200


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration:
    """The temperature of a softmax, and the distance beyond which no class is believed."""

    temperature: Float[Tensor, ""]
    threshold: Float[Tensor, ""]


@jax.jit
def fit_calibration(
    distances: Float[Tensor, "examples ranked"],
    right: Bool[Tensor, " examples"],
    real: Bool[Tensor, " examples"],
    caution: float = 0,
) -> Calibration:
    """Fit to the `real` ones of some leave-one-out rankings, and to whether each began rightly.

    `caution` is how many deviations, divided by the number of examples, join the threshold.
    """
    hits, count = (right & real).sum(), real.sum()
    # Platt's targets: a run without mistakes does not prove that there are none.
    targets = jnp.where(right, (hits + 1) / (hits + 2), 1 / (count - hits + 2))

    def loss(temperature: Array) -> Array:
        chances = _first_share(distances, temperature).clip(1e-6, 1 - 1e-6)
        return -(targets * jnp.log(chances) + (1 - targets) * jnp.log1p(-chances)).sum(where=real)

    temperatures = jnp.geomspace(*_TEMPERATURES)
    # Of n distances, the k-th is above a new one k times in n + 1.
    ordered = jnp.sort(jnp.where(real, distances[:, 0], distances[:, 0].max(where=real, initial=0)))
    place = (1 - _FALSE_ALARMS) * (count + 1) - 1
    threshold = jnp.interp(place, jnp.arange(len(ordered), dtype=ordered.dtype), ordered)
    threshold += caution * jnp.std(distances[:, 0], where=real) / count
    return Calibration(temperatures[jax.vmap(loss)(temperatures).argmin()], threshold)


@jax.jit
def calibrate(
    calibration: Calibration, distances: Float[Tensor, "queries ranked"]
) -> tuple[Float[Array, " queries"], Bool[Array, " queries"]]:
    """The chance that each ranking's first class is right, and whether even that is too far."""
    unknown = jnp.greater(distances[:, 0], calibration.threshold)
    return _first_share(distances, calibration.temperature), unknown


def _first_share(distances: Tensor, temperature: Tensor) -> Array:
    behind = distances[:, :RIVALS] - distances[:, :1]
    absent = ~jnp.isfinite(behind)
    shares = jnp.where(absent, 0, jnp.exp(-jnp.where(absent, 0, behind) / temperature))
    return 1 / jnp.maximum(shares.sum(axis=1), 1)
