"""Tells when the best of a fast, rounded scan have been rescored far enough.

The rule is no proof: it judges the rounding errors that it has not seen by those that it has.
`python -m benchmarks.rounding` counts how often it fails.
"""

from collections.abc import Iterator

import numpy as np

from one_jax.core.ranking import Ranking

_GROWTH = 4
# The rounding error of an item that was not rescored may lie this many ranges outside those seen.
_CAUTION = 2


def rescoring_depths(rough: Ranking, first: int) -> Iterator[int]:
    """More and more of the rough ranking. If none settles it, only an exact scan will do."""
    while first < rough.ids.shape[1]:
        yield first
        first *= _GROWTH


def is_settled(rough: Ranking, exact: Ranking, depth: int, top_k: int) -> bool:
    """Whether errors like those seen cannot hide one of the `top_k` beyond `depth`.

    `exact` ranks, for every query, all that is within `depth` of `rough` for any of them.
    """
    ids, distances = map(np.asarray, rough)
    by_id = np.take_along_axis(exact.distances, np.argsort(exact.ids, axis=1), axis=1)
    places = np.searchsorted(np.sort(exact.ids[0]), ids[:, :depth])
    # An infinite distance means that nothing is left, and makes an error NaN.
    with np.errstate(invalid="ignore"):
        errors = np.take_along_axis(by_id, places, axis=1) - distances[:, :depth]
        floor = distances[:, depth] + errors.min(axis=1) - _CAUTION * np.ptp(errors, axis=1)
    return bool(((exact.distances[:, top_k - 1] < floor) | np.isinf(distances[:, depth])).all())
