"""The scores that the benchmarks publish."""

import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from one_jax.arrays import Tensor, namespace


def mean_class_accuracy(
    predicted: Int[Tensor, " queries"], labels: Int[Tensor, " queries"], *, classes: int
) -> Float[Tensor, ""]:
    """Accuracy within each class that has queries, averaged over those classes.

    >>> import numpy as np
    >>> float(mean_class_accuracy(np.array([0, 0, 0, 0]), np.array([0, 0, 0, 1]), classes=2))
    0.5
    """
    sizes = jnp.bincount(labels, length=classes)
    right = jnp.bincount(labels, (predicted == labels) * 1.0, length=classes)
    return (right / jnp.maximum(sizes, 1)).sum() / (sizes > 0).sum()


def average_precision(
    relevant: Bool[Tensor, "*queries ranked"],
    *,
    ignored: Bool[Tensor, "*queries ranked"] | None = None,
    positives: Int[Tensor, "*queries"] | None = None,
) -> Float[Tensor, "*queries"]:
    """Average precision by the trapezoid rule of Holidays and Oxford; not scikit-learn's.

    Args:
        relevant: whether each image, in ranked order, is a right answer.
        ignored: images to delete from the ranking, such as the query or Oxford's junk.
        positives: how many right answers there are, if the ranking does not hold them all.

    >>> import numpy as np
    >>> float(average_precision(np.array([False, True])))
    0.25
    """
    xp = namespace(relevant, ignored, positives)
    kept = xp.ones_like(relevant) if ignored is None else ~ignored
    hits = relevant & kept
    rank, found = xp.cumsum(kept, axis=-1), xp.cumsum(hits, axis=-1)
    before = xp.where(rank > 1, (found - 1) / xp.maximum(rank - 1, 1), 1)
    areas = hits * (before + found / xp.maximum(rank, 1)) / 2
    return areas.sum(axis=-1) / xp.maximum(hits.sum(axis=-1) if positives is None else positives, 1)
