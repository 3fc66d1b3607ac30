"""What class SLEM reads of an image: some cues as one unit vector, and a prior from names."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul, unit_length

_NAME_SHARPNESS = 50
# Some names suit every picture of a collection better than others do. This share of that lead is
# taken away.
_NAME_BIAS = 0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class WordCue:
    """The part of a classifier that reads a picture's meaning, its vector in the space of words.

    Attributes:
        mean: of the examples' meanings.
        share: the meaning's part in the similarity of two images.
        names: of the classes, in that space. They are zero if there are none.
        trust: the score that a name alone can give its class.
    """

    mean: Float[Tensor, " dim"]
    share: Float[Tensor, ""]
    names: Float[Tensor, "classes dim"]
    trust: Float[Tensor, ""]


@jax.jit
def gist_cues(
    mean: Float[Tensor, " width"],
    scales: Float[Tensor, " width"],
    gists: Float[Tensor, "images gist"],
) -> tuple[Array, Array]:
    """The global descriptor and the standardised centre, each of unit length."""
    whole, centre = jnp.split(jnp.float32(gists), [gists.shape[1] - len(mean)], axis=1)
    return unit_length(whole), unit_length((centre - mean) * scales)


def meaning_cue(words: WordCue, meanings: Float[Tensor, "images dim"]) -> Array:
    return unit_length(meanings - words.mean)


def mixed(first: Array, second: Array, share: Tensor) -> Array:
    """Inner products of the result are those of the two, weighted by the second's share."""
    return jnp.hstack([first * jnp.sqrt(1 - share), second * jnp.sqrt(share)])


@jax.jit
def name_priors(
    words: WordCue, meanings: Float[Tensor, "images dim"]
) -> Float[Array, "images classes"]:
    """Each class's score by its name alone, from 0 for one that fits no better than the rest."""
    logits = _NAME_SHARPNESS * matmul(meanings - _NAME_BIAS * words.mean, words.names.T)
    return (jax.nn.softmax(logits) - 1 / len(words.names)) * words.trust
