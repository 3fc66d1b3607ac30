"""Kernel SLEM, in a spectral form that never inverts the negatives' Gram matrix.

Let d(x) be x minus the negatives' mean, in the kernel's feature space. The classifiers of x and
y have an inner product proportional to

    d(x).d(y) - g(x).g(y),

where g holds d's coordinates along the negatives' principal axes, each times
sqrt(1 - lambda^2 / (variance + lambda)^2). The first term needs k(x, y) itself, so x is stored
beside g. The slides drop what it adds outside the axes, which is far from negligible.
"""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import (
    HIGHEST,
    Tensor,
    check_parameter,
    is_traced,
    map_vectors,
    namespace,
    pad_rows,
    unfolded,
)
from one_jax.errors import InputError
from one_jax.exemplar.checks import (
    check_exemplars,
    check_kernel,
    check_negatives,
    working_dtype,
)
from one_jax.exemplar.kernels import Kernel, as_pytree, self_similarity
from one_jax.settings import check_choice, check_count

LowRank = Literal["kpca", "cholesky"]

# The Gram matrix's eigenvectors take memory by the square of this, and time by its cube.
MAX_NEGATIVES = 20_000
_BLOCK = 256
# A pivot this small, relative to the largest, is a duplicate of earlier ones.
_NEGLIGIBLE = 1e-12

_matmul = functools.partial(jnp.matmul, precision=HIGHEST)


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


def fit_kernel_slem(
    negatives: Float[Tensor, "count dim"],
    kernel: Kernel,
    *,
    regularization: float | Float[Tensor, ""] = 1e-3,
    rank: int | None = None,
    low_rank: LowRank = "kpca",
) -> KernelSlem:
    """Factorise the Gram matrix of unit-length negatives, once and in float64.

    Args:
        negatives: images unrelated to those that will be compared. Duplicates are harmless.
        kernel: `GaussianKernel`, `PolynomialKernel`, or a JAX function from `[m, dim]` and
            `[n, dim]` to `[m, n]`.
        regularization: lambda.
        rank: how many axes to keep; all by default.
        low_rank: `kpca` keeps the strongest axes. Incomplete `cholesky` is coarser, but needs
            only `rank` kernel values for each negative and each exemplar.

    >>> from one_jax import GaussianKernel
    >>> vectors = jax.random.normal(jax.random.key(0), (50, 8)) / 3
    >>> model = fit_kernel_slem(vectors[3:], GaussianKernel(gamma=0.5), rank=16)
    >>> features = encode_kernel_slem(model, vectors[:3])
    >>> kernel_slem_similarity(model, features, features).argmax(axis=1).tolist()
    [0, 1, 2]
    """
    check_negatives(negatives)
    check_choice("low_rank", low_rank, get_args(LowRank))
    check_count("rank", rank := min(len(negatives) if rank is None else rank, len(negatives)))
    factorised = len(negatives) if low_rank == "kpca" else rank
    if factorised > MAX_NEGATIVES:
        raise InputError(
            f"{factorised} negatives are above the limit of {MAX_NEGATIVES}; "
            "use a sample, or low_rank='cholesky' with a lower rank"
        )
    check_kernel(kernel, negatives)
    kernel, dtype = as_pytree(kernel), working_dtype(negatives)
    factorise = _kernel_pca if low_rank == "kpca" else _incomplete_cholesky
    with jax.enable_x64(True):
        parts = [part.astype(dtype) for part in factorise(kernel, negatives, rank)]
    if not is_traced(parts) and not all(jnp.isfinite(part).all() for part in parts):
        raise InputError("the kernel gives NaN or infinity on the negatives; check its formula")
    model = KernelSlem(kernel, *parts, regularization=jnp.zeros((), dtype))  # type: ignore[misc]
    return retune_kernel_slem(model, regularization=regularization)


def retune_kernel_slem(
    model: KernelSlem, *, regularization: float | Float[Tensor, ""], rank: int | None = None
) -> KernelSlem:
    """The same negatives with another lambda or fewer axes, without factorising again.

    >>> from one_jax import GaussianKernel
    >>> model = fit_kernel_slem(jnp.eye(4), GaussianKernel())
    >>> retune_kernel_slem(model, regularization=0.1, rank=2).axes.shape
    (4, 2)
    """
    check_parameter("regularization", regularization)
    if rank is not None:
        check_count("rank", rank)
    return dataclasses.replace(
        model,
        regularization=jnp.asarray(regularization, model.variances.dtype),
        axes=model.axes[:, :rank],
        variances=model.variances[:rank],
    )


def encode_kernel_slem(
    model: KernelSlem, exemplars: Float[Tensor, "exemplars dim"]
) -> KernelFeatures:
    """Solve each exemplar's classifier.

    >>> from one_jax import GaussianKernel
    >>> model = fit_kernel_slem(jnp.eye(4), GaussianKernel())
    >>> encode_kernel_slem(model, -jnp.eye(2, 4)).coordinates.shape
    (2, 4)
    """
    if exemplars.ndim != 2:
        raise InputError(f"exemplars have shape {exemplars.shape}; give [exemplars, dim]")
    check_exemplars(exemplars, model.landmarks.shape[1])
    resident = jax.device_put(model)
    solved = map_vectors(lambda block: _encode_block(resident, block), exemplars, _BLOCK)
    return KernelFeatures(exemplars, solved[:, 2:], solved[:, 0], solved[:, 1])


def kernel_slem_similarity(
    model: KernelSlem, queries: KernelFeatures, database: KernelFeatures
) -> Float[Tensor, "queries database"]:
    """The cosine between each query's classifier and each database image's.

    >>> from one_jax import GaussianKernel
    >>> model = fit_kernel_slem(jnp.eye(4), GaussianKernel())
    >>> features = encode_kernel_slem(model, -jnp.eye(2, 4))
    >>> kernel_slem_similarity(model, features, features).diagonal().round(2).tolist()
    [1.0, 1.0]
    """
    xp = namespace(model, queries, database)

    def blocks(features: KernelFeatures) -> list[KernelFeatures]:
        return [
            KernelFeatures(*(pad_rows(part[start : start + _BLOCK], _BLOCK) for part in features))
            for start in range(0, len(features.vectors), _BLOCK)
        ]

    columns = blocks(database)
    cosines = [
        [xp.asarray(_cosines(model.kernel, row, column)) for column in columns]
        for row in blocks(queries)
    ]
    return xp.block(cosines)[: len(queries.vectors), : len(database.vectors)]


@functools.partial(jax.jit, static_argnames="rank")
def _kernel_pca(kernel: Kernel, negatives: Array, rank: int) -> tuple[Array, ...]:
    count, negatives = len(negatives), unfolded(negatives).astype(jnp.float64)
    gram = kernel(negatives, negatives)
    means = gram.mean(axis=1)
    centred = gram - means - means[:, None] + means.mean()
    energies, vectors = jnp.linalg.eigh(centred, symmetrize_input=False)
    energies, vectors = energies[::-1][:rank], vectors[:, ::-1][:, :rank]
    axes = (vectors - vectors.mean(axis=0)) / count**0.5
    return negatives, jnp.full(count, 1 / count), means, axes, energies.clip(0) / count


@functools.partial(jax.jit, static_argnames="rank")
def _incomplete_cholesky(kernel: Kernel, negatives: Array, rank: int) -> tuple[Array, ...]:
    negatives = negatives.astype(jnp.float64)
    diagonal = self_similarity(kernel, negatives)

    def add_column(step: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        factor, pivots = state
        remaining = diagonal - jnp.square(factor).sum(axis=1)
        # A float64 argmax cannot be lowered once a caller's jit has left the float64 context.
        pivot = jax.lax.argmax(remaining == remaining.max(), 0, jnp.int32)
        column = kernel(negatives, negatives[pivot][None])[:, 0] - _matmul(factor, factor[pivot])
        fresh = remaining[pivot] > _NEGLIGIBLE * diagonal.max()
        column = jnp.where(fresh, column * jax.lax.rsqrt(remaining[pivot]), 0)
        return factor.at[:, step].set(column), pivots.at[step].set(pivot)

    start = jnp.zeros((len(negatives), rank)), jnp.zeros(rank, jnp.int32)
    factor, pivots = jax.lax.fori_loop(0, rank, add_column, start)
    mean = factor.mean(axis=0)
    variances, axes = jnp.linalg.eigh(_matmul((factor - mean).T, factor - mean) / len(factor))
    variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    # An exemplar's row of the factor is a triangular solve, not the slides' pseudo-inverse.
    triangle = factor[pivots]
    spent = jnp.diag(triangle) == 0
    solvable = jnp.where(spent[:, None], jnp.eye(rank), jnp.tril(triangle))
    targets = jnp.column_stack([mean, axes * jnp.sqrt(variances)])
    weights = jnp.linalg.solve(solvable.T, jnp.where(spent[:, None], 0, targets))
    return negatives[pivots], weights[:, 0], _matmul(triangle, mean), weights[:, 1:], variances


@jax.jit
def _encode_block(model: KernelSlem, block: Array) -> Array:
    block, ridge = block.astype(model.landmarks.dtype), model.regularization
    centred = model.kernel(block, model.landmarks) - model.mean_products
    gains = jnp.sqrt(model.variances + 2 * ridge) / (model.variances + ridge)
    coordinates = _matmul(centred, model.axes) * gains
    # With this, d(x).d(y) = k(x, y) - offset(x) - offset(y).
    offsets = _matmul(centred + model.mean_products / 2, model.mean_weights)
    squared = self_similarity(model.kernel, block) - 2 * offsets
    squared -= jnp.square(coordinates).sum(axis=1)
    return jnp.column_stack([offsets, jnp.sqrt(squared.clip(0)), coordinates])


@jax.jit
def _cosines(kernel: Kernel, left: KernelFeatures, right: KernelFeatures) -> Array:
    dtype = left.coordinates.dtype
    products = kernel(left.vectors.astype(dtype), right.vectors.astype(dtype))
    products -= left.offsets[:, None] + right.offsets
    products -= _matmul(left.coordinates, right.coordinates.T)
    lengths = left.lengths[:, None] * right.lengths
    return jnp.where(lengths > 0, products / lengths, 0).clip(-1, 1)
