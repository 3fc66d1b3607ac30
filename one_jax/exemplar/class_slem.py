"""Kernel SLEM for whole classes: a class's examples are its positives, and the rest its negatives.

Each class's function f minimises

    sum_i weight_i (f(x_i) - [x_i is of the class])^2 + lambda |f|^2,

with weights that give every class the same total. All classes share one factorisation, and leaving
an example out needs no other.
"""

import functools
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int

from one_jax.arrays import HIGHEST, Tensor, map_vectors, pad_rows, vector_blocks
from one_jax.exemplar.kernels import Kernel

_BLOCK = 512
# Lets the landmarks' Gram matrix be factorised although some of them are duplicates.
_JITTER = 1e-8

_matmul = functools.partial(jnp.matmul, precision=HIGHEST)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClassSlem:
    """Each class's function, as a combination of kernels centred on some of the examples.

    Attributes:
        kernel: maps two sets of rows to their Gram matrix.
        landmarks: those examples.
        coefficients: of each landmark in each class's function.
        leverages: how much of each example's score is owed to its own label.
    """

    kernel: Kernel
    landmarks: Float[Tensor, "landmarks dim"]
    coefficients: Float[Tensor, "landmarks classes"]
    leverages: Float[Tensor, " examples"]


def fit_class_slem(
    examples: Float[np.ndarray, "examples dim"],
    labels: Int[np.ndarray, " examples"],
    kernel: Kernel,
    *,
    regularization: float,
    landmarks: int,
) -> ClassSlem:
    """Solve in float64, within the span of the first `landmarks` examples: exactly, if all."""
    sizes = np.bincount(labels)
    weights = (sizes[sizes > 0].mean() / sizes[labels]).astype(np.float32)
    with jax.enable_x64(True):
        centres = jnp.asarray(examples[:landmarks], jnp.float64)
        basis = jnp.linalg.cholesky(kernel(centres, centres) + _JITTER * jnp.eye(len(centres)))
        normal = regularization * jnp.eye(len(centres))
        pulls = jnp.zeros((len(sizes), len(centres)))
        for number, (block, _) in enumerate(vector_blocks(examples, _BLOCK)):
            own = (pad_rows(part[number * _BLOCK :][:_BLOCK], _BLOCK) for part in (labels, weights))
            features = _features(kernel, centres, basis, block)
            normal, pulls = jax.block_until_ready(_absorb(normal, pulls, features, *own))
        factor = jnp.linalg.cholesky(normal)
        coefficients = solve_triangular(basis.T, cho_solve((factor, True), pulls.T), lower=False)
        both = _matmul(basis, factor)
        reaches = map_vectors(
            lambda block: jnp.square(_features(kernel, centres, both, block)).sum(1, keepdims=True),
            examples,
            _BLOCK,
        )
    parts = centres, coefficients, weights * reaches[:, 0]
    return ClassSlem(kernel, *(np.asarray(part, np.float32) for part in parts))


def class_slem_scores(
    model: ClassSlem, vectors: Float[Tensor, "queries dim"]
) -> Float[Tensor, "queries classes"]:
    """About 1 for a typical member of a class, and about 0 for anything else."""
    resident = jax.device_put(model)
    return map_vectors(lambda block: _scores(resident, block), vectors, 64)


def left_out_scores(
    scores: Float[np.ndarray, "examples classes"],
    labels: Int[np.ndarray, " examples"],
    leverages: Float[np.ndarray, " examples"],
) -> Float[np.ndarray, "examples classes"]:
    """Examples' scores as they would be if each had been left out of the fit."""
    own = labels[:, None] == np.arange(scores.shape[1])
    return (scores - own * leverages[:, None]) / (1 - leverages[:, None])


@jax.jit
def _features(kernel: Kernel, centres: Array, triangle: Array, block: Array) -> Array:
    return solve_triangular(triangle, kernel(centres, block.astype(centres.dtype)), lower=True).T


@jax.jit
def _absorb(
    normal: Array, pulls: Array, features: Array, labels: Array, weights: Array
) -> tuple[Array, Array]:
    weighted = features * weights[:, None]
    return normal + _matmul(weighted.T, features), pulls.at[labels].add(weighted)


@jax.jit
def _scores(model: ClassSlem, block: Array) -> Array:
    return _matmul(model.kernel(block.astype(jnp.float32), model.landmarks), model.coefficients)
