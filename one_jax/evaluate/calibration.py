"""Turns distances to classes into a confidence, and tells a picture that is of none of them."""

from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Float

# The threshold is a 96% quantile, which fewer examples than this say little about.
MIN_EXAMPLES = 20
MAX_EXAMPLES = 1000
# Farther classes are not counted, so a confidence does not depend on how many were asked for.
RIVALS = 10

# Under 5%, to leave room for the noise in the quantile.
_FALSE_ALARMS = 0.04
_TEMPERATURES = np.geomspace(1e-3, 3, 200)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Calibration:
    """The temperature of a softmax, and the distance beyond which no class is believed."""

    temperature: Float[np.ndarray, ""]
    threshold: Float[np.ndarray, ""]


def fit_calibration(
    distances: Float[np.ndarray, "examples ranked"], right: Bool[np.ndarray, " examples"]
) -> Calibration:
    """Fit to leave-one-out rankings, and to whether each began with the right class."""
    hits, misses = right.sum(), (~right).sum()
    # Platt's targets: a run without mistakes does not prove that there are none.
    targets = np.where(right, (hits + 1) / (hits + 2), 1 / (misses + 2))

    def loss(temperature: float) -> float:
        chances = _first_share(distances, temperature).clip(1e-6, 1 - 1e-6)
        return -float(targets @ np.log(chances) + (1 - targets) @ np.log1p(-chances))

    threshold = np.quantile(distances[:, 0], 1 - _FALSE_ALARMS, method="weibull")
    return Calibration(np.array(min(_TEMPERATURES, key=loss)), np.array(threshold))


def confidences(
    calibration: Calibration, distances: Float[np.ndarray, "queries ranked"]
) -> Float[np.ndarray, " queries"]:
    """The chance that each ranking's first class is right."""
    return _first_share(distances, float(calibration.temperature))


def unknowns(
    calibration: Calibration, distances: Float[np.ndarray, "queries ranked"]
) -> Bool[np.ndarray, " queries"]:
    return distances[:, 0] > calibration.threshold


def calibration_error(
    chances: Float[np.ndarray, " queries"], right: Bool[np.ndarray, " queries"], bins: int = 10
) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width.

    >>> calibration_error(np.array([0.75, 0.75, 1.0, 1.0]), np.array([True, False, True, True]))
    0.125
    """
    gaps = np.bincount(np.minimum(chances * bins, bins - 1).astype(int), chances - right)
    return float(np.abs(gaps).sum() / len(chances))


def _first_share(distances: np.ndarray, temperature: float) -> np.ndarray:
    behind = distances[:, :RIVALS].astype(float) - distances[:, :1]
    return 1 / np.exp(-behind / temperature).sum(axis=1)
