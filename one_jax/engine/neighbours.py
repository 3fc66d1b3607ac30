"""Every image's nearest neighbours at once, without comparing all pairs."""

import itertools
import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

# Up to this many products, comparing all pairs is as quick.
_ONE_CELL = 2**24
_PROBES = 6
_PRODUCTS_PER_STEP = 2**19


class Views(NamedTuple):
    """Unit vectors, and for each the number of what it is a view of."""

    vectors: Float[np.ndarray, "views dim"]
    owners: Int[np.ndarray, " views"]


class Neighbourhood:
    """Some views, sorted into cells around a few of them, for about `asked` queries.

    Every image is a query, so the cascade's pass over all of them would be quadratic. Here a cell
    meets all the queries that probe it in one product.
    """

    def __init__(self, targets: Views, asked: int) -> None:
        known, self._targets = len(targets.vectors), targets
        cells = min(known, math.isqrt(_PROBES * known)) if asked * known > _ONE_CELL else 1
        self._pivots = targets.vectors[np.random.default_rng(0).choice(known, cells, replace=False)]
        self._members = _by_cell(_highest(targets.vectors, self._pivots, 1)[0], cells)

    def nearest(
        self, queries: Views, count: int
    ) -> tuple[Int[np.ndarray, "queries count"], Float[np.ndarray, "queries count"]]:
        """Each query's nearest views of other owners, and their cosines or minus infinity."""
        targets, cells, asked = self._targets, len(self._pivots), len(queries.vectors)
        probes = _highest(queries.vectors, self._pivots, min(_PROBES, cells))[0]
        nearest = np.zeros((probes.size, count), int)
        fits = np.full(nearest.shape, -np.inf, np.float32)
        for here, visits in zip(self._members, _by_cell(probes, cells), strict=True):
            if len(here) and len(visits):
                some = visits // probes.shape[1]
                pair = queries.vectors[some], targets.vectors[here]
                found, fits[visits] = _highest(
                    *pair, count, (queries.owners[some], targets.owners[here])
                )
                nearest[visits] = here[found]
        nearest, fits = nearest.reshape(asked, -1), fits.reshape(asked, -1)
        best = np.argsort(-fits, axis=1)[:, :count]
        return np.take_along_axis(nearest, best, 1), np.take_along_axis(fits, best, 1)


def _by_cell(cells: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(cells, axis=None, kind="stable")
    bounds = np.r_[0, np.bincount(cells.ravel(), minlength=count).cumsum()]
    return [order[start:stop] for start, stop in itertools.pairwise(bounds)]


def _highest(
    rows: np.ndarray, columns: np.ndarray, count: int, owners: tuple[np.ndarray, ...] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Of each row's products. For so few, one pass each is quicker than a partition."""
    chosen, fits = np.zeros((len(rows), count), int), np.zeros((len(rows), count), "f4")
    step = max(16, _PRODUCTS_PER_STEP // len(columns))
    for some in (slice(start, start + step) for start in range(0, len(rows), step)):
        products = rows[some] @ columns.T
        if owners:
            np.putmask(products, owners[0][some, None] == owners[1], -np.inf)
        each = np.arange(len(products))
        for rank in range(count):
            best = chosen[some, rank] = products.argmax(axis=1)
            fits[some, rank], products[each, best] = products[each, best], -np.inf
    return chosen, fits
