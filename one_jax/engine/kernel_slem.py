"""Kernel SLEM with its input checked, in blocks. On the host, its arrays stay in float64."""

import dataclasses
from typing import Literal, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.core import kernel_slem as core
from one_jax.core.float64 import enable_x64
from one_jax.core.kernel_slem import KernelFeatures, KernelSlem
from one_jax.core.kernels import Kernel, as_pytree
from one_jax.engine.blocks import map_rows, row_blocks
from one_jax.engine.checks import check_exemplars, check_negatives, check_parameter
from one_jax.engine.tracing import is_traced
from one_jax.errors import InputError
from one_jax.settings import check_choice, check_count

LowRank = Literal["kpca", "cholesky"]

# The Gram matrix's eigenvectors take memory by the square of this, and time by its cube.
MAX_NEGATIVES = 20_000
_BLOCK = 256
# A kernel is tried on this many negatives. Rounding may break its rules by this share.
_TRIAL_NEGATIVES, _TOLERANCE = 512, 1e-5
_NOT_FINITE = "the kernel gives NaN or infinity on the negatives; check its formula"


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
    negatives = check_negatives(negatives)
    check_choice("low_rank", low_rank, get_args(LowRank))
    check_parameter("regularization", regularization)
    check_count("rank", rank := min(len(negatives) if rank is None else rank, len(negatives)))
    factorised = len(negatives) if low_rank == "kpca" else rank
    if factorised > MAX_NEGATIVES:
        raise InputError(
            f"{factorised} negatives are above the limit of {MAX_NEGATIVES}; "
            "use a sample, or low_rank='cholesky' with a lower rank"
        )
    kernel = _checked_kernel(kernel, negatives)
    fit = core.fit_by_kernel_pca if low_rank == "kpca" else core.fit_by_cholesky
    ridge = jnp.asarray(regularization, float)
    if is_traced(kernel(negatives[:1], negatives[:1]), ridge):
        return fit(kernel, negatives, ridge, rank=rank)
    with enable_x64(True):
        wide = np.asarray(negatives, np.float64)
        _check_definite(kernel, wide, centred=low_rank == "kpca")
        model = jax.device_get(fit(kernel, wide, np.float64(regularization), rank=rank))
    if not all(np.isfinite(part).all() for part in jax.tree.leaves(model)):
        raise InputError(_NOT_FINITE)
    return dataclasses.replace(model, kernel=kernel)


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
    ridge = (jnp if is_traced(regularization) else np).asarray(regularization, float)
    axes, variances = model.axes[:, :rank], model.variances[:rank]
    return dataclasses.replace(model, regularization=ridge, axes=axes, variances=variances)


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
    if is_traced(model, exemplars):
        return core.encode(model, exemplars * 1.0)
    with enable_x64(True):
        features = map_rows(core.encode, model, np.asarray(exemplars, np.float64), _BLOCK)
    return features._replace(vectors=exemplars)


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
    if is_traced(model, queries, database):
        return core.similarity(model.kernel, queries, database)
    dtype = jnp.result_type(jnp.float32, queries.vectors)
    with enable_x64(True):
        columns = list(row_blocks(database, _BLOCK))
        cosines = [
            [np.asarray(core.similarity(model.kernel, row, column), dtype) for column in columns]
            for row in row_blocks(queries, _BLOCK)
        ]
    return np.block(cosines)[: len(queries.vectors), : len(database.vectors)]


def _checked_kernel(kernel: Kernel, negatives: Tensor) -> Kernel:
    if not callable(kernel):
        raise InputError(f"{kernel!r} is no kernel; give one such as GaussianKernel(gamma=0.1)")
    if hasattr(kernel, "gamma"):
        check_parameter("gamma", kernel.gamma, allow_zero=True)
    try:
        shape = jax.eval_shape(as_pytree(kernel), negatives[:2], negatives[:1]).shape
    except jax.errors.JAXTypeError as error:
        raise InputError("JAX cannot trace the kernel; write it with jax.numpy") from error
    if shape != (2, 1):
        raise InputError(
            f"the kernel maps 2 rows and 1 row to shape {shape}; it must return their Gram "
            "matrix, of shape (2, 1)"
        )
    return as_pytree(kernel)


def _check_definite(kernel: Kernel, negatives: np.ndarray, centred: bool) -> None:
    """Without this property there is no feature space, and the classifiers mean nothing."""
    sample = jnp.asarray(negatives[:: -(-len(negatives) // _TRIAL_NEGATIVES)])
    gram = np.asarray(kernel(sample, sample), np.float64)
    if not np.isfinite(gram).all():
        raise InputError(_NOT_FINITE)
    rounding = _TOLERANCE * np.abs(gram).max()
    if np.abs(gram - gram.T).max() > rounding:
        raise InputError("the kernel is not symmetric; k(x, y) must equal k(y, x)")
    if centred:
        gram = gram - gram.mean(axis=0) - gram.mean(axis=1, keepdims=True) + gram.mean()
    energies = np.linalg.eigvalsh(gram)
    if energies[0] < -max(rounding, _TOLERANCE * energies[-1]):
        raise InputError(
            "the kernel is not positive semi-definite: its Gram matrix has the eigenvalue "
            f"{energies[0]:.3g}; change its settings, or use GaussianKernel or PolynomialKernel"
        )
