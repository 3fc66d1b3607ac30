"""k-means cells, and the lists of what lies in each."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Integer, UInt16

from one_jax.arrays import Rows, Tensor
from one_jax.core.linalg import HIGHEST
from one_jax.engine.blocks import map_vectors, next_power_of_two
from one_jax.engine.kmeans import fit_kmeans, nearest_centroids

MAX_CELLS = 2**13
_VECTORS_PER_CELL = 32
_ITERATIONS = 8
_BLOCK = 1024


class Members(NamedTuple):
    """Inverted lists: cell c holds `ids[starts[c] : starts[c + 1]]`."""

    starts: Int[np.ndarray, " cells+1"]
    ids: Int[np.ndarray, " entries"]

    def of(self, cell: int) -> np.ndarray:
        return self.ids[self.starts[cell] : self.starts[cell + 1]]


def fit_cells(key: Array, vectors: Float[np.ndarray, "count dim"], cells: int) -> np.ndarray:
    """At most `cells` centroids, and fewer if the vectors are too few for that."""
    cells = max(1, min(cells, MAX_CELLS, len(vectors) // 8))
    step = -(-len(vectors) // (cells * _VECTORS_PER_CELL))
    return np.asarray(fit_kmeans(key, vectors[::step], clusters=cells, iterations=_ITERATIONS))


def nearest_cells(
    centroids: Float[Tensor, "cells dim"], vectors: Rows, count: int
) -> UInt16[np.ndarray, "... count"]:
    """The `count` nearest cells of each of `[..., dim]` vectors, the nearest first."""
    nearest = functools.partial(_nearest, count=min(count, len(centroids)))
    block = min(_BLOCK, next_power_of_two(int(np.prod(vectors.shape[:-1]))))
    return np.asarray(map_vectors(nearest, centroids, vectors, block))


def members_by_cell(cells: Integer[np.ndarray, "items each"], count: int) -> Members:
    """Each item is listed once in each of its cells, in rising order."""
    ordered = np.sort(cells.astype(np.uint16), axis=1)
    fresh = np.ones(ordered.shape, bool)
    fresh[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    listed, items = ordered[fresh], np.arange(len(cells), dtype=np.int32).repeat(fresh.sum(axis=1))
    starts = np.concatenate([[0], np.bincount(listed, minlength=count).cumsum()])
    return Members(starts, items[np.argsort(listed, kind="stable")])


@functools.partial(jax.jit, static_argnames="count")
def _nearest(centroids: Array, vectors: Array, count: int) -> Array:
    if count == 1:
        return nearest_centroids(centroids, vectors)[:, None].astype(jnp.uint16)
    products = jnp.matmul(vectors.astype(jnp.float32), centroids.T, precision=HIGHEST)
    closeness = products - jnp.square(centroids).sum(axis=1) / 2
    return jax.lax.top_k(closeness, count)[1].astype(jnp.uint16)
