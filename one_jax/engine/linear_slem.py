"""Linear SLEM with its input checked, and exemplars encoded a block at a time."""

from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.core import linear_slem as core
from one_jax.core.linear_slem import Hyperplanes, LinearSlem
from one_jax.engine.blocks import map_vectors
from one_jax.engine.checks import check_exemplars, check_negatives, check_parameter

_BLOCK = 256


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
    factorised = core.factorise(check_negatives(negatives))
    return retune_linear_slem(factorised, regularization=regularization, power=power)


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
    return core.retune(model, regularization, power)


def encode_linear_slem(
    model: LinearSlem, exemplars: Float[Tensor, "*exemplars dim"]
) -> Float[Tensor, "*exemplars dim"]:
    """The retrieval feature w / |w| of each exemplar. Compare features by their dot product.

    >>> model = fit_linear_slem(jnp.array([[1.0, 0.0], [-1.0, 0.0]]))
    >>> encode_linear_slem(model, jnp.array([0.6, 0.8])).round(2)  # the negatives explain x away
    array([0., 1.], dtype=float32)
    """
    check_exemplars(exemplars, len(model.mean))
    return map_vectors(core.encode, model, exemplars, _BLOCK)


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
    return core.classifiers(model, exemplars, positive_weight)
