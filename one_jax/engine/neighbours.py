"""Every image's nearest neighbours at once, without comparing all pairs."""

import jax
import numpy as np
from jaxtyping import Float, Int

from one_jax.engine.cells import fit_cells, members_by_cell, nearest_cells

# Up to this many images, comparing all pairs is as quick.
_ONE_CELL = 4096
_IMAGES_PER_CELL = 256
_PROBES = 4
_QUERIES_PER_STEP = 1024


def near_pairs(views: Float[np.ndarray, "images views dim"], count: int) -> Int[np.ndarray, "n 2"]:
    """Pairs (i < j) of each image and the `count` whose first view is nearest to any of its own.

    Every image is a query, so the cascade's pass over all of them would be quadratic. Views are
    sorted into k-means cells instead, and a cell meets all that probe it in one product.
    """
    images, per_image, _ = views.shape
    flat, firsts = views.reshape(images * per_image, -1), views[:, 0]
    homes, probes = np.zeros((images, 1), int), np.zeros((len(flat), 1), int)
    if images > _ONE_CELL:
        centroids = fit_cells(jax.random.key(0), firsts, images // _IMAGES_PER_CELL)
        homes, probes = nearest_cells(centroids, firsts, 1), nearest_cells(centroids, flat, _PROBES)
    cells = max(homes.max(), probes.max()) + 1
    residents, visitors = (members_by_cell(side, cells) for side in (homes, probes))
    best, nearest = np.full((len(flat), count), -np.inf, "f4"), np.zeros((len(flat), count), int)
    for cell in range(cells):
        here, asking = residents.of(cell), visitors.of(cell)
        for start in range(0, len(asking), _QUERIES_PER_STEP):
            some = asking[start : start + _QUERIES_PER_STEP]
            itself = some[:, None] // per_image == here
            fits = np.where(itself, -np.inf, flat[some] @ firsts[here].T)
            ids = np.hstack([nearest[some], np.broadcast_to(here, fits.shape)])
            best[some], nearest[some] = _highest(np.hstack([best[some], fits]), ids, count)
    best, nearest = _highest(best.reshape(images, -1), nearest.reshape(images, -1), count)
    pairs = np.column_stack([np.arange(images).repeat(count), nearest.ravel()])
    return np.sort(pairs[np.isfinite(best.ravel())], axis=1)


def _highest(fits: np.ndarray, ids: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    chosen = np.argpartition(fits, -count, axis=1)[:, -count:]
    return np.take_along_axis(fits, chosen, 1), np.take_along_axis(ids, chosen, 1)
