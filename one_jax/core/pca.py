"""PCA, with the whitening and normalisation that go around it."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from one_jax.arrays import Tensor, static
from one_jax.core.linalg import matmul, principal_axes, signed_root, unfolded, unit_length
from one_jax.settings import RootStep

# Relative to the largest eigenvalue; below it, float32 holds only rounding.
NEGLIGIBLE = 1e-6
_LEAST_SPREAD = 1e-3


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
    root: RootStep = static(default="none")

    @property
    def dim(self) -> int:
        return self.components.shape[-1]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments:
    """A count, a mean, and the sum of outer products about that mean."""

    count: Float[Tensor, ""]
    mean: Float[Tensor, " width"]
    scatter: Float[Tensor, "width width"]


def measure_moments(
    vectors: Float[Tensor, "count width"], used: Bool[Tensor, " count"], *, root: RootStep = "none"
) -> Moments:
    vectors = jnp.where(used[:, None], unfolded(vectors).astype(jnp.float32), 0)
    vectors = signed_root(vectors) if root == "before" else vectors
    count = used.sum(dtype=jnp.float32)
    mean = vectors.sum(axis=0) / jnp.maximum(count, 1)
    centred = jnp.where(used[:, None], vectors - mean, 0)
    return Moments(count, mean, matmul(centred.T, centred))


def merge_moments(first: Moments, second: Moments) -> Moments:
    """Chan's update. Raw sums of squares would cancel in float32 when the mean is large."""
    count = first.count + second.count
    shift, share = jnp.subtract(second.mean, first.mean), second.count / jnp.maximum(count, 1)
    between = jnp.outer(shift, shift) * first.count * share
    return Moments(count, first.mean + share * shift, first.scatter + second.scatter + between)


def fit_projection(
    moments: Moments,
    standardize: bool | Bool[Tensor, ""] = False,
    whitening: float | Float[Tensor, ""] = 0.0,
    shrinkage: float | Float[Tensor, ""] = 0.1,
    *,
    root: RootStep = "none",
) -> Projection:
    covariance = moments.scatter / moments.count
    spreads = jnp.diag(covariance)
    # The floor keeps a feature that hardly varies here from magnifying a query's.
    spreads += _LEAST_SPREAD * spreads.mean()
    gains = jax.lax.rsqrt(jnp.where(standardize & (spreads > 0), spreads, 1))
    variances, axes = principal_axes(covariance * gains * gains[:, None])
    # An eigenvector's sign is arbitrary; fixing it makes every device agree.
    largest = jnp.take_along_axis(axes, jnp.abs(axes).argmax(axis=0)[None], axis=0)
    relative = variances / jnp.maximum(variances.mean(), jnp.finfo(variances.dtype).tiny)
    scales = jnp.maximum(relative + shrinkage, NEGLIGIBLE) ** -whitening
    components = gains[:, None] * axes * jnp.sign(largest)
    return Projection(moments.mean, components, variances, scales, root)


def first_axes(projection: Projection, *, dim: int) -> Projection:
    components = projection.components[:, :dim]
    variances, scales = projection.variances[:dim], projection.scales[:dim]
    return Projection(projection.mean, components, variances, scales, projection.root)


@jax.jit
def project(
    projection: Projection, descriptors: Float[Tensor, "*batch width"]
) -> Float[Array, "*batch dim"]:
    vectors = descriptors.astype(jnp.float32)
    if projection.root == "before":
        vectors = signed_root(vectors)
    vectors = matmul(vectors - projection.mean, projection.components) * projection.scales
    return unit_length(signed_root(vectors) if projection.root == "after" else vectors)
