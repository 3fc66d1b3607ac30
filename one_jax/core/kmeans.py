"""Lloyd's k-means."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul

# Distances that are held at once.
_MAX_PAIRS = 2**22


@functools.partial(jax.jit, static_argnames=("clusters", "iterations"))
def fit_kmeans(
    key: Array,
    vectors: Float[Tensor, "count dim"],
    mask: Bool[Tensor, " count"] | None = None,
    *,
    clusters: int,
    iterations: int = 25,
) -> Float[Array, "clusters dim"]:
    real = jnp.ones(len(vectors), bool) if mask is None else mask
    points = jnp.where(real[:, None], vectors.astype(jnp.float32), 0)

    def step(_: Array, centroids: Array) -> Array:
        return cluster_means(points, assign(centroids, points), real, clusters=clusters)

    return jax.lax.fori_loop(0, iterations, step, seed_rows(key, points, real, clusters=clusters))


def seed_rows(
    key: Array, vectors: Float[Tensor, "count dim"], real: Bool[Tensor, " count"], *, clusters: int
) -> Float[Array, "clusters dim"]:
    """Distinct rows, at random among the real ones."""
    return _best_rows(vectors, jnp.where(real, jax.random.uniform(key, real.shape), -1), clusters)


def assign(
    centroids: Float[Tensor, "clusters dim"], vectors: Float[Tensor, "count dim"]
) -> Int[Array, " count"]:
    """Each vector's nearest centroid; ties go to the lower id."""
    halves = jnp.square(centroids).sum(axis=1) / 2
    return jax.lax.map(
        lambda vector: (halves - matmul(centroids, vector)).argmin().astype(jnp.int32),
        vectors,
        batch_size=max(1, min(len(vectors), _MAX_PAIRS // len(centroids))),
    )


def cluster_means(
    vectors: Float[Tensor, "count dim"],
    nearest: Int[Tensor, " count"],
    real: Bool[Tensor, " count"],
    *,
    clusters: int,
) -> Float[Array, "clusters dim"]:
    """An empty cluster restarts at an outlier."""
    members = jnp.where(real, nearest, clusters)  # segment_sum drops what is out of range
    sizes = jax.ops.segment_sum(real.astype(jnp.float32), members, clusters)
    means = jax.ops.segment_sum(vectors, members, clusters) / jnp.maximum(sizes, 1)[:, None]
    empty = sizes == 0

    def restart_empty() -> Array:
        errors = jnp.where(real, jnp.square(vectors - means[nearest]).sum(axis=1), -1)
        outliers = _best_rows(vectors, errors, clusters)
        return jnp.where(empty[:, None], outliers[jnp.cumsum(empty) - 1], means)

    return jax.lax.cond(empty.any(), restart_empty, lambda: means)


def _best_rows(vectors: Tensor, merits: Array, count: int) -> Array:
    return jnp.asarray(vectors)[jax.lax.top_k(merits, count)[1]]
