"""Lloyd's k-means, which never holds the whole points x centroids matrix."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from one_jax.arrays import (
    HIGHEST,
    Tensor,
    next_power_of_two,
    pad_rows,
    require_finite,
    round_up,
)
from one_jax.errors import InputError
from one_jax.settings import check_positive

# Distances computed in one step: a CPU's fit its cache.
_CPU_STEP, _ACCELERATOR_STEP = 2**20, 2**26
_MIN_STEP_ROWS = 128
_UNREACHABLE = 1e30


def fit_kmeans(
    key: Array, vectors: Float[Tensor, "count dim"], *, clusters: int, iterations: int = 25
) -> Float[Array, "clusters dim"]:
    """Centroids, started from distinct random rows. An empty cluster restarts at an outlier.

    >>> points = jnp.array([[0.0], [0.2], [10.0], [10.2]])
    >>> fit_kmeans(jax.random.key(0), points, clusters=2).sort(axis=0).round(1).ravel()
    Array([ 0.1, 10.1], dtype=float32)
    """
    check_positive("clusters", clusters)
    count = len(vectors)
    if clusters > count:
        raise InputError(
            f"clusters={clusters} is more than the {count} training vectors; "
            f"use at most {count}, or more vectors"
        )
    require_finite(vectors, "the training vectors")
    padded = pad_rows(vectors.astype("float32"), next_power_of_two(count))
    return _lloyd(key, padded, count, iterations, clusters)


@jax.jit
def nearest_centroids(
    centroids: Float[Tensor, "clusters dim"],
    vectors: Float[Tensor, "count dim"],
    used: int | Int[Array, ""] | None = None,
) -> Int[Array, " count"]:
    """The nearest centroid to each of the first `used` vectors; ties go to the lower id."""
    count, clusters = len(vectors), len(centroids)
    budget = _CPU_STEP if jax.default_backend() == "cpu" else _ACCELERATOR_STEP
    step = min(count, max(_MIN_STEP_ROWS, budget // next_power_of_two(clusters)))
    # A column of ones lets the product add each centroid's squared length.
    points = jnp.pad(vectors.astype(jnp.float32), ((0, 0), (0, 1)), constant_values=1)
    planes = jnp.hstack([-2 * centroids, jnp.square(centroids).sum(axis=1, keepdims=True)])
    width = next_power_of_two(math.isqrt(clusters))
    spare = jnp.zeros((round_up(clusters, width) - clusters, planes.shape[1]))
    planes = jnp.vstack([planes, spare.at[:, -1].set(_UNREACHABLE)])

    def assign(number: Array, nearest: Array) -> Array:
        block = jax.lax.dynamic_slice_in_dim(points, number * step, step)
        costs = jnp.matmul(planes, block.T, precision=HIGHEST).reshape(-1, width, step)
        # XLA vectorises `min` but not `argmin`, so find the best run of centroids first.
        run = costs.min(axis=1).argmin(axis=0)
        within = jnp.take_along_axis(costs, run[None, None], axis=0)[0].argmin(axis=0)
        found = (run * width + within).astype(nearest.dtype)
        return jax.lax.dynamic_update_slice_in_dim(nearest, found, number * step, axis=0)

    steps = -(-(count if used is None else used) // step)
    return jax.lax.fori_loop(0, steps, assign, jnp.zeros(count, jnp.int32))


@functools.partial(jax.jit, static_argnames="clusters")
def _lloyd(key: Array, vectors: Array, count: Array, iterations: Array, clusters: int) -> Array:
    real = jnp.arange(len(vectors)) < count

    def best_rows(merit: Array) -> Array:
        return vectors[jax.lax.top_k(jnp.where(real, merit, -1), clusters)[1]]

    def improve(_: Array, centroids: Array) -> Array:
        nearest = nearest_centroids(centroids, vectors, count)
        members = jnp.where(real, nearest, clusters)  # segment_sum drops what is out of range
        sizes = jax.ops.segment_sum(real.astype(jnp.float32), members, clusters)
        means = jax.ops.segment_sum(vectors, members, clusters) / jnp.maximum(sizes, 1)[:, None]
        empty = sizes == 0

        def restart_empty() -> Array:
            outliers = best_rows(jnp.square(vectors - means[nearest]).sum(axis=1))
            return jnp.where(empty[:, None], outliers[jnp.cumsum(empty) - 1], means)

        return jax.lax.cond(empty.any(), restart_empty, lambda: means)

    return jax.lax.fori_loop(0, iterations, improve, best_rows(jax.random.uniform(key, real.shape)))
