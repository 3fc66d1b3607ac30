"""Tests a labelled collection on itself."""

from collections import Counter

import numpy as np

from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError
from one_jax.model.ask import classify_left_out
from one_jax.model.fit import testable_images
from one_jax.model.model import Model
from one_jax.report.results import ClassScore, Evaluation, Suspect

_SUSPECTS = 24


def evaluate(
    snapshot: Snapshot, model: Model, names: list[str], sample: int, progress: bool
) -> Evaluation:
    images, every = testable_images(model, sample), np.asarray(model.index.labels)
    if not len(images) or len(names) < 2:
        raise InputError(
            "evaluating takes two classes, and two photos in one of them; label more photos"
        )
    ids, distances = classify_left_out(model, images, snapshot.descriptors, "evaluating" * progress)
    labels, predicted = every[images], ids[:, 0]
    sizes, tested, right = (
        np.bincount(some, minlength=len(names)).tolist()
        for some in (every[every >= 0], labels, labels[predicted == labels])
    )
    confusion: dict[str, dict[str, int]] = {}
    for (label, taken), count in Counter(zip(labels, predicted, strict=True)).most_common():
        confusion.setdefault(names[label], {})[names[taken]] = count

    # A class that is not in the ranking is at least as far as the last one that is.
    counted = (ids == labels[:, None]).cumsum(axis=1) <= (ids == labels[:, None])
    margins = np.where(counted & np.isfinite(distances), distances, -np.inf).max(axis=1)
    margins -= distances[:, 0]
    wrong = np.flatnonzero(predicted != labels)
    suspects = [
        Suspect(
            snapshot.printed(snapshot.entry(images[row]).path),
            names[labels[row]],
            names[predicted[row]],
            float(margins[row]),
        )
        for row in wrong[np.argsort(-margins[wrong], kind="stable")][:_SUSPECTS]
    ]
    classes = dict(zip(names, map(ClassScore, sizes, tested, right), strict=True))
    return Evaluation(classes, dict(sorted(confusion.items())), suspects)
