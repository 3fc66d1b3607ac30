"""Kernel SLEM for whole classes: a class's examples are its positives, and the rest its negatives.

Each class's function f minimises

    sum_i weight_i (f(x_i) - [x_i is of the class])^2 + lambda |f|^2,

with weights that give every class the same total. All classes share one factorisation, and leaving
an example out needs no other. Nor does adding or removing a few, by Woodbury's identity.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.float64 import in_float64
from one_jax.core.kernels import Kernel
from one_jax.core.linalg import matmul

# Lets the landmarks' Gram matrix be factorised although some of them are duplicates.
_JITTER = 1e-8


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClassSlem:
    """Each class's function, as a combination of kernels centred on some of the examples.

    Attributes:
        kernel: maps two sets of rows to their Gram matrix.
        landmarks: those examples.
        coefficients: of each landmark in each class's function.
        leverages: how much of each example's score is owed to its own label.
        weights: of an example of each class.
        factor: L, where L L' is the matrix of the normal equations for the coefficients.
        revision: after `revise_class_slem`, U and S. The inverse of that matrix has lost U S U'.
    """

    kernel: Kernel
    landmarks: Float[Tensor, "landmarks dim"]
    coefficients: Float[Tensor, "landmarks classes"]
    leverages: Float[Tensor, " examples"]
    weights: Float[Tensor, " classes"] | None = None
    factor: Float[Tensor, "landmarks landmarks"] | None = None
    revision: tuple[Float[Tensor, "landmarks changes"], Float[Tensor, "changes changes"]] | None = (
        None
    )


@functools.partial(jax.jit, static_argnames=("classes", "landmarks"))
@in_float64
def fit_class_slem(
    kernel: Kernel,
    examples: Float[Array, "blocks examples dim"],
    labels: Int[Array, "blocks examples"],
    regularization: float | Float[Tensor, ""],
    priors: Float[Array, "blocks examples classes"] | None = None,
    *,
    classes: int,
    landmarks: int,
) -> ClassSlem:
    """Solve within the span of the first `landmarks` examples: exactly, if those are all.

    One block's kernel values are held at a time. Padding comes last, with the label -1.
    With `priors`, it fits what those scores lack, and a query's prior is to be added to its own.
    """
    real = labels >= 0
    sizes = jax.ops.segment_sum(real.ravel().astype(examples.dtype), labels.ravel(), classes)
    by_class = sizes.sum() / (sizes > 0).sum() / jnp.maximum(sizes, 1)
    weights = real * by_class[labels]
    centres, identity = examples.reshape(labels.size, -1)[:landmarks], jnp.eye(landmarks)
    basis = jnp.linalg.cholesky(kernel(centres, centres) + _JITTER * identity)

    def features(triangle: Array, block: Array) -> Array:
        return solve_triangular(triangle, kernel(centres, block), lower=True).T

    def absorb(sums: tuple[Array, Array], block: tuple[Any, ...]) -> tuple[tuple, None]:
        (normal, pulls), (vectors, own, shares, prior) = sums, block
        weighted = (plain := features(basis, vectors)) * shares[:, None]
        pulls = pulls if prior is None else pulls - matmul(prior.T, weighted)
        return (normal + matmul(weighted.T, plain), pulls.at[own].add(weighted)), None

    blank = jnp.zeros_like(basis), jnp.zeros_like(basis, shape=(classes, landmarks))
    (normal, pulls), _ = jax.lax.scan(absorb, blank, (examples, labels, weights, priors))
    factor = jnp.linalg.cholesky(normal + regularization * identity)
    coefficients = solve_triangular(basis.T, cho_solve((factor, True), pulls.T), lower=False)
    both = matmul(basis, factor)
    reaches = jax.lax.map(lambda block: jnp.square(features(both, block)).sum(axis=1), examples)
    return ClassSlem(kernel, centres, coefficients, (weights * reaches).ravel(), by_class, both)


@jax.jit
def revise_class_slem(
    model: ClassSlem,
    examples: Float[Tensor, "changes dim"],
    targets: Float[Tensor, "changes classes"],
    weights: Float[Tensor, " changes"],
) -> ClassSlem:
    """The solution on the same landmarks with further examples. A negative weight takes one out.

    The result has the leverages of these examples alone, before `revised_leverages`.
    """
    assert model.factor is not None
    values = model.kernel(examples, model.landmarks)
    features = solve_triangular(model.factor, values.T, lower=True)
    moves = solve_triangular(model.factor, features, lower=True, trans=1)
    shares = _woodbury(features, weights)
    misses = targets - matmul(values, model.coefficients)
    return dataclasses.replace(
        model,
        coefficients=model.coefficients + matmul(moves, matmul(shares, misses)),
        leverages=weights * jnp.square(features).sum(axis=0),
        factor=None,
        revision=(moves, shares),
    )


@in_float64
def _woodbury(features: Array, weights: Tensor) -> Array:
    """(W^-1 + F'F)^-1, in a form that allows weights of zero."""
    system = jnp.eye(len(weights)) + weights[:, None] * matmul(features.T, features)
    return jnp.linalg.solve(system, jnp.diag(weights))


def revised_leverages(
    model: ClassSlem,
    vectors: Float[Tensor, "examples dim"],
    labels: Int[Tensor, " examples"],
    leverages: Float[Tensor, " examples"],
) -> Float[Tensor, " examples"]:
    if model.revision is None or model.weights is None:
        return leverages
    moves, shares = model.revision
    along = matmul(model.kernel(vectors, model.landmarks), moves)
    lost = (matmul(along, shares) * along).sum(axis=1) * jnp.asarray(model.weights)[labels]
    return jnp.where(leverages > 0, (leverages - lost).clip(1e-9, 1 - 1e-4), 0)


def class_slem_scores(
    model: ClassSlem, vectors: Float[Tensor, "queries dim"]
) -> Float[Array, "queries classes"]:
    """About 1 for a typical member of a class, and about 0 for anything else."""
    return matmul(model.kernel(vectors, model.landmarks), model.coefficients)


def left_out_scores(
    scores: Float[Tensor, "examples classes"],
    labels: Int[Tensor, " examples"],
    leverages: Float[Tensor, " examples"],
) -> Float[Array, "examples classes"]:
    """Examples' scores as they would be if each had been left out of the fit."""
    own = jax.nn.one_hot(labels, scores.shape[1])
    return (scores - own * leverages[:, None]) / (1 - leverages[:, None])
