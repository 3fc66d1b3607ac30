"""A mixture of Gaussians with diagonal covariances, fitted by expectation and maximisation."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul
from one_jax.engine.kmeans import fit_kmeans

# Added to each variance, as a share of the data's mean one, so that no component collapses.
VARIANCE_FLOOR = 1e-3


class Gmm(NamedTuple):
    weights: Float[Tensor, " components"]
    means: Float[Tensor, "components dim"]
    variances: Float[Tensor, "components dim"]


def fit_gmm(
    key: Array, vectors: Float[Tensor, "count dim"], *, components: int, iterations: int = 30
) -> Gmm:
    """Started from k-means."""
    means = fit_kmeans(key, vectors, clusters=components)
    variances = jnp.broadcast_to(vectors.var(axis=0) + _floor(vectors), means.shape)
    start = Gmm(jnp.full(components, 1 / components), means, variances)
    return improve_gmm(start, vectors, iterations=iterations)


@functools.partial(jax.jit, static_argnames="iterations")
def improve_gmm(start: Gmm, vectors: Float[Tensor, "count dim"], *, iterations: int) -> Gmm:
    floor = _floor(vectors)

    def step(_: int, gmm: Gmm) -> Gmm:
        counts, sums, squares = moments(posteriors(gmm, vectors), vectors)
        counts += 1e-6
        means = sums / counts[:, None]
        variances = (squares / counts[:, None] - means**2).clip(0) + floor
        return Gmm(counts / counts.sum(), means, variances)

    return jax.lax.fori_loop(0, iterations, step, start)


def posteriors(gmm: Gmm, vectors: Float[Tensor, "count dim"]) -> Float[Array, "count components"]:
    precisions = 1 / gmm.variances
    squared = matmul(vectors**2, precisions.T) - 2 * matmul(vectors, (gmm.means * precisions).T)
    offsets = (gmm.means**2 * precisions + jnp.log(gmm.variances)).sum(axis=1)
    return jax.nn.softmax(jnp.log(gmm.weights) - (squared + offsets) / 2)


def moments(
    shares: Float[Tensor, "count components"], vectors: Float[Tensor, "count dim"]
) -> tuple[Array, Array, Array]:
    """Each component's count, sum and sum of squares."""
    return jnp.sum(shares, axis=0), matmul(shares.T, vectors), matmul(shares.T, vectors**2)


def _floor(vectors: Tensor) -> Array:
    return VARIANCE_FLOOR * jnp.var(vectors, axis=0).mean() + 1e-12
