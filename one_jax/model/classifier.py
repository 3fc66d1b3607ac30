"""Classifies by class SLEM on each image's gist."""

import dataclasses
import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.class_slem import ClassSlem, class_slem_scores, fit_class_slem, left_out_scores
from one_jax.core.cues import WordCue, gist_cues, meaning_cue, mixed, name_priors
from one_jax.core.gists import pool_gists
from one_jax.core.kernels import GaussianKernel
from one_jax.core.ranking import Ranking, rank
from one_jax.core.regions import Regions
from one_jax.engine.blocks import map_rows, next_power_of_two, on_host, pad_rows, round_up
from one_jax.engine.checks import require_finite
from one_jax.errors import InputError
from one_jax.model.cue_choice import choose, trial_examples
from one_jax.settings import Recipe

# Beyond these, examples are sampled evenly from the classes. Time grows by the landmarks' square.
MAX_EXAMPLES, MAX_LANDMARKS = 2**15, 2**12
MAX_CLASSES = MAX_LANDMARKS // 2

_GAMMA = 0.5
_KERNEL = GaussianKernel(_GAMMA)
# Names get the most trust once they give the examples' own classes this much more than chance.
_MOST_TRUST, _AMPLE_LEAD = 0.5, 0.3
# Few examples cover little of a class, so its scores fall short by about this power of their count.
_SHORTFALL_POWER, _AMPLE_EXAMPLES = 0.3, 64
_POOLED_IMAGES, _RANKED_IMAGES, _FITTED_IMAGES = 8, 64, 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class GistClassifier:
    """What was fitted to some labelled gists.

    Attributes:
        mean: of the examples' centres.
        scales: standardise a centre.
        share: the centre's part in the similarity of two images.
        slem: it has a leverage for each image of the gallery, and 0 for one that is no example.
        sizes: how many examples each class has.
        words: None if it does not read meanings.
        looseness: raises the scores of a class whose examples are less alike than is usual.
    """

    mean: Float[Tensor, " width"]
    scales: Float[Tensor, " width"]
    share: Float[Tensor, ""]
    slem: ClassSlem
    sizes: Int[Tensor, " classes"]
    words: WordCue | None = None
    looseness: Float[Tensor, " classes"] | None = None


class _Cues(NamedTuple):
    mean: Tensor
    scales: Tensor
    share: Tensor
    words: WordCue | None


def make_gists(recipe: Recipe, regions: Regions, descriptors: Rows) -> Float[Tensor, "images gist"]:
    """In float16, as an index stores them."""
    own = jax.tree.map(lambda leaf: leaf if regions.turns.ndim > 1 else None, regions)

    def pool(shared: Regions, block: tuple[Tensor, Regions]) -> Array:
        where = block[1] if regions.turns.ndim > 1 else shared
        return pool_gists(block[0], where, taps=len(recipe.taps))

    return map_rows(pool, regions, (descriptors, own), _POOLED_IMAGES).astype(np.float16)


def checked_meanings(meanings: Tensor | None, count: int) -> Float[Tensor, "images dim"]:
    """In float16, as an index stores them."""
    if (
        meanings is None
        or np.ndim(meanings) not in (1, 2)
        or len(jnp.atleast_2d(meanings)) != count
    ):
        raise InputError(
            f"give meanings= a vector from WordEncoder.pictures for all {count} images"
        )
    require_finite(meanings, "the meanings")
    return on_host(meanings).reshape(count, -1).astype(np.float16)


def fit_gist_classifier(
    recipe: Recipe,
    gists: Rows,
    labels: Int[np.ndarray, " images"],
    meanings: Rows | None = None,
    names: Float[Tensor, "classes dim"] | None = None,
) -> GistClassifier:
    """Images with the label -1 are passed over."""
    chosen = spread_over_classes(labels, MAX_EXAMPLES)
    examples = on_host(gists)[np.sort(chosen)][chosen.argsort().argsort()]
    # A file that is there twice is one example, or it would vouch for itself when left out.
    keys = list(zip(map(np.ndarray.tobytes, examples), labels[chosen], strict=True))
    distinct = sorted({key: n for n, key in reversed(list(enumerate(keys)))}.values())
    chosen, examples = chosen[distinct], examples[distinct]
    own, sizes = labels[chosen], np.bincount(labels[chosen], minlength=labels.max() + 1)
    meant = None if meanings is None else on_host(meanings)[chosen].astype(np.float32)
    cues, regularization = _fit_cues(recipe, examples, meant, own, names)
    vectors, priors = map_rows(_read, cues, (examples, meant), _RANKED_IMAGES)
    block = min(_FITTED_IMAGES, next_power_of_two(len(chosen)))

    def in_blocks(rows: np.ndarray, fill: int = 0) -> np.ndarray:
        return pad_rows(rows, round_up(len(rows), block), fill).reshape(-1, block, *rows.shape[1:])

    fitted = fit_class_slem(
        _KERNEL,
        in_blocks(vectors),
        in_blocks(own, -1),
        regularization,
        None if priors is None else in_blocks(priors),
        classes=len(sizes),
        # Padding as a landmark changes no exact solution, and one more label compiles nothing.
        landmarks=min(MAX_LANDMARKS, round_up(len(chosen), block)),
    )
    leverages = np.zeros(len(labels), np.float32)
    leverages[chosen] = np.asarray(fitted.leverages)[: len(chosen)]
    slem = dataclasses.replace(jax.device_get(fitted), kernel=_KERNEL, leverages=leverages)
    return GistClassifier(*cues[:3], slem, sizes, cues.words, _looseness(vectors, own, sizes))


def rank_by_gists(
    classifier: GistClassifier,
    gists: Float[Tensor, "queries gist"],
    meanings: Float[Tensor, "queries dim"] | None,
    labels: Int[Tensor, " images"],
    leave_out: Int[Tensor, " queries"],
    top_k: int,
) -> Ranking:
    """A query with an image to `leave_out` is that image, and loses what its label gave it."""
    meanings = meanings if classifier.words else None
    width = gists.shape[1] + (0 if meanings is None else meanings.shape[1])
    if width != classifier.slem.landmarks.shape[1]:
        raise InputError("the queries are not as wide as the gallery; describe both in one way")
    rank_block = functools.partial(_rank, top_k=top_k)
    block = (gists, meanings), leave_out
    return map_rows(rank_block, (classifier, labels), block, _RANKED_IMAGES)


def spread_over_classes(labels: Int[np.ndarray, " images"], count: int) -> np.ndarray:
    """Up to `count` labelled images, taken at random from each class in turn."""
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    by_class = labelled[np.argsort(labels[labelled], kind="stable")]
    turns = np.arange(len(by_class)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[np.argsort(turns, kind="stable")][:count]


def _fit_cues(
    recipe: Recipe,
    gists: np.ndarray,
    meanings: np.ndarray | None,
    labels: np.ndarray,
    names: Tensor | None,
) -> tuple[_Cues, float]:
    """And the regularisation that suits them."""
    width = gists.shape[1] - gists.shape[1] // (2 + len(recipe.taps))
    centres, trial = gists[:, -width:].astype(np.float32), trial_examples(labels)
    variances = centres.var(axis=0)
    standard = centres.mean(axis=0), (variances + 1e-3 * variances.mean() + 1e-12) ** -0.5
    whole, centre = map_rows(
        lambda own, x: gist_cues(*own, x), standard, gists[trial], _RANKED_IMAGES
    )
    words, meaning, priors = None, None, np.zeros((len(trial), labels.max() + 1), np.float32)
    if meanings is not None:
        words = _word_cue(meanings, labels, names)
        meaning = map_rows(meaning_cue, words, meanings[trial], _RANKED_IMAGES)
        priors = map_rows(name_priors, words, meanings[trial], _RANKED_IMAGES)
    choice = choose(whole, centre, meaning, priors, labels[trial], _GAMMA)
    words = words and dataclasses.replace(words, share=np.array(choice.word_share, "f4"))
    return _Cues(*standard, np.array(choice.centre_share, "f4"), words), choice.regularization


def _word_cue(meanings: np.ndarray, labels: np.ndarray, names: Tensor | None) -> WordCue:
    """Names are trusted as far as they tell the examples apart, which `class_07` does not."""
    classes, one = labels.max() + 1, np.ones((), "f4")
    named = np.asarray(np.zeros((classes, meanings.shape[1])) if names is None else names, "f4")
    words = WordCue(meanings.mean(axis=0), one, named, one)
    priors = map_rows(name_priors, words, meanings, _RANKED_IMAGES)
    lead = priors[np.arange(len(labels)), labels].mean() / (1 - 1 / max(classes, 2))
    return dataclasses.replace(words, trust=_MOST_TRUST * one * np.clip(lead / _AMPLE_LEAD, 0, 1))


def _looseness(vectors: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """As the nearest class mean gains by scaling each mean to unit length."""
    sums = np.zeros((len(sizes), vectors.shape[1]), np.float32)
    np.add.at(sums, labels, vectors)
    squares, pairs = np.square(sums).sum(axis=1), sizes * (sizes - 1)
    usual = sizes + pairs * (squares - sizes).sum() / max(pairs.sum(), 1)
    return np.sqrt(usual.clip(1) / squares.clip(1)).astype(np.float32)


@jax.jit
def _read(cues: _Cues, images: tuple[Array, Array | None]) -> tuple[Array, Array | None]:
    """Each image's vector, and any prior."""
    gists, meanings = images
    whole, centre = gist_cues(cues.mean, cues.scales, gists)
    vectors = mixed(whole, centre, cues.share)
    if cues.words is None or meanings is None:
        return vectors, None
    vectors = mixed(vectors, meaning_cue(cues.words, meanings), cues.words.share)
    return vectors, name_priors(cues.words, meanings)


@functools.partial(jax.jit, static_argnames="top_k")
def _rank(gallery: tuple[GistClassifier, Array], block: tuple[Any, Array], top_k: int) -> Ranking:
    (model, labels), (images, leave_out) = gallery, block
    vectors, priors = _read(_Cues(model.mean, model.scales, model.share, model.words), images)
    scores = class_slem_scores(model.slem, vectors) + (0 if priors is None else priors)
    leverages = jnp.where(leave_out >= 0, model.slem.leverages[leave_out], 0)
    own = jnp.where(leverages > 0, labels[leave_out], -1)
    scores = left_out_scores(scores, own, leverages)
    sizes = model.sizes - jax.nn.one_hot(own, len(model.sizes))
    usual = jnp.nanmedian(jnp.where(model.sizes > 0, model.sizes, jnp.nan)).clip(1, _AMPLE_EXAMPLES)
    gains = (usual / sizes.clip(1, _AMPLE_EXAMPLES)) ** _SHORTFALL_POWER
    gains *= 1 if model.looseness is None else model.looseness
    return rank(jnp.where(sizes > 0, 1 - gains * scores, jnp.inf), top_k=top_k)
