"""ONE and SLEM over a backbone's patches: where a thing is, and where a picture is unlike the rest.

A patch map is `[patches, dim]`, row by row. Patches have unit length, so products are cosines.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul


class PatchSlem(NamedTuple):
    """Scores a patch x as `weights . x + bias`: 1 for the positives' mean, 0 for the negatives'."""

    weights: Float[Tensor, " dim"]
    bias: Float[Tensor, ""]


@jax.jit
def fit_patch_slem(
    positives: Float[Tensor, "positives dim"],
    negatives: Float[Tensor, "negatives dim"],
    *,
    positive_weights: Float[Tensor, " positives"] | None = None,
    negative_weights: Float[Tensor, " negatives"] | None = None,
    regularization: float | Float[Tensor, ""] = 1.0,
) -> PatchSlem:
    """The linear SLEM of the positives' mean: (covariance + lambda I)^-1 (that mean - theirs).

    Weights are scaled to sum to 1. Lambda is `regularization` times the negatives' mean variance.

    >>> slem = fit_patch_slem(jnp.array([[1.0, 0]]), jnp.array([[0.0, 1], [0, -1]]))
    >>> patch_heat(slem, jnp.array([[1.0, 0], [0, 1]])).tolist()
    [1.0, 0.0]
    """
    shares = _shares(negative_weights, len(negatives))
    mean = matmul(shares, negatives)
    centred = negatives - mean
    covariance = matmul(centred.T * shares, centred)
    ridge = regularization * covariance.diagonal().mean() + 1e-9
    offset = matmul(_shares(positive_weights, len(positives)), positives) - mean
    direction = jnp.linalg.solve(covariance + ridge * jnp.eye(len(mean)), offset)
    weights = direction / matmul(direction, offset).clip(1e-9)
    return PatchSlem(weights, -matmul(weights, mean))


def patch_heat(slem: PatchSlem, patches: Float[Tensor, "*patches dim"]) -> Float[Array, "*patches"]:
    """Each patch's score.

    >>> patch_heat(PatchSlem(jnp.array([2.0, 0]), jnp.array(-1.0)), jnp.eye(2)).tolist()
    [1.0, -1.0]
    """
    return matmul(patches, slem.weights) + slem.bias


def patch_similarities(
    wanted: Float[Tensor, "wanted dim"],
    patches: Float[Tensor, "*images patches dim"],
    unwanted: Float[Tensor, "unwanted dim"] | None = None,
) -> Float[Array, "*images patches wanted"]:
    """Cosines. A patch that is nearer to an unwanted one loses the difference.

    >>> patch_similarities(jnp.eye(2)[:1], jnp.eye(2), unwanted=jnp.eye(2)[1:]).tolist()
    [[1.0], [-1.0]]
    """
    cosines = matmul(patches, wanted.T)
    if unwanted is None:
        return cosines
    rival = matmul(patches, unwanted.T).max(axis=-1, keepdims=True)
    return cosines - (rival - cosines).clip(0)


def patch_scores(
    similarities: Float[Tensor, "*images patches wanted"],
    weights: Float[Tensor, " wanted"] | None = None,
) -> Float[Array, "*images"]:
    """ONE: the mean, over a thing's patches, of each one's best cosine in an image.

    >>> patch_scores(jnp.array([[1.0, 0.0], [0.25, 0.5]])).tolist()
    0.75
    """
    return matmul(similarities.max(axis=-2), _shares(weights, similarities.shape[-1]))


def patch_distances(
    patches: Float[Tensor, "patches dim"], examples: Float[Tensor, "*examples stored dim"]
) -> Float[Array, "*examples patches"]:
    """ONE before its mean: 1 - the cosine of each patch with the nearest in each example.

    >>> patch_distances(jnp.eye(2), jnp.eye(2)[:1]).tolist()
    [0.0, 1.0]
    """
    return 1 - matmul(examples, patches.T).max(axis=-2)


def _shares(weights: Tensor | None, count: int) -> Array:
    own = jnp.ones(count) if weights is None else jnp.asarray(weights)
    return own / own.sum()
