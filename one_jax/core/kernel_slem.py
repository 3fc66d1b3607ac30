"""Kernel SLEM, in a spectral form that never inverts the negatives' Gram matrix.

Let d(x) be x minus the negatives' mean, in the kernel's feature space. The classifiers of x and
y have an inner product proportional to

    d(x).d(y) - g(x).g(y),

where g holds d's coordinates along the negatives' principal axes, each times
sqrt(1 - lambda^2 / (variance + lambda)^2). The first term needs k(x, y) itself, so x is stored
beside g. The slides drop what it adds outside the axes, which is far from negligible.

With a small lambda the two terms agree to five digits or more, so all of this runs in float64.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.float64 import in_float64
from one_jax.core.kernels import Kernel, self_similarity
from one_jax.core.linalg import matmul, principal_axes, safe_sqrt, unfolded

# A pivot this small, relative to the largest, is a duplicate of earlier ones.
_NEGLIGIBLE = 1e-12


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class KernelSlem:
    """The negatives' mean and principal axes, as combinations of some of them: the landmarks.

    Attributes:
        kernel: maps two sets of rows to their Gram matrix.
        landmarks: all the negatives, or the pivots of an incomplete Cholesky factorisation.
        mean_weights: the mean, as weights of the landmarks.
        mean_products: the inner product of the mean with each landmark.
        axes: each principal axis, times its standard deviation, as weights of the landmarks.
        variances: along each axis.
        regularization: lambda.
    """

    kernel: Kernel
    landmarks: Float[Tensor, "landmarks dim"]
    mean_weights: Float[Tensor, " landmarks"]
    mean_products: Float[Tensor, " landmarks"]
    axes: Float[Tensor, "landmarks rank"]
    variances: Float[Tensor, " rank"]
    regularization: Float[Tensor, ""]


class KernelFeatures(NamedTuple):
    """Encoded exemplars. Even at a low rank they hold the vectors, so they are not short codes."""

    vectors: Float[Tensor, "exemplars dim"]
    coordinates: Float[Tensor, "exemplars rank"]
    offsets: Float[Tensor, " exemplars"]
    lengths: Float[Tensor, " exemplars"]


@functools.partial(jax.jit, static_argnames="rank")
@in_float64
def fit_by_kernel_pca(
    kernel: Kernel, negatives: Float[Array, "count dim"], ridge: Float[Array, ""], *, rank: int
) -> KernelSlem:
    count, negatives = len(negatives), unfolded(negatives)
    gram = kernel(negatives, negatives)
    means = gram.mean(axis=1)
    energies, vectors = principal_axes(gram - means - means[:, None] + means.mean())
    axes = (vectors[:, :rank] - vectors[:, :rank].mean(axis=0)) / count**0.5
    evenly = jnp.full(count, 1 / count)
    return KernelSlem(kernel, negatives, evenly, means, axes, energies[:rank] / count, ridge)


@functools.partial(jax.jit, static_argnames="rank")
@in_float64
def fit_by_cholesky(
    kernel: Kernel, negatives: Float[Array, "count dim"], ridge: Float[Array, ""], *, rank: int
) -> KernelSlem:
    diagonal = self_similarity(kernel, negatives)

    def add_column(factor: Array, step: Array) -> tuple[Array, Array]:
        remaining = diagonal - jnp.square(factor).sum(axis=1)
        # A float64 argmax cannot be lowered once a caller's jit has left the float64 context.
        pivot = jax.lax.argmax(remaining == remaining.max(), 0, jnp.int32)
        column = kernel(negatives, negatives[pivot][None])[:, 0] - matmul(factor, factor[pivot])
        fresh = remaining[pivot] > _NEGLIGIBLE * diagonal.max()
        column *= fresh * jax.lax.rsqrt(jnp.where(fresh, remaining[pivot], 1))
        return factor.at[:, step].set(column), pivot

    blank = jnp.zeros_like(diagonal, shape=(len(negatives), rank))
    factor, pivots = jax.lax.scan(add_column, blank, jnp.arange(rank, dtype=jnp.int32))
    mean = factor.mean(axis=0)
    variances, axes = principal_axes(matmul((factor - mean).T, factor - mean) / len(factor))
    # An exemplar's row of the factor is a triangular solve, not the slides' pseudo-inverse.
    triangle = factor[pivots]
    spent = jnp.diag(triangle) == 0
    solvable = jnp.where(spent[:, None], jnp.eye(rank), jnp.tril(triangle))
    targets = jnp.where(spent[:, None], 0, jnp.column_stack([mean, axes * safe_sqrt(variances)]))
    weights = jax.scipy.linalg.solve_triangular(solvable.T, targets)
    parts = weights[:, 0], matmul(triangle, mean), weights[:, 1:], variances
    return KernelSlem(kernel, negatives[pivots], *parts, ridge)


@jax.jit
@in_float64
def encode(model: KernelSlem, exemplars: Float[Tensor, "exemplars dim"]) -> KernelFeatures:
    ridge = model.regularization
    centred = model.kernel(exemplars, model.landmarks) - model.mean_products
    gains = jnp.sqrt(model.variances + 2 * ridge) / (model.variances + ridge)
    coordinates = matmul(centred, model.axes) * gains
    # With this, d(x).d(y) = k(x, y) - offset(x) - offset(y).
    offsets = matmul(centred + model.mean_products / 2, model.mean_weights)
    lengths = _lengths(model.kernel, exemplars, coordinates, offsets)
    return KernelFeatures(exemplars, coordinates, offsets, lengths)


@jax.jit
@in_float64
def similarity(
    kernel: Kernel, left: KernelFeatures, right: KernelFeatures
) -> Float[Array, "left right"]:
    """The cosine between classifiers."""
    products = kernel(left.vectors, right.vectors) - left.offsets[:, None] - right.offsets
    products -= matmul(left.coordinates, right.coordinates.T)
    # Measured again, lengths carry the same rounding of the features as the products do.
    lengths = _lengths(kernel, *left[:3])[:, None] * _lengths(kernel, *right[:3])
    return jnp.where(lengths > 0, products / jnp.where(lengths > 0, lengths, 1), 0).clip(-1, 1)


def _lengths(kernel: Kernel, vectors: Tensor, coordinates: Tensor, offsets: Tensor) -> Array:
    squared = self_similarity(kernel, vectors) - 2 * offsets
    return safe_sqrt(squared - jnp.square(coordinates).sum(axis=1))
