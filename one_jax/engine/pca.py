"""PCA over more descriptors than memory holds, read a block at a time."""

import functools
import math
from typing import get_args

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from one_jax.arrays import Rows, Tensor
from one_jax.core import pca as core
from one_jax.core.pca import Moments, Projection
from one_jax.engine.blocks import map_vectors, pad_rows, vector_blocks
from one_jax.engine.checks import broadcast, check_parameter, require_finite
from one_jax.engine.tracing import is_traced
from one_jax.errors import InputError, TooLittleDataError
from one_jax.settings import RootStep, check_choice, check_count

# The smaller block is for a single search, which should not wait for padding.
_BLOCK, _ONE_QUERY = 1024, 128
_NO_DESCRIPTORS = "there are no descriptors to fit PCA to; give at least one image"

_decompose = jax.jit(core.fit_projection, static_argnames="root")


def fit_pca(
    descriptors: Rows,
    *,
    dim: int | None = None,
    standardize: bool = False,
    whitening: float | Float[Tensor, ""] = 0.0,
    shrinkage: float | Float[Tensor, ""] = 0.1,
    root: RootStep = "after",
    mask: Bool[Tensor, "..."] | None = None,
) -> Projection:
    """Fit PCA to `[..., width]` descriptors, which are read a block at a time.

    Args:
        descriptors: training or database regions, never queries.
        dim: how many dimensions to keep; all by default.
        standardize: scale each feature to unit variance first, as joined layers need.
        whitening: coordinates are divided by their variance to this power: 0 for plain PCA,
            0.5 for whitening, and 1 for the linear SLEM of each region.
        shrinkage: added to each variance before that, as a share of the mean variance.
        root: `after` gives PCA, signed root, L2; `before` gives signed root, PCA, L2.
        mask: false for vectors to leave out.

    >>> vectors = np.random.default_rng(0).normal(size=(20, 5, 16))
    >>> project(fit_pca(vectors, dim=8), vectors).shape
    (20, 5, 8)
    """
    check_choice("root", root, get_args(RootStep))
    for name, value in ("whitening", whitening), ("shrinkage", shrinkage):
        check_parameter(name, value, allow_zero=True)
    if not math.prod(descriptors.shape):
        raise InputError(_NO_DESCRIPTORS)
    used = broadcast(True if mask is None else mask, descriptors.shape[:-1], "mask", bool)
    if is_traced(descriptors, used):
        flat = descriptors[:].reshape(-1, descriptors.shape[-1])
        moments = core.measure_moments(flat, used.ravel(), root=root)
    else:
        moments = _streamed_moments(descriptors, np.asarray(used), root)
    projection = _decompose(moments, standardize, whitening, shrinkage, root=root)
    return projection if dim is None else truncate(projection, dim)


def truncate(projection: Projection, dim: int) -> Projection:
    """Keep the first `dim` axes, which is the same as having fitted with that `dim`."""
    check_count("dim", dim)
    rank = projection.dim if is_traced(projection) else data_rank(projection)
    if dim > rank:
        raise TooLittleDataError(
            f"dim={dim} is above the rank of the data, {rank}; use at most {rank}"
            + (", or more images" if rank < len(projection.mean) else "")
        )
    return core.first_axes(projection, dim=dim)


def data_rank(projection: Projection) -> int:
    """The rank of the vectors that were fitted, as far as the projection's axes reach."""
    host = jax.device_get(projection)
    floor = core.NEGLIGIBLE * host.variances[0]
    flat = host.variances <= floor
    # Centring removed one dimension if the mean points where the data does not vary.
    return int((~flat).sum() + (np.square(host.mean @ host.components[:, flat]).sum() > floor))


def project(projection: Projection, descriptors: Rows) -> Float[Tensor, "... dim"]:
    """Map `[..., width]` descriptors to unit vectors.

    >>> vectors = np.random.default_rng(0).normal(size=(20, 16))
    >>> np.linalg.norm(project(fit_pca(vectors), vectors[:2]), axis=1).round(3).tolist()
    [1.0, 1.0]
    """
    check_width(projection, descriptors)
    size = _BLOCK if math.prod(descriptors.shape[:-1]) > _ONE_QUERY else _ONE_QUERY
    return map_vectors(core.project, projection, descriptors, size)


def check_width(projection: Projection, descriptors: Rows) -> None:
    if descriptors.shape[-1] != projection.mean.shape[-1]:
        raise InputError(
            f"descriptors have {descriptors.shape[-1]} dimensions, but the projection was fitted "
            f"to {projection.mean.shape[-1]}; describe both with the same backbone and mode"
        )


def _streamed_moments(vectors: Rows, used: np.ndarray, root: RootStep) -> Moments:
    if not used.any():
        raise InputError(_NO_DESCRIPTORS)
    dim, flags, start = vectors.shape[-1], used.ravel(), 0
    total = Moments(*(np.zeros(shape, np.float32) for shape in ((), (dim,), (dim, dim))))
    for block, count in vector_blocks(vectors, _BLOCK):
        # Waiting for the last block keeps the reader from queueing up the whole array.
        total = jax.block_until_ready(total)
        total = _absorb(total, block, pad_rows(flags[start : start + count], _BLOCK), root)
        start += count
    if not np.isfinite(np.asarray(total.scatter)).all():
        require_finite(vectors, "the descriptors", used=used)
        raise InputError("the descriptors are too large to square in float32; scale them down")
    return total


@functools.partial(jax.jit, static_argnames="root")
def _absorb(total: Moments, block: Array, used: Array, root: RootStep) -> Moments:
    return core.merge_moments(total, core.measure_moments(block, used, root=root))
