"""k-means tuned for speed: one program for many sizes, and shared searches."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.core import kmeans as core
from one_jax.core.linalg import HIGHEST
from one_jax.engine.blocks import next_power_of_two, pad_rows, round_up
from one_jax.engine.checks import require_finite
from one_jax.engine.native import calls as native
from one_jax.engine.tracing import is_traced
from one_jax.errors import InputError
from one_jax.settings import check_count

# Distances computed in one step: a CPU's fit its cache.
_CPU_STEP, _ACCELERATOR_STEP = 2**20, 2**26
_MIN_STEP_ROWS = 128
_UNREACHABLE = 1e30
# Among many centroids, one search serves several iterations, which choose among its nearest few.
_MANY_CLUSTERS, _STEPS_PER_SEARCH, _CANDIDATES = 1024, 8, 4


def fit_kmeans(
    key: Array, vectors: Float[Tensor, "count dim"], *, clusters: int, iterations: int = 25
) -> Float[Array, "clusters dim"]:
    """Centroids, started from distinct random rows. An empty cluster restarts at an outlier.

    >>> points = jnp.array([[0.0], [0.2], [10.0], [10.2]])
    >>> fit_kmeans(jax.random.key(0), points, clusters=2).sort(axis=0).round(1).ravel()
    Array([ 0.1, 10.1], dtype=float32)
    """
    check_count("clusters", clusters)
    count = len(vectors)
    if clusters > count:
        raise InputError(
            f"clusters={clusters} is more than the {count} training vectors; "
            f"use at most {count}, or more vectors"
        )
    require_finite(vectors, "the training vectors")
    if is_traced(key, vectors):
        return core.fit_kmeans(key, vectors, clusters=clusters, iterations=iterations)
    padded = pad_rows(vectors.astype("float32"), next_power_of_two(count))
    return _lloyd(key, padded, count, iterations, clusters)


@jax.jit
def nearest_centroids(
    centroids: Float[Tensor, "clusters dim"],
    vectors: Float[Tensor, "count dim"],
    used: int | Int[Array, ""] | None = None,
) -> Int[Array, " count"]:
    """The nearest centroid to each of the first `used` vectors; ties go to the lower id."""
    if native.multiplies():
        count = len(vectors) if used is None else used
        return native.nearest_centroids(centroids, vectors, count, 1)[:, 0]
    return _search(_nearest_in_grid, centroids, vectors, used)


def _near_centroids(centroids: Array, vectors: Array, used: Array) -> Int[Array, "count few"]:
    if native.multiplies():
        return native.nearest_centroids(centroids, vectors, used, _CANDIDATES)
    return _search(_near_in_grid, centroids, vectors, used).clip(max=len(centroids) - 1)


def _search(
    choose: Callable[[Array], Array], centroids: Tensor, vectors: Tensor, used: int | Array | None
) -> Array:
    """Hand `choose` the costs of some vectors at a time, as a `[rows, columns, vectors]` grid.

    XLA vectorises `min` but not `argmin`, so places are sought among the grid's minima.
    """
    count, clusters = len(vectors), len(centroids)
    budget = _CPU_STEP if jax.default_backend() == "cpu" else _ACCELERATOR_STEP
    step = min(count, max(_MIN_STEP_ROWS, budget // next_power_of_two(clusters)))
    # A column of ones lets the product add each centroid's squared length.
    points = jnp.pad(vectors.astype(jnp.float32), ((0, 0), (0, 1)), constant_values=1)
    planes = jnp.hstack([-2 * centroids, jnp.square(centroids).sum(axis=1, keepdims=True)])
    width = next_power_of_two(math.isqrt(clusters))
    spare = jnp.zeros((round_up(clusters, width) - clusters, planes.shape[1]))
    planes = jnp.vstack([planes, spare.at[:, -1].set(_UNREACHABLE)])

    def chosen(number: Array | int) -> Array:
        block = jax.lax.dynamic_slice_in_dim(points, number * step, step)
        costs = jnp.matmul(planes, block.T, precision=HIGHEST).reshape(-1, width, step)
        return choose(costs).astype(jnp.int32)

    def note(number: Array, found: Array) -> Array:
        return jax.lax.dynamic_update_slice_in_dim(found, chosen(number), number * step, axis=0)

    steps = -(-(count if used is None else used) // step)
    blank = jnp.zeros((count, *jax.eval_shape(chosen, 0).shape[1:]), jnp.int32)
    return jax.lax.fori_loop(0, steps, note, blank)


def _nearest_in_grid(costs: Array) -> Array:
    row = costs.min(axis=1).argmin(axis=0)
    column = jnp.take_along_axis(costs, row[None, None], axis=0)[0].argmin(axis=0)
    return row * costs.shape[1] + column


def _near_in_grid(costs: Array) -> Array:
    """The nearest few mostly lie in different rows and columns, whose minima then pair up."""
    rows, columns = (jax.lax.top_k(-costs.min(axis=axis).T, _CANDIDATES)[1] for axis in (1, 0))
    return rows * costs.shape[1] + columns


@functools.partial(jax.jit, static_argnames="clusters")
def _lloyd(key: Array, vectors: Array, count: Array, iterations: Array, clusters: int) -> Array:
    real = jnp.arange(len(vectors)) < count

    def means_of(nearest: Array) -> Array:
        return core.cluster_means(vectors, nearest, real, clusters=clusters)

    def exact_step(_: Array, centroids: Array) -> Array:
        return means_of(nearest_centroids(centroids, vectors, count))

    def quick_steps(_: Array, centroids: Array) -> Array:
        near = _near_centroids(centroids, vectors, count).T

        def step(_: Array, centroids: Array) -> Array:
            costs = jax.lax.map(lambda ids: jnp.square(vectors - centroids[ids]).sum(axis=1), near)
            return means_of(jnp.take_along_axis(near, costs.argmin(axis=0)[None], axis=0)[0])

        return jax.lax.fori_loop(0, _STEPS_PER_SEARCH, step, centroids)

    centroids = core.seed_rows(key, vectors, real, clusters=clusters)
    if clusters >= _MANY_CLUSTERS:
        searches = jnp.maximum(iterations - 1, 0) // _STEPS_PER_SEARCH
        centroids = jax.lax.fori_loop(0, searches, quick_steps, centroids)
        iterations -= searches * _STEPS_PER_SEARCH
    return jax.lax.fori_loop(0, iterations, exact_step, centroids)
