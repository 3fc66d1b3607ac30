"""SLEM's objective, minimised directly."""

import numpy as np


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def vectors(count, dim, seed=0):
    """Unit vectors with a mean and unequal variances, like real descriptors."""
    noise = np.random.default_rng(seed).normal(size=(count, dim))
    return unit(noise * np.geomspace(1, 0.1, dim) + 0.3)


def least_squares(negatives, exemplar, regularization, theta=1.0):
    """(w, b) from the stacked residuals of the exemplar, the negatives and the ridge."""
    count, dim = negatives.shape
    scales = np.sqrt(np.r_[theta, np.full(count, 1 / count)])
    rows = np.c_[np.vstack([exemplar, negatives]), np.ones(count + 1)] * scales[:, None]
    targets = np.r_[scales[0], -scales[1:], np.zeros(dim)]
    ridge = np.sqrt(regularization) * np.eye(dim, dim + 1)
    solution = np.linalg.lstsq(np.vstack([rows, ridge]), targets)[0]
    return solution[:-1], solution[-1]


def cosines(negatives, exemplars, regularization):
    weights = unit(np.array([least_squares(negatives, x, regularization)[0] for x in exemplars]))
    return weights @ weights.T
