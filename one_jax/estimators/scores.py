"""A model's answers in the shapes that scikit-learn expects."""

import numbers
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from one_jax.model.ask import Prediction


def class_distances(prediction: Prediction) -> np.ndarray:
    """`[queries, classes]`, from a ranking of all the classes."""
    return np.take_along_axis(prediction.distances, np.argsort(prediction.ids, axis=1), axis=1)


def decisions(prediction: Prediction) -> np.ndarray:
    """Minus the distance to each class; with two classes, the second's lead."""
    scores = -class_distances(prediction)
    return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))
