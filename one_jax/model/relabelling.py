"""Carries a fit over to labels that differ in a few images, without fitting again."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.class_slem import revise_class_slem
from one_jax.engine.blocks import next_power_of_two, on_host, pad_rows
from one_jax.engine.index import with_labels
from one_jax.model.calibration import fit_calibration
from one_jax.model.class_fitting import (
    MAX_CLASSES,
    MAX_EXAMPLES,
    distinct_examples,
    solve,
    walks_to,
)
from one_jax.model.classifier import GistClassifier, read_stored
from one_jax.model.model import Model

# Beyond this share of the examples, the cues and the weights are out of date.
_CHANGED_SHARE = 0.25
_FEWEST_CHANGES, _MOST_CHANGES = 32, 1024


def update_labels(
    fitted: Model,
    labels: Int[np.ndarray, " images"],
    *,
    descriptors: Rows | None = None,
    names: Float[Tensor, "classes dim"] | None = None,
) -> Model | None:
    """From a result of `fit_labels`, whose cues it keeps. None if too much has changed for that."""
    before, classifier = np.asarray(fitted.index.labels), fitted.classifier
    model = dataclasses.replace(fitted, index=with_labels(fitted.index, labels))
    heirs = _heirs(before, labels)
    changed = np.where(before >= 0, heirs[before], -1) != labels
    changed |= (before >= 0) & (labels < 0)
    if changed.sum() > _CHANGED_SHARE * np.count_nonzero(before >= 0):
        return None
    if classifier is None:
        # ONE has nothing to fit, and a few labels hardly move its calibration.
        return model if fitted.calibration and fitted.gists is None else None
    if classifier.regularization is None or model.index.classes > MAX_CLASSES:
        return None
    if classifier.slem.factor is None:
        model = dataclasses.replace(model, classifier=_solved(model, classifier, labels, names))
        return dataclasses.replace(model, calibration=fit_calibration(model, descriptors, False))
    # Every example's prior depends on all the names.
    if classifier.words and not (
        np.array_equal(classifier.words.names, np.asarray(names))
        and np.array_equal(heirs, np.arange(len(heirs)))
    ):
        return None
    revised = _revised(model, classifier, before, labels, heirs, changed)
    return dataclasses.replace(model, classifier=revised) if revised and model.calibration else None


def _heirs(before: np.ndarray, labels: np.ndarray) -> Int[np.ndarray, " classes"]:
    """The number that each class has now, or -1. A new name moves the others' numbers."""
    both = (before >= 0) & (labels >= 0)
    codes = before[both].astype(np.int64) * (classes := labels.max() + 1) + labels[both]
    pairs, counts = np.unique(codes, return_counts=True)
    heirs, taken = np.full(before.max() + 1, -1), set()
    for old, new in zip(
        *np.divmod(pairs[np.argsort(-counts, kind="stable")], classes), strict=True
    ):
        if heirs[old] < 0 and new not in taken:
            heirs[old] = new
            taken.add(new)
    return heirs


def _solved(
    model: Model, classifier: GistClassifier, labels: np.ndarray, names: Tensor | None
) -> GistClassifier:
    assert model.gists is not None
    assert classifier.regularization is not None
    cues, (chosen, _) = classifier.cues, distinct_examples(model.gists, labels)
    if cues.words:
        blank = np.zeros((labels.max() + 1, len(cues.words.mean)))
        named = np.asarray(blank if names is None else names, "f4")
        cues = cues._replace(words=dataclasses.replace(cues.words, names=named))
    examples = read_stored(cues, model.gists, model.meanings, chosen)
    return solve(cues, float(classifier.regularization), examples, chosen, labels)


def _examples(
    gists: Rows, labels: np.ndarray, stay: np.ndarray, changed: np.ndarray, earlier: np.ndarray
) -> np.ndarray:
    """A mask. Of identical files in one class only one is an example, and it may have left."""
    touched = np.isin(labels, np.r_[labels[changed], earlier[changed]]) & (labels >= 0)
    # Of too many examples, the others were left out for that reason.
    touched &= stay | changed | (np.count_nonzero(labels >= 0) <= MAX_EXAMPLES)
    rows = np.flatnonzero(touched)
    keys = list(zip(map(np.ndarray.tobytes, on_host(gists)[rows]), labels[rows], strict=True))
    firsts = {keys[number]: rows[number] for number in np.argsort(stay[rows], kind="stable")}
    return stay | np.isin(np.arange(len(labels)), list(firsts.values()))


def _revised(
    model: Model,
    classifier: GistClassifier,
    before: np.ndarray,
    labels: np.ndarray,
    heirs: np.ndarray,
    changed: np.ndarray,
) -> GistClassifier | None:
    slem, evidence = classifier.slem, classifier.evidence
    assert model.gists is not None
    old_weights = np.asarray(slem.weights)
    # It turns a column for each old class into one for each new class.
    moved = (heirs[:, None] == np.arange(labels.max() + 1)).astype(np.float32)
    was_example = np.asarray(slem.leverages) > 0
    is_example = _examples(model.gists, labels, was_example & ~changed, changed, heirs[before])
    changed = changed | (is_example != was_example)
    sizes, old_sizes = (
        np.bincount(labels[is_example], minlength=moved.shape[1]),
        classifier.sizes @ moved,
    )
    # A class that has grown or shrunk much is weighed again, so all its examples change.
    resized = np.abs(sizes - old_sizes) > _CHANGED_SHARE * old_sizes
    total = np.max(old_weights * classifier.sizes)
    weights = np.where(resized, total / sizes.clip(1), old_weights @ moved).astype(np.float32)
    changed = changed | (is_example & resized[labels])
    out, into = np.flatnonzero(changed & was_example), np.flatnonzero(changed & is_example)
    if (count := len(out) + len(into)) > _MOST_CHANGES:
        return None
    members = np.vstack([moved[before[out]], np.eye(len(sizes), dtype=np.float32)[labels[into]]])
    signs = np.repeat(np.array([-1, 1], np.float32), [len(out), len(into)])
    slem = dataclasses.replace(slem, coefficients=slem.coefficients @ moved, weights=weights)
    sums = moved.T @ classifier.sums
    walks = np.asarray(evidence.walks_to_classes) @ moved if evidence else None
    if count:
        read = read_stored(classifier.cues, model.gists, model.meanings, np.r_[out, into])
        targets = members - (0 if read.priors is None else read.priors)
        shares = signs * np.r_[old_weights[before[out]], weights[labels[into]]]
        size = max(_FEWEST_CHANGES, next_power_of_two(count))
        padded = (pad_rows(part, size) for part in (read.vectors, targets, shares))
        revised = jax.device_get(revise_class_slem(slem, *padded))
        leverages = np.where(changed, 0, slem.leverages)
        leverages[into] = revised.leverages[len(out) : count]
        parts = {"coefficients": revised.coefficients, "revision": revised.revision}
        slem = dataclasses.replace(slem, leverages=leverages, **parts)
        sums += (members * signs[:, None]).T @ read.plain
        walks = walks + walks_to(evidence, read, members * signs[:, None]) if evidence else None
    return dataclasses.replace(
        classifier,
        slem=dataclasses.replace(slem, factor=None),
        sizes=sizes,
        looseness=np.where(old_sizes > 0, classifier.looseness @ moved, np.float32(1)),
        sums=sums,
        evidence=evidence and dataclasses.replace(evidence, walks_to_classes=walks),
    )
