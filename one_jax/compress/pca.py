"""PCA, with the whitening and normalisation that go around it."""

import dataclasses
import math
from dataclasses import dataclass
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from one_jax.arrays import (
    HIGHEST,
    Rows,
    Tensor,
    check_parameter,
    is_traced,
    map_vectors,
    require_finite,
    signed_root,
    static,
    unit_length,
)
from one_jax.compress.moments import BLOCK, Moments, measure_moments
from one_jax.errors import InputError, TooLittleDataError
from one_jax.settings import Root, check_choice, check_positive

# Relative to the largest eigenvalue; below it, float32 holds only rounding.
_NEGLIGIBLE = 1e-6
_LEAST_SPREAD = 1e-3
# A smaller block, so that a single search does not wait for padding.
_ONE_QUERY = 128


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Projection:
    """Centres, rotates, scales and normalises descriptors.

    Attributes:
        mean: of the training vectors.
        components: principal axes as columns, the strongest first, after any standardising.
        variances: the training variance along each.
        scales: what each coordinate is multiplied by; ones without whitening.
        root: where the signed square root goes, relative to PCA.
    """

    mean: Float[Tensor, " width"]
    components: Float[Tensor, "width dim"]
    variances: Float[Tensor, " dim"]
    scales: Float[Tensor, " dim"]
    root: Root = static(default="none")

    @property
    def dim(self) -> int:
        return self.components.shape[-1]


def fit_pca(
    descriptors: Rows,
    *,
    dim: int | None = None,
    standardize: bool = False,
    whitening: float | Float[Tensor, ""] = 0.0,
    shrinkage: float | Float[Tensor, ""] = 0.1,
    root: Root = "after",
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
    check_choice("root", root, get_args(Root))
    for name, value in ("whitening", whitening), ("shrinkage", shrinkage):
        check_parameter(name, value, allow_zero=True)
    if not math.prod(descriptors.shape) or not (mask is None or is_traced(mask) or np.any(mask)):
        raise InputError("there are no descriptors to fit PCA to; give at least one image")
    moments = measure_moments(descriptors, mask=mask, root=root == "before")
    require_finite(moments.scatter, "the descriptors")
    projection = _decompose(moments, standardize, whitening, shrinkage)
    projection = dataclasses.replace(projection, root=root)
    return projection if dim is None else truncate(projection, dim)


def truncate(projection: Projection, dim: int) -> Projection:
    """Keep the first `dim` axes, which is the same as having fitted with that `dim`."""
    check_positive("dim", dim)
    rank = projection.dim if is_traced(projection) else data_rank(projection)
    if dim > rank:
        raise TooLittleDataError(
            f"dim={dim} is above the rank of the data, {rank}; use at most {rank}"
            + (", or more images" if rank < len(projection.mean) else "")
        )
    return dataclasses.replace(
        projection,
        components=projection.components[:, :dim],
        variances=projection.variances[:dim],
        scales=projection.scales[:dim],
    )


def data_rank(projection: Projection) -> int:
    """The rank of the vectors that were fitted, as far as the projection's axes reach."""
    mean, components, variances = jax.device_get(
        (projection.mean, projection.components, projection.variances)
    )
    floor = _NEGLIGIBLE * variances[0]
    flat = variances <= floor
    # Centring removed one dimension if the mean points where the data does not vary.
    return int((~flat).sum() + (np.square(mean @ components[:, flat]).sum() > floor))


def project(projection: Projection, descriptors: Rows) -> Float[Tensor, "... dim"]:
    """Map `[..., width]` descriptors to unit vectors.

    >>> vectors = np.random.default_rng(0).normal(size=(20, 16))
    >>> np.linalg.norm(project(fit_pca(vectors), vectors[:2]), axis=1).round(3).tolist()
    [1.0, 1.0]
    """
    if descriptors.shape[-1] != projection.mean.shape[-1]:
        raise InputError(
            f"descriptors have {descriptors.shape[-1]} dimensions, but the projection was fitted "
            f"to {projection.mean.shape[-1]}; describe both with the same backbone and mode"
        )
    resident = jax.device_put(projection)
    size = BLOCK if math.prod(descriptors.shape[:-1]) > _ONE_QUERY else _ONE_QUERY
    return map_vectors(lambda block: _project_block(resident, block), descriptors, size)


@jax.jit
def _decompose(
    moments: Moments, standardize: Array, whitening: Array, shrinkage: Array
) -> Projection:
    covariance = moments.scatter / moments.count
    spreads = jnp.diag(covariance)
    # The floor keeps a feature that hardly varies here from magnifying a query's.
    spreads += _LEAST_SPREAD * spreads.mean()
    gains = jnp.where(standardize & (spreads > 0), jax.lax.rsqrt(spreads), 1)
    variances, axes = jnp.linalg.eigh(covariance * gains * gains[:, None])
    variances, axes = variances[::-1].clip(0), axes[:, ::-1]
    # An eigenvector's sign is arbitrary; fixing it makes every device agree.
    largest = jnp.take_along_axis(axes, jnp.abs(axes).argmax(axis=0)[None], axis=0)
    relative = variances / jnp.maximum(variances.mean(), jnp.finfo(variances.dtype).tiny)
    scales = jnp.maximum(relative + shrinkage, _NEGLIGIBLE) ** -whitening
    return Projection(moments.mean, gains[:, None] * axes * jnp.sign(largest), variances, scales)


@jax.jit
def _project_block(projection: Projection, block: Array) -> Array:
    vectors = block.astype(jnp.float32)
    if projection.root == "before":
        vectors = signed_root(vectors)
    vectors = jnp.matmul(vectors - projection.mean, projection.components, precision=HIGHEST)
    vectors *= projection.scales
    return unit_length(signed_root(vectors) if projection.root == "after" else vectors)
