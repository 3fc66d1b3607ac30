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

from one_jax.arrays import HIGHEST, Tensor, check_parameter, map_vectors, unfolded, unit_length
from one_jax.exemplar.checks import (
    check_exemplars,
    check_negatives,
    working_dtype,
)

_BLOCK = 256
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


def fit_linear_slem(
    negatives: Float[Tensor, "count dim"],
    *,
    regularization: float | Float[Tensor, ""] = 1e-3,
    power: float | Float[Tensor, ""] = 1.0,
) -> LinearSlem:
    """Factorise the covariance of unit-length negatives, once and in float64.

    Args:
        negatives: images unrelated to those that will be compared.
        regularization: lambda. With 0 this is exemplar LDA, by the pseudo-inverse.
        power: 1 is SLEM, 0.5 is PCA whitening and 0 only centres.

    >>> negatives = jax.random.normal(jax.random.key(0), (50, 8))
    >>> encode_linear_slem(fit_linear_slem(negatives), negatives[:3]).shape
    (3, 8)
    """
    check_negatives(negatives)
    dtype = working_dtype(negatives)
    with jax.enable_x64(True):
        mean, axes, variances = (part.astype(dtype) for part in _factorise(negatives))
    unfinished = LinearSlem(mean, axes, variances, axes, jnp.zeros((), dtype))
    return retune_linear_slem(unfinished, regularization=regularization, power=power)


def retune_linear_slem(
    model: LinearSlem,
    *,
    regularization: float | Float[Tensor, ""],
    power: float | Float[Tensor, ""] = 1.0,
) -> LinearSlem:
    """The same negatives with another lambda, without factorising again.

    >>> model = fit_linear_slem(jnp.array([[1.0, 0.0], [-1.0, 0.0]]))
    >>> retune_linear_slem(model, regularization=1.0).operator.diagonal().tolist()
    [0.5, 1.0]
    """
    check_parameter("regularization", regularization, allow_zero=True)
    check_parameter("power", power, allow_zero=True)
    operator, outside = _operator(model.axes, model.variances, regularization, power)
    return dataclasses.replace(model, operator=operator, outside=outside)


def encode_linear_slem(
    model: LinearSlem, exemplars: Float[Tensor, "*exemplars dim"]
) -> Float[Tensor, "*exemplars dim"]:
    """The retrieval feature w / |w| of each exemplar. Compare features by their dot product.

    >>> model = fit_linear_slem(jnp.array([[1.0, 0.0], [-1.0, 0.0]]))
    >>> encode_linear_slem(model, jnp.array([0.6, 0.8])).round(2)  # the negatives explain x away
    array([0., 1.], dtype=float32)
    """
    check_exemplars(exemplars, len(model.mean))
    resident = jax.device_put(model)
    return map_vectors(lambda block: _unit_directions(resident, block), exemplars, _BLOCK)


def linear_slem_classifiers(
    model: LinearSlem,
    exemplars: Float[Tensor, "*exemplars dim"],
    *,
    positive_weight: float | Float[Tensor, ""] = 1.0,
) -> Hyperplanes:
    """The true minimiser (w, b) for each exemplar; `positive_weight` is theta.

    >>> model = fit_linear_slem(jnp.array([[1.0, 0.0], [-1.0, 0.0]]))
    >>> weights, bias = linear_slem_classifiers(model, jnp.array([0.0, 1.0]))
    >>> round(float(weights[1] + bias), 2), round(float(bias), 2)
    (1.0, -1.0)
    """
    check_exemplars(exemplars, len(model.mean))
    check_parameter("positive_weight", positive_weight)
    theta, offsets = positive_weight, jnp.asarray(exemplars) - model.mean
    directions = _directions(model, offsets)
    # The slides leave out the last term, which makes w too long and b wrong.
    lengths = 2 / (1 + 1 / theta + (offsets * directions).sum(axis=-1, keepdims=True))
    weights = lengths * directions
    pull = ((theta * exemplars + model.mean) * weights).sum(axis=-1)
    return Hyperplanes(weights, (theta - 1 - pull) / (theta + 1))


@jax.jit
def _factorise(negatives: Array) -> tuple[Array, Array, Array]:
    (count, dim), negatives = negatives.shape, unfolded(negatives)
    mean = negatives.astype(jnp.float64).mean(axis=0)
    centred = (negatives - mean) / count**0.5
    if count < dim:  # Long features such as VLAD: the covariance is not worth forming.
        _, deviations, axes = jnp.linalg.svd(centred, full_matrices=False)
        return mean, axes.T, deviations**2
    variances, axes = jnp.linalg.eigh(jnp.matmul(centred.T, centred, precision=HIGHEST))
    return mean, axes, variances.clip(0)


@jax.jit
def _operator(
    axes: Array, variances: Array, regularization: Array, power: Array
) -> tuple[Array, Array]:
    def gain(variance: Array) -> Array:
        total = variance + regularization
        invertible = total > _NEGLIGIBLE * variances.max()
        return jnp.where(invertible, jnp.where(invertible, total, 1) ** -power, 0)

    dim, rank = axes.shape
    if rank == dim:
        whole = jnp.matmul(axes * gain(variances), axes.T, precision=HIGHEST)
        return whole, jnp.zeros((), axes.dtype)
    # Outside the axes, the negatives do not vary.
    outside = gain(jnp.zeros((), axes.dtype))
    return axes * (gain(variances) - outside), outside


def _directions(model: LinearSlem, offsets: Tensor) -> Tensor:
    products = jnp.matmul(offsets, model.operator, precision=HIGHEST)
    dim, rank = model.axes.shape
    if rank == dim:
        return products
    return jnp.matmul(products, model.axes.T, precision=HIGHEST) + model.outside * offsets


@jax.jit
def _unit_directions(model: LinearSlem, block: Array) -> Tensor:
    return unit_length(_directions(model, block - model.mean))
