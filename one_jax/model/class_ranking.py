"""Ranks classes by class SLEM, and measures how strange a picture is to all of them."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.class_slem import class_slem_scores, left_out_scores, revised_leverages
from one_jax.core.linalg import matmul, safe_sqrt
from one_jax.core.neighbourhood import reach
from one_jax.core.ranking import Ranking, rank
from one_jax.engine.blocks import map_rows
from one_jax.errors import InputError
from one_jax.model.classifier import READ_IMAGES, GistClassifier, Reading, read_cues

# Few examples cover little of a class, so its scores fall short by about this power of their count.
_SHORTFALL_POWER, _AMPLE_EXAMPLES = 0.3, 64
# Beside the logarithm of the walks to a class, which stops at a floor, a cosine counts this much.
_LEAST_REACH, _COSINE_WEIGHT = 1e-3, 5


class Judgement(NamedTuple):
    """Of some pictures.

    Attributes:
        ranking: of the classes.
        strangeness: to the likeliest class; and with unlabelled evidence, to the nearest class
            mean and to any image at all.
        as_stranger: the same for an example, if its class were not there.
    """

    ranking: Ranking
    strangeness: Float[Any, "queries tests"]
    as_stranger: Float[Any, "queries tests"]


def by_distance(ranking: Ranking) -> Judgement:
    return Judgement(ranking, ranking.distances[:, :1], ranking.distances[:, -1:])


def judge_gists(
    classifier: GistClassifier,
    gists: Float[Tensor, "queries gist"],
    meanings: Float[Tensor, "queries dim"] | None,
    labels: Int[Tensor, " images"],
    leave_out: Int[Tensor, " queries"],
    top_k: int,
) -> Judgement:
    """A query with an image to `leave_out` is that image, and loses what its label gave it."""
    meanings = meanings if classifier.words else None
    width = gists.shape[1] + (0 if meanings is None else meanings.shape[1])
    if width != classifier.slem.landmarks.shape[1]:
        raise InputError("the queries are not as wide as the gallery; describe both in one way")
    needed = dataclasses.replace(classifier, slem=dataclasses.replace(classifier.slem, factor=None))
    judge, block = functools.partial(_judge, top_k=top_k), ((gists, meanings), leave_out)
    judged: Judgement = map_rows(judge, (needed, labels), block, READ_IMAGES)
    return judged


@functools.partial(jax.jit, static_argnames="top_k")
def _judge(
    gallery: tuple[GistClassifier, Array], block: tuple[Any, Array], top_k: int
) -> Judgement:
    (model, labels), (images, leave_out) = gallery, block
    read = read_cues(model.cues, images)
    scores = class_slem_scores(model.slem, read.vectors)
    scores += 0 if read.priors is None else read.priors
    leverages = jnp.where(leave_out >= 0, model.slem.leverages[leave_out], 0)
    own = jnp.where(leverages > 0, labels[leave_out], -1)
    scores = left_out_scores(
        scores, own, revised_leverages(model.slem, read.vectors, own, leverages)
    )
    sizes = model.sizes - (is_own := jax.nn.one_hot(own, len(model.sizes)))
    usual = jnp.nanmedian(jnp.where(model.sizes > 0, model.sizes, jnp.nan)).clip(1, _AMPLE_EXAMPLES)
    scores *= (usual / sizes.clip(1, _AMPLE_EXAMPLES)) ** _SHORTFALL_POWER
    scores *= 1 if model.looseness is None else model.looseness
    ranking = rank(jnp.where(sizes > 0, 1 - scores, jnp.inf), top_k=top_k)
    if model.sums is None:
        return by_distance(ranking)
    tests = jnp.where(sizes > 0, -_familiarity(model, read, scores, is_own), jnp.inf)
    return Judgement(ranking, tests.min(axis=2).T, jnp.where(is_own, jnp.inf, tests).min(axis=2).T)


def _familiarity(
    model: GistClassifier, read: Reading, scores: Array, is_own: Array
) -> Float[Array, "tests queries classes"]:
    """A score only compares the classes, so far from all of them it can still be high."""
    assert model.sums is not None
    products = matmul(read.plain, model.sums.T)
    squares = jnp.square(model.sums).sum(axis=1) + is_own * (1 - 2 * products)
    cosines = (products - is_own) / safe_sqrt(squares).clip(1e-3)
    if not (read.neighbours and model.evidence):
        return (scores + cosines)[None]
    assert model.evidence.walks_to_classes is not None
    walks = (reach(model.evidence.walks_to_classes, read.neighbours) - is_own).clip(0)
    joint = scores + _COSINE_WEIGHT * cosines + jnp.log(walks + _LEAST_REACH)
    return jnp.stack(jnp.broadcast_arrays(joint, cosines, read.neighbours.density[:, None]))
