"""A model's distances under many subsets of its regions, for the price of one scan."""

from collections.abc import Iterator, Sequence

import numpy as np

from one_jax.arrays import Rows
from one_jax.core.regions import Regions
from one_jax.engine.aligned import aligned_zeros
from one_jax.engine.grid import region_weights
from one_jax.engine.index import Index
from one_jax.engine.pca import project
from one_jax.engine.search import match_regions
from one_jax.model.model import Model

# Minima held at once, for all the parts together.
_MAX_MINIMA = 2**26
_MAX_QUERIES = 64


def subset_distances(
    model: Model,
    queries: Rows,
    regions: Regions,
    masks: Sequence[np.ndarray],
    global_weights: Sequence[float],
) -> Iterator[np.ndarray]:
    """Yield ONE's `[masks, some queries, groups]` distances: to classes if the model has any.

    Each mask leaves out the same regions of the gallery and of the queries. Regions that are in
    exactly the same masks form a part. Each part is scanned once, and a mask's minimum is the
    least of its parts'.
    """
    index, used = model.index, np.any(masks, axis=0)
    patterns, part_of = np.unique(np.array(masks)[:, used], axis=1, return_inverse=True)
    parts = [_columns(index, np.flatnonzero(used)[part_of == n]) for n in range(patterns.shape[1])]
    weights = [
        np.broadcast_to(region_weights(regions, global_weight=share, mask=mask), queries.shape[:2])
        for share, mask in zip(global_weights, masks, strict=True)
    ]
    step = int(np.clip(_MAX_MINIMA // (len(parts) * len(index) * used.sum()), 1, _MAX_QUERIES))
    for start in range(0, len(queries), step):
        some = queries[start : start + step][:, used]
        some = some if index.projection is None else project(index.projection, some)
        minima = [_group_minima(part, some) for part in parts]
        yield np.array(
            [
                _mean_of_least(
                    [part for part, inside in zip(minima, pattern, strict=True) if inside],
                    shares[start : start + step, used],
                )
                for pattern, shares in zip(patterns, weights, strict=True)
            ]
        )


def _columns(index: Index, regions: np.ndarray) -> Index:
    rows = aligned_zeros((len(index), len(regions), index.rows.shape[2]), index.rows.dtype)
    np.take(index.rows, regions, axis=1, out=rows)
    return Index(rows, index.mask[:, regions], index.labels, None, index.quantizer, index.classes)


def _group_minima(index: Index, queries: Rows) -> np.ndarray:
    minima = np.asarray(match_regions(index, queries, locate=False).distances)
    if not index.classes:
        return minima
    members = (index.labels == label for label in range(index.classes))
    return np.stack([minima[:, some].min(axis=1, initial=np.inf) for some in members], axis=1)


def _mean_of_least(minima: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    counted = weights.any(axis=0)
    least = np.minimum.reduce([part[..., counted] for part in minima])
    shares = weights[:, None, counted]
    return (np.where(shares > 0, least, 0) * shares).sum(axis=-1)
