"""Fits `confidence` and `unknown` to a model's examples and to its unlabelled images."""

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows
from one_jax.core.calibration import RATES, Calibration, fit_temperature
from one_jax.engine.blocks import pad_rows
from one_jax.model.ask import judge_stored
from one_jax.model.class_ranking import Judgement
from one_jax.model.model import Model

# A threshold is a high quantile, which fewer examples than this say little about.
MIN_CALIBRATED, MAX_CALIBRATED = 20, 1000
# The parts of the rate that go to the two tests. They fail many of the same photos.
_CLASS_SHARE, _ISOLATION_SHARE = 0.8, 0.4
# Class SLEM's cues were chosen on these same examples, which flatters a few of them.
_CAUTION = 10
# How often an example is less strange than an unlabelled member: by chance, and in a series.
_FAIR_AND_CLUMPED = 0.52, 0.6
_USUAL_RATE = 0.05
# The limit moves by at most this many times the gap between the two medians.
_MOST_BIASES = 2
# A quantile of the examples' distances to other classes, and a margin on a cosine.
_FAR, _FAR_MARGIN = 0.4, 0.1


def testable_images(labels: np.ndarray, count: int) -> np.ndarray:
    """A sample of the labelled images whose class has another."""
    labelled = np.flatnonzero(labels >= 0)
    _, classes, sizes = np.unique(labels[labelled], return_inverse=True, return_counts=True)
    return np.sort(np.random.default_rng(0).permutation(labelled[sizes[classes] > 1])[:count])


def left_out_examples(model: Model) -> Int[np.ndarray, " images"]:
    """Those to test. A second file of one picture is no example, and the first would answer it."""
    examples = model.classifier.slem.leverages > 0 if model.classifier else True
    return testable_images(np.where(examples, model.index.labels, -1), MAX_CALIBRATED)


def fit_calibration(model: Model, descriptors: Rows | None, progress: bool) -> Calibration | None:
    labels, images = np.asarray(model.index.labels), left_out_examples(model)
    if len(images) < MIN_CALIBRATED or len(np.unique(labels[labels >= 0])) < 2:
        return None
    judged = judge_stored(model, images, descriptors, action="calibrating" * progress)
    ids, distances = judged.ranking
    parts = distances, ids[:, 0] == labels[images], np.ones(len(images), bool)
    temperature = fit_temperature(*(pad_rows(part, MAX_CALIBRATED) for part in parts))
    evidence = model.classifier and model.classifier.evidence
    if evidence and len(others := evidence.images[labels[evidence.images] < 0]):
        limits = thresholds(judged, judge_stored(model, np.asarray(others)).strangeness)
    else:
        own = judged.strangeness[:, :1]
        limits = _upper(own, _CLASS_SHARE * np.array(RATES))
        limits += _CAUTION * own.std() / len(own) if model.classifier else 0
        # No other test is failed.
        limits = np.pad(limits, ((0, 0), (0, judged.strangeness.shape[1] - 1)), constant_values=1)
    return Calibration(temperature, limits.astype(np.float32))


def thresholds(
    examples: Judgement, unlabelled: Float[np.ndarray, "images 3"]
) -> Float[np.ndarray, "rates 3"]:
    """For each of `RATES`: how strange a photo may be to every class, how far, and how isolated.

    Examples that were taken in a series vouch for each other when one is left out, and so seem
    less strange than their class's other members. That shows against the unlabelled photos. The
    limit then comes from the other side: from how strange each example is to the other classes.
    """
    (own, distance, isolation), rates = examples.strangeness.T, np.array(RATES)
    rivals, far_from_rivals, _ = examples.as_stranger.T
    others, likely = unlabelled[:, 0], np.quantile(rivals, 0.4)
    members, tested = np.sort(others[others < likely]), own[own < likely]
    lead = bias = 0.0
    if len(members) and len(tested):
        lead = 1 - float(np.searchsorted(members, tested).mean()) / len(members)
        bias = float(np.median(members) - np.median(tested))
    # Those that are as strange as the usual stranger, and then a few more.
    beyond = others > np.quantile(rivals, 1 - np.minimum(0.5, 0.5 * rates / _USUAL_RATE))[:, None]
    more = np.maximum(0.3 * rates, rates - 0.7 * _USUAL_RATE)
    safe = np.quantile(others, (1 - beyond.mean(axis=1) - more).clip(0))
    limits = _upper(own, _CLASS_SHARE * rates)
    limits += np.interp(lead, _FAIR_AND_CLUMPED, (0, 1)) * np.minimum(
        safe - limits, _MOST_BIASES * bias
    ).clip(0)
    passed = [np.r_[isolation, unlabelled[others <= limit, 2]] for limit in limits]
    lonely = [_upper(own, _ISOLATION_SHARE * rate) for own, rate in zip(passed, rates, strict=True)]
    # Scattered strangers lie on the walks between classes, but hardly any member is this far.
    usual = np.maximum(np.quantile(far_from_rivals, _FAR), distance.max() + _FAR_MARGIN)
    return np.c_[limits, usual + _FAR_MARGIN * (1 - rates / _USUAL_RATE).clip(0), lonely]


def _upper(values: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of n values, the k-th is above a new one k times in n + 1."""
    return np.quantile(values, 1 - shares, axis=0, method="weibull")
