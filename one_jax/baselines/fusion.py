"""Adds ONE's distances to another method's scores."""

import numpy as np
from jaxtyping import Float

# From the even blend outwards, so that a tie goes to the least extreme.
FUSION_WEIGHTS = (0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1, 0.9)


def fuse(
    distances: Float[np.ndarray, "queries items"],
    scores: Float[np.ndarray, "queries items"],
    weight: float,
) -> Float[np.ndarray, "queries items"]:
    """Blend distances with scores, where higher is better, into distances.

    The paper adds them as they are. Their scales differ, so each query's are standardised.
    """
    return (1 - weight) * _standardised(distances) + weight * _standardised(-scores)


def _standardised(values: np.ndarray) -> np.ndarray:
    finite = np.isfinite(values)
    deviation = values.std(axis=1, keepdims=True, where=finite)
    return (values - values.mean(axis=1, keepdims=True, where=finite)) / (deviation + 1e-12)
