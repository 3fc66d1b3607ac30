"""Chooses class SLEM's cues and regularisation for a gallery, by leaving its examples out in turn.

The choice is a mean of the candidates, each weighted by how likely it makes the examples' labels.
Few examples therefore stay near the default.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Tensor

# Each candidate's value, and its odds before any example is seen.
_CENTRE_SHARES = {0.0: 4.0, 0.1: 2.0, 0.25: 1.0, 0.5: 1.0, 0.75: 0.5}
_WORD_SHARES = {0.15: 0.7, 0.4: 1.0, 0.7: 0.5}
_REGULARIZATIONS = {0.05: 1.0, 0.4: 0.3}
_SMOOTHINGS = {0.0: 1.0, 0.6: 1.0, 1.8: 1.0}
_USUAL_SMOOTHING = 1.6
# Scores become chances at whichever of these suits a candidate.
_SHARPNESSES = np.array([3, 5, 8, 12, 18, 27, 40], np.float32)
_MAX_EXAMPLES, _AMPLE_EXAMPLES = 400, 10


class Choice(NamedTuple):
    """The defaults are for one example a class, which cannot show that the centre is background."""

    centre_share: float = 0.0
    word_share: float = 0.4
    regularization: float = 0.3


def trial_examples(labels: Int[np.ndarray, " examples"]) -> np.ndarray:
    """Not too many to try candidates on: some classes, with enough examples of each.

    `labels` must take the classes in turn, so that their first examples are a fair sample.
    """
    sizes = np.bincount(labels)
    most = max(_AMPLE_EXAMPLES, _MAX_EXAMPLES // np.count_nonzero(sizes))
    order = np.random.default_rng(0).permutation(np.flatnonzero(sizes))
    order = order[np.argsort(sizes[order] < 2, kind="stable")]
    kept = order[np.cumsum(sizes[order].clip(max=most)) <= _MAX_EXAMPLES]
    return np.concatenate([np.flatnonzero(labels == label)[:most] for label in kept])


def choose(
    whole: Float[np.ndarray, "examples dim"],
    centre: Float[np.ndarray, "examples width"],
    meaning: Float[np.ndarray, "examples words"] | None,
    priors: Float[np.ndarray, "examples classes"],
    labels: Int[np.ndarray, " examples"],
    gamma: float,
) -> Choice:
    if not _can_be_tested(labels):
        return Choice()
    cosines = [cue @ cue.T for cue in (whole, centre, whole if meaning is None else meaning)]
    grids = _CENTRE_SHARES, {0.0: 1.0} if meaning is None else _WORD_SHARES, _REGULARIZATIONS

    def merit(share: float, word_share: float, regularization: float) -> float:
        mixture = (1 - word_share) * ((1 - share) * cosines[0] + share * cosines[1])
        return _likelihood(mixture + word_share * cosines[2], priors, labels, regularization, gamma)

    return Choice(*_weighed(grids, merit))


def choose_smoothing(
    vectors: Float[Tensor, "examples dim"],
    pulls: Float[Tensor, "examples dim"],
    priors: Float[Tensor, "examples classes"] | None,
    labels: Int[np.ndarray, " examples"],
    regularization: float,
    gamma: float,
) -> float:
    """How far to draw a vector towards its neighbours, which mislead if its class has few."""

    def merit(share: float) -> float:
        own = np.asarray(vectors + share * pulls)
        own = own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-9)
        return _likelihood(own @ own.T, priors, labels, regularization, gamma)

    return _weighed([_SMOOTHINGS], merit)[0] if _can_be_tested(labels) else _USUAL_SMOOTHING


def _can_be_tested(labels: np.ndarray) -> bool:
    return 1 < len(np.unique(labels)) < len(labels)


def _weighed(grids: Sequence[dict[float, float]], merit: Callable[..., float]) -> list[float]:
    from scipy.special import softmax  # A search need not wait for this import.

    candidates = list(itertools.product(*grids))
    odds = np.log(list(itertools.product(*(grid.values() for grid in grids)))).sum(axis=1)
    return list((softmax(odds + [merit(*own) for own in candidates]) @ candidates).tolist())


def _likelihood(
    cosines: np.ndarray,
    priors: Tensor | None,
    labels: np.ndarray,
    regularization: float,
    gamma: float,
) -> float:
    """Its logarithm, of the examples' labels when each is left out."""
    from scipy.special import log_softmax

    present, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    targets, weights = np.eye(len(sizes))[labels], sizes.mean() / sizes[labels]
    wanted, tested = targets - (0 if priors is None else priors[:, present]), sizes[labels] > 1
    gram = np.exp(2 * gamma * (cosines - 1))
    scores = targets - left_out_residuals(gram, np.asarray(wanted), regularization / weights)
    logs = log_softmax(_SHARPNESSES[:, None, None] * np.float32(scores[tested]), axis=2)
    return float((logs[:, range(tested.sum()), labels[tested]] @ weights[tested]).max())


def left_out_residuals(
    gram: Float[np.ndarray, "examples examples"],
    targets: Float[np.ndarray, "examples classes"],
    ridges: Float[np.ndarray, " examples"],
) -> Float[np.ndarray, "examples classes"]:
    """What kernel ridge regression on all the other examples misses each one's targets by."""
    inverse = np.linalg.inv(gram + np.diag(ridges))
    return inverse @ targets / inverse.diagonal()[:, None]
