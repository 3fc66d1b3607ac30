"""The usual baselines on one unit vector an image. Classifiers return a distance to each class."""

import warnings

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.core.ranking import Ranking
from one_jax.errors import import_extra

# The first of each is used where there is nothing to choose on.
NEIGHBOURS = (10, 1, 3, 5, 20)
PROBE_PENALTIES = (100.0, 10.0, 1000.0, 1.0, 10_000.0)
EXPANSIONS = (2, 1, 3, 5, 10)
# DINO's temperature for its k-NN, and the power of GeM's authors for expansion.
_TEMPERATURE, _EXPANSION_POWER = 0.07, 3

Vectors = Float[np.ndarray, "images dim"]
Labels = Int[np.ndarray, " images"]
Distances = Float[np.ndarray, "queries classes"]


def neighbour_votes(neighbours: Ranking, labels: Labels, classes: int) -> Distances:
    """k-NN, in which a nearer neighbour's vote counts for more."""
    ids, votes = np.asarray(neighbours.ids), np.zeros((len(neighbours.ids), classes))
    weights = np.exp(_cosines(neighbours) / _TEMPERATURE)
    np.add.at(votes, (np.arange(len(ids))[:, None], labels[ids]), weights)
    return -votes


def class_means(vectors: Vectors, labels: Labels) -> tuple[Vectors, Labels]:
    """The unit mean of each class that has images, and those classes."""
    present = np.unique(labels)
    means = np.array([vectors[labels == label].mean(axis=0) for label in present])
    return np.asarray(unit_length(means)), present


def linear_probe(
    vectors: Vectors, labels: Labels, queries: Vectors, classes: int, penalty: float
) -> Distances:
    """Multinomial logistic regression, from scikit-learn."""
    linear = import_extra("sklearn.linear_model", extra="baselines")
    with warnings.catch_warnings():
        # One example a class looks like a regression to scikit-learn.
        warnings.filterwarnings("ignore", "The number of unique classes")
        probe = linear.LogisticRegression(C=penalty, max_iter=1000).fit(vectors, labels)
    distances = np.full((len(queries), classes), np.inf)
    distances[:, probe.classes_] = 1 - probe.predict_proba(queries)
    return distances


def expanded_queries(queries: Vectors, gallery: Vectors, neighbours: Ranking) -> Vectors:
    """Alpha query expansion: each query plus its neighbours, weighted by a power of the cosine."""
    weights = _cosines(neighbours).clip(0) ** _EXPANSION_POWER
    added = np.einsum("qn,qnd->qd", weights, gallery[np.asarray(neighbours.ids)])
    return np.asarray(unit_length(queries + added))


def _cosines(neighbours: Ranking) -> Float[Tensor, "queries neighbours"]:
    return 1 - np.asarray(neighbours.distances) / 2
