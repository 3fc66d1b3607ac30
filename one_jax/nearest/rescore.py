"""Turns the ranking of a fast, rounded scan into the ranking of an exact one."""

from collections.abc import Callable

import numpy as np

from one_jax.nearest.scan import Ranking

_GROWTH = 4
# The rounding error of an item that was not rescored may lie this many ranges outside those seen.
_CAUTION = 2


def rescored(
    rough: Ranking, exact: Callable[[np.ndarray], Ranking], top_k: int, spare: int
) -> Ranking | None:
    """Rescore more and more of the best, until rounding cannot hide a better one among the rest.

    Args:
        rough: the rounded scan's ranking, much longer than `top_k`.
        exact: ranks all of the given images or classes, for every query.
        top_k: how many are wanted.
        spare: how many more are rescored at first.

    Returns:
        None if all of `rough` is too close to call, so that only an exact scan will do.
    """
    ids, distances = map(np.asarray, rough)
    count = top_k + spare
    while count < ids.shape[1]:
        chosen = np.unique(ids[:, :count])
        ranking = Ranking(*map(np.asarray, exact(chosen)))
        by_id = np.take_along_axis(ranking.distances, np.argsort(ranking.ids, axis=1), axis=1)
        same_order = np.take_along_axis(by_id, np.searchsorted(chosen, ids[:, :count]), axis=1)
        # An infinite distance means that nothing is left, and makes an error NaN.
        with np.errstate(invalid="ignore"):
            errors = same_order - distances[:, :count]
            floor = distances[:, count] + errors.min(axis=1) - _CAUTION * np.ptp(errors, axis=1)
        if ((ranking.distances[:, top_k - 1] < floor) | np.isinf(distances[:, count])).all():
            return Ranking(ranking.ids[:, :top_k], ranking.distances[:, :top_k])
        count *= _GROWTH
    return None
