"""The published scores, with their input checked."""

import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.arrays import Tensor
from one_jax.core import metrics as core
from one_jax.engine.blocks import on_host
from one_jax.engine.tracing import is_known
from one_jax.errors import InputError


def mean_class_accuracy(
    predicted: Int[Tensor, " queries"], labels: Int[Tensor, " queries"], *, classes: int
) -> Float[Tensor, ""]:
    """Accuracy within each class that has queries, averaged over those classes.

    >>> float(mean_class_accuracy(np.array([0, 0, 0, 0]), np.array([0, 0, 0, 1]), classes=2))
    0.5
    """
    if np.shape(predicted) != np.shape(labels):
        raise InputError(
            f"predicted has shape {np.shape(predicted)} and labels {np.shape(labels)}; "
            "give one class of each for each query"
        )
    if not is_known((predicted, labels)):
        return core.mean_class_accuracy(predicted == labels, labels, classes=classes)
    # Renumbered, labels of any size fit 32 bits and take no memory.
    present, numbers = np.unique(labels, return_inverse=True)
    if not len(present) or present[0] < 0 or present[-1] >= classes:
        raise InputError(f"labels are empty or out of range; use 0 to {classes - 1}")
    return core.mean_class_accuracy(np.equal(predicted, labels), numbers, classes=len(present))


def average_precision(
    relevant: Bool[Tensor, "*queries ranked"],
    *,
    ignored: Bool[Tensor, "*queries ranked"] | None = None,
    positives: Int[Tensor, "*queries"] | None = None,
) -> Float[Tensor, "*queries"]:
    """Average precision by the trapezoid rule of Holidays and Oxford; not scikit-learn's.

    Args:
        relevant: whether each image, in ranked order, is a right answer. Any number but 0 is.
        ignored: images to delete from the ranking, such as the query or Oxford's junk.
        positives: how many right answers there are, if the ranking does not hold them all.

    >>> float(average_precision(np.array([False, True])))
    0.25
    """
    if not is_known((relevant, ignored, positives)):
        return core.average_precision(relevant, ignored, positives)
    hits = np.asarray(relevant, bool)
    skipped = np.broadcast_to(False if ignored is None else np.asarray(ignored, bool), hits.shape)
    total = None if positives is None else np.asarray(positives)
    if total is not None and (total < (hits & ~skipped).sum(axis=-1)).any():
        raise InputError("positives is below the number of right answers in a ranking; check it")
    return on_host(core.average_precision(hits, skipped, total)).astype(float)[()]
