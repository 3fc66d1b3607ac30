"""The scores that the benchmarks publish."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor


def mean_class_accuracy(
    right: Bool[Tensor, " queries"], labels: Int[Tensor, " queries"], *, classes: int
) -> Float[Array, ""]:
    sizes = jnp.bincount(labels, length=classes)
    hits = jnp.bincount(labels, right * 1.0, length=classes)
    return (hits / jnp.maximum(sizes, 1)).sum() / (sizes > 0).sum()


@jax.jit
def average_precision(
    relevant: Bool[Tensor, "*queries ranked"],
    ignored: Bool[Tensor, "*queries ranked"] | None = None,
    positives: Int[Tensor, "*queries"] | None = None,
) -> Float[Array, "*queries"]:
    """The area under the precision-recall curve, by the trapezoid rule."""
    kept = jnp.ones(relevant.shape, bool) if ignored is None else ignored == 0
    hits = (relevant != 0) & kept
    rank, found = jnp.cumsum(kept, axis=-1), jnp.cumsum(hits, axis=-1)
    before = jnp.where(rank > 1, (found - 1) / jnp.maximum(rank - 1, 1), 1)
    areas = hits * (before + found / jnp.maximum(rank, 1)) / 2
    total = hits.sum(axis=-1) if positives is None else positives
    return areas.sum(axis=-1) / jnp.maximum(total, 1)
