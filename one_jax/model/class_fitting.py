"""Fits class SLEM to a gallery's labelled gists, with what its unlabelled ones add."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.class_slem import fit_class_slem
from one_jax.core.cues import WordCue, gist_cues, meaning_cue, name_priors
from one_jax.core.kernels import GaussianKernel
from one_jax.core.neighbourhood import AVERAGED, fit_neighbourhood
from one_jax.engine.blocks import map_rows, next_power_of_two, on_host, pad_rows, round_up
from one_jax.model.classifier import (
    READ_IMAGES,
    Cues,
    GistClassifier,
    Reading,
    UnlabelledEvidence,
    read_stored,
)
from one_jax.model.cue_choice import choose, choose_smoothing, trial_examples
from one_jax.settings import Recipe

# Beyond these, examples are sampled evenly from the classes. Time grows by the landmarks' square.
MAX_EXAMPLES, MAX_LANDMARKS = 2**15, 2**12
MAX_CLASSES = MAX_LANDMARKS // 2
# Up to this many examples, solving again is quick. A larger fit keeps what an update needs.
RESOLVED_EXAMPLES = 768

_GAMMA = 0.5
_KERNEL = GaussianKernel(_GAMMA)
# Names get the most trust once they give the examples' own classes this much more than chance.
_MOST_TRUST, _AMPLE_LEAD = 0.5, 0.3
_FITTED_IMAGES = 256
# The graph has up to this many images, of which the unlabelled are chosen among so many.
_NODES, _CANDIDATES = 2048, 2**14


def fit_gist_classifier(
    recipe: Recipe,
    gists: Rows,
    labels: Int[np.ndarray, " images"],
    live: Bool[np.ndarray, " images"],
    meanings: Rows | None = None,
    names: Float[Tensor, "classes dim"] | None = None,
) -> GistClassifier:
    """Images with the label -1 are no examples. Those that are `live` are evidence all the same."""
    chosen, examples = distinct_examples(gists, labels)
    meant = None if meanings is None else on_host(meanings)[chosen].astype(np.float32)
    cues, regularization = _fit_cues(recipe, examples, meant, labels[chosen], names)
    if len(unlabelled := np.flatnonzero(live & (labels < 0))) >= AVERAGED:
        nodes = _nodes(cues, gists, meanings, chosen, labels, unlabelled)
        vectors = read_stored(cues, gists, meanings, nodes).plain
        padded = round_up(len(nodes), _FITTED_IMAGES)
        graph = fit_neighbourhood(pad_rows(vectors, padded), np.arange(padded) < len(nodes))
        evidence = UnlabelledEvidence(jax.device_get(graph), nodes, np.zeros((), "f4"))
        trial = chosen[trial_examples(labels[chosen])]
        tried = read_stored(cues._replace(evidence=evidence), gists, meanings, trial)
        assert tried.neighbours
        parts = tried.plain, tried.neighbours.pull, tried.priors, labels[trial]
        share = np.array(choose_smoothing(*parts, regularization, _GAMMA), "f4")
        cues = cues._replace(evidence=dataclasses.replace(evidence, share=share))
    return solve(cues, regularization, read_stored(cues, gists, meanings, chosen), chosen, labels)


def distinct_examples(
    gists: Rows, labels: Int[np.ndarray, " images"]
) -> tuple[np.ndarray, np.ndarray]:
    """The images to learn from, with the classes in turn, and their gists."""
    chosen = spread_over_classes(labels, MAX_EXAMPLES)
    examples = on_host(gists)[np.sort(chosen)][chosen.argsort().argsort()]
    # A file that is there twice is one example, or it would vouch for itself when left out.
    keys = list(zip(map(np.ndarray.tobytes, examples), labels[chosen], strict=True))
    distinct = sorted({key: n for n, key in reversed(list(enumerate(keys)))}.values())
    return chosen[distinct], examples[distinct]


def solve(
    cues: Cues,
    regularization: float,
    examples: Reading,
    chosen: Int[np.ndarray, " examples"],
    labels: Int[np.ndarray, " images"],
) -> GistClassifier:
    own, sizes = labels[chosen], np.bincount(labels[chosen], minlength=labels.max() + 1)
    block = min(_FITTED_IMAGES, next_power_of_two(len(chosen)))

    def in_blocks(rows: Tensor, fill: int = 0) -> np.ndarray:
        return pad_rows(rows, round_up(len(rows), block), fill).reshape(-1, block, *rows.shape[1:])

    fitted = fit_class_slem(
        _KERNEL,
        in_blocks(examples.vectors),
        in_blocks(own, -1),
        regularization,
        None if examples.priors is None else in_blocks(examples.priors),
        classes=len(sizes),
        # Padding as a landmark changes no exact solution, and one more label compiles nothing.
        landmarks=min(MAX_LANDMARKS, round_up(len(chosen), block)),
    )
    leverages = np.zeros(len(labels), np.float32)
    leverages[chosen] = np.asarray(fitted.leverages)[: len(chosen)]
    fitted = fitted if len(chosen) > RESOLVED_EXAMPLES else dataclasses.replace(fitted, factor=None)
    slem = dataclasses.replace(jax.device_get(fitted), kernel=_KERNEL, leverages=leverages)
    members = np.eye(len(sizes), dtype=np.float32)[own]
    evidence = cues.evidence and dataclasses.replace(
        cues.evidence, walks_to_classes=walks_to(cues.evidence, examples, members)
    )
    looseness = _looseness(members.T @ examples.vectors, sizes)
    parts = looseness, members.T @ examples.plain, evidence, np.array(regularization, "f4")
    return GistClassifier(cues.mean, cues.scales, cues.share, slem, sizes, cues.words, *parts)


def walks_to(
    evidence: UnlabelledEvidence, examples: Reading, members: Float[np.ndarray, "examples classes"]
) -> Float[np.ndarray, "nodes classes"]:
    assert examples.neighbours
    starts = np.zeros((len(evidence.graph.walks), members.shape[1]), np.float32)
    rows, classes = np.nonzero(members)
    weights = examples.neighbours.weights[rows] * members[rows, classes][:, None]
    np.add.at(starts, (examples.neighbours.nodes[rows], classes[:, None]), weights)
    return np.asarray(evidence.graph.walks) @ starts


def spread_over_classes(labels: Int[np.ndarray, " images"], count: int) -> np.ndarray:
    """Up to `count` labelled images, taken at random from each class in turn."""
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    return labelled[_in_turns(labels[labelled])[:count]]


def _nodes(
    cues: Cues,
    gists: Rows,
    meanings: Rows | None,
    chosen: np.ndarray,
    labels: np.ndarray,
    unlabelled: np.ndarray,
) -> Int[np.ndarray, " nodes"]:
    """Of too many, half are the nearest to each class, which a sample would miss if it is rare."""
    examples = chosen[: max(_NODES // 4, _NODES - len(unlabelled))]
    if len(unlabelled) > (room := _NODES - len(examples)):
        some = np.random.default_rng(0).permutation(unlabelled)[:_CANDIDATES]
        known, others = (read_stored(cues, gists, meanings, own).plain for own in (examples, some))
        similarities = others @ known.T
        order = np.argsort(-similarities.max(axis=1), kind="stable")
        near = order[_in_turns(labels[examples][similarities.argmax(axis=1)][order])[: room // 2]]
        unlabelled = np.r_[some[near], np.delete(some, near)[: room - len(near)]]
    return np.sort(np.r_[examples, unlabelled])


def _in_turns(classes: np.ndarray) -> np.ndarray:
    """An order that takes the next of each class in turn."""
    by_class = np.argsort(classes, kind="stable")
    turns = np.arange(len(classes)) - np.searchsorted(classes[by_class], classes[by_class])
    return by_class[np.argsort(turns, kind="stable")]


def _fit_cues(
    recipe: Recipe,
    gists: np.ndarray,
    meanings: np.ndarray | None,
    labels: np.ndarray,
    names: Tensor | None,
) -> tuple[Cues, float]:
    """And the regularisation that suits them."""
    width = gists.shape[1] - gists.shape[1] // (2 + len(recipe.taps))
    centres, trial = gists[:, -width:].astype(np.float32), trial_examples(labels)
    variances = centres.var(axis=0)
    standard = centres.mean(axis=0), (variances + 1e-3 * variances.mean() + 1e-12) ** -0.5
    whole, centre = map_rows(lambda own, x: gist_cues(*own, x), standard, gists[trial], READ_IMAGES)
    words, meaning, priors = None, None, np.zeros((len(trial), labels.max() + 1), np.float32)
    if meanings is not None:
        words = _word_cue(meanings, labels, names)
        meaning = map_rows(meaning_cue, words, meanings[trial], READ_IMAGES)
        priors = map_rows(name_priors, words, meanings[trial], READ_IMAGES)
    choice = choose(whole, centre, meaning, priors, labels[trial], _GAMMA)
    words = words and dataclasses.replace(words, share=np.array(choice.word_share, "f4"))
    return Cues(*standard, np.array(choice.centre_share, "f4"), words), choice.regularization


def _word_cue(meanings: np.ndarray, labels: np.ndarray, names: Tensor | None) -> WordCue:
    """Names are trusted as far as they tell the examples apart, which `class_07` does not."""
    classes, one = labels.max() + 1, np.ones((), "f4")
    named = np.asarray(np.zeros((classes, meanings.shape[1])) if names is None else names, "f4")
    words = WordCue(meanings.mean(axis=0), one, named, one)
    priors = map_rows(name_priors, words, meanings, READ_IMAGES)
    lead = priors[np.arange(len(labels)), labels].mean() / (1 - 1 / max(classes, 2))
    return dataclasses.replace(words, trust=_MOST_TRUST * one * np.clip(lead / _AMPLE_LEAD, 0, 1))


def _looseness(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """As the nearest class mean gains by scaling each mean to unit length."""
    squares, pairs = np.square(sums).sum(axis=1), sizes * (sizes - 1)
    usual = sizes + pairs * (squares - sizes).sum() / max(pairs.sum(), 1)
    return np.sqrt(usual.clip(1) / squares.clip(1)).astype(np.float32)
