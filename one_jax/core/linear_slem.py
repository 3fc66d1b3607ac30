"""Linear SLEM: the square-loss classifier of one exemplar against fixed negatives.

With negatives z_i, the classifier (w, b) of an exemplar x minimises

    (theta / 2) (1 - w.x - b)^2 + (1 / 2n) sum_i (1 + w.z_i + b)^2 + (lambda / 2) |w|^2.

Its direction is (covariance + lambda I)^-1 (x - mean), whatever theta is.
"""

import dataclasses
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.float64 import in_float64
from one_jax.core.linalg import matmul, principal_axes, unfolded, unit_length

# Relative to the largest variance; below it, float32 data holds only rounding.
_NEGLIGIBLE = 1e-10


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LinearSlem:
    """The negatives' statistics, and (covariance + lambda I)^-power.

    Attributes:
        mean: of the negatives.
        axes: their principal axes. There are fewer than `dim` if there are fewer negatives.
        variances: along each axis.
        operator: that matrix. With fewer axes it would be needlessly large, so this holds one
            factor, and the matrix is `operator @ axes.T + outside * I`.
        outside: its gain in the directions that no axis covers.
    """

    mean: Float[Tensor, " dim"]
    axes: Float[Tensor, "dim rank"]
    variances: Float[Tensor, " rank"]
    operator: Float[Tensor, "dim rank"]
    outside: Float[Tensor, ""]


class Hyperplanes(NamedTuple):
    """Classifiers that score a vector z as `weights . z + bias`."""

    weights: Float[Tensor, "*exemplars dim"]
    bias: Float[Tensor, "*exemplars"]


@jax.jit
@in_float64
def factorise(negatives: Float[Tensor, "count dim"]) -> LinearSlem:
    """The negatives' statistics, with an operator that only centres: `retune` gives it lambda."""
    (count, dim), negatives = negatives.shape, unfolded(negatives)
    mean = negatives.mean(axis=0)
    centred = (negatives - mean) / count**0.5
    if count >= dim:
        variances, axes = principal_axes(matmul(centred.T, centred))
        return LinearSlem(mean, axes, variances, jnp.eye(dim), jnp.zeros(()))
    # Long features such as VLAD: the Gram matrix is the smaller, and has the same eigenvalues.
    variances, weights = principal_axes(matmul(centred, centred.T))
    varies = variances > _NEGLIGIBLE * variances[0]
    axes = matmul(centred.T, weights) * varies * jax.lax.rsqrt(jnp.where(varies, variances, 1))
    return LinearSlem(mean, axes, variances, jnp.zeros_like(axes), jnp.ones(()))


@jax.jit
def retune(
    model: LinearSlem,
    regularization: float | Float[Tensor, ""],
    power: float | Float[Tensor, ""] = 1.0,
) -> LinearSlem:
    def gain(variance: Tensor) -> Array:
        total = variance + regularization
        invertible = total > _NEGLIGIBLE * model.variances.max()
        return jnp.where(invertible, jnp.where(invertible, total, 1) ** -power, 0)

    (dim, rank), zero = model.axes.shape, jnp.zeros((), model.axes.dtype)
    if rank == dim:
        whole = matmul(model.axes * gain(model.variances), model.axes.T)
        return dataclasses.replace(model, operator=whole, outside=zero)
    # Outside the axes, the negatives do not vary.
    factor = model.axes * (gain(model.variances) - gain(zero))
    return dataclasses.replace(model, operator=factor, outside=gain(zero))


@jax.jit
def encode(
    model: LinearSlem, exemplars: Float[Tensor, "*exemplars dim"]
) -> Float[Array, "*exemplars dim"]:
    """w / |w|"""
    return unit_length(_directions(model, exemplars - model.mean))


def classifiers(
    model: LinearSlem,
    exemplars: Float[Tensor, "*exemplars dim"],
    theta: float | Float[Tensor, ""] = 1.0,
) -> Hyperplanes:
    offsets = jnp.asarray(exemplars) - model.mean
    directions = _directions(model, offsets)
    # The slides leave out the last term, which makes w too long and b wrong.
    lengths = 2 / (1 + 1 / theta + (offsets * directions).sum(axis=-1, keepdims=True))
    weights = lengths * directions
    pull = ((theta * exemplars + model.mean) * weights).sum(axis=-1)
    return Hyperplanes(weights, (theta - 1 - pull) / (theta + 1))


def _directions(model: LinearSlem, offsets: Tensor) -> Array:
    products, (dim, rank) = matmul(offsets, model.operator), model.axes.shape
    return products if rank == dim else matmul(products, model.axes.T) + model.outside * offsets
