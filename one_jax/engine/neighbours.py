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


def nearest_views(
    queries: Views, targets: Views, count: int
) -> tuple[Int[np.ndarray, "queries count"], Float[np.ndarray, "queries count"]]:
    """For each query, the nearest targets of other owners, and their cosines or minus infinity.

    Every image is a query, so the cascade's pass over all of them would be quadratic. Targets are
    sorted into cells around some of them instead, and a cell meets all that probe it at once.
    """
    asked, known = len(queries.vectors), len(targets.vectors)
    homes, probes = np.zeros((known, 1), int), np.zeros((asked, 1), int)
    if asked * known > _ONE_CELL:
        cells = min(known, math.isqrt(2 * _PROBES * known))
        pivots = targets.vectors[np.random.default_rng(0).choice(known, cells, replace=False)]
        homes = _highest(targets.vectors, pivots, 1)[0]
        probes = _highest(queries.vectors, pivots, _PROBES)[0]
    nearest, fits = (
        np.zeros((probes.size, count), int),
        np.full((probes.size, count), -np.inf, "f4"),
    )
    cells = max(homes.max(), probes.max()) + 1
    for here, visits in zip(_by_cell(homes, cells), _by_cell(probes, cells), strict=True):
        if len(here) and len(visits):
            some = visits // probes.shape[1]
            owners = queries.owners[some], targets.owners[here]
            found, fits[visits] = _highest(
                queries.vectors[some], targets.vectors[here], count, owners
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
