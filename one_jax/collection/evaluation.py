"""Tests a labelled collection on itself."""

from collections import Counter

import numpy as np

from one_jax.collection.teaching import Teacher
from one_jax.errors import InputError
from one_jax.report.results import ClassScore, Evaluation, Suspect

_SUSPECTS = 24


def evaluate(teacher: Teacher, sample: int) -> Evaluation:
    images, names = teacher.testable(sample), teacher.names
    if not len(images) or len(names) < 2:
        raise InputError(
            "evaluating takes two classes, and two photos in one of them; label more photos"
        )
    ids, distances = map(np.asarray, teacher.rank_by_the_others(images, "evaluating"))
    labels, predicted = teacher.labels[images], ids[:, 0]
    sizes, tested, right = (
        np.bincount(some, minlength=len(names)).tolist()
        for some in (teacher.labels[teacher.labels >= 0], labels, labels[predicted == labels])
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
            teacher.snapshot.printed(teacher.snapshot.entry(images[row]).path),
            names[labels[row]],
            names[predicted[row]],
            float(margins[row]),
        )
        for row in wrong[np.argsort(-margins[wrong], kind="stable")][:_SUSPECTS]
    ]
    classes = dict(zip(names, map(ClassScore, sizes, tested, right), strict=True))
    return Evaluation(classes, dict(sorted(confusion.items())), suspects)
