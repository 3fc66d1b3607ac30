"""95% intervals. Queries of one group, such as four views of an object, are not independent."""

from collections.abc import Sequence

import numpy as np
import scipy.stats

from experiments.harness.datasets import Query
from one_jax.arrays import Tensor

_RESAMPLES = 2000


def query_groups(queries: Sequence[Query]) -> np.ndarray:
    """A number for each query, which those that seek the same images share."""
    numbers: dict[frozenset[int], int] = {}
    sought = (frozenset([query.image, *query.positives]) for query in queries)
    return np.array([numbers.setdefault(images, len(numbers)) for images in sought])


def margin(values: Sequence[float] | Tensor, groups: np.ndarray | None = None) -> float:
    """Half the width of the Student interval around the mean, with cluster-robust variance.

    >>> round(margin([0, 0, 1, 1]), 2), round(margin([0, 0, 1, 1], np.array([0, 0, 1, 1])), 2)
    (0.92, 6.35)
    """
    totals, counts = _by_group(np.asarray(values), groups)
    if len(counts) < 2:
        return 0.0
    deviations = (totals - counts * np.mean(values)) / counts.mean()
    return float(scipy.stats.t.ppf(0.975, len(counts) - 1) * scipy.stats.sem(deviations))


def paired_bootstrap(
    first: np.ndarray, second: np.ndarray, groups: np.ndarray | None, seed: int
) -> dict[str, float]:
    """How much the first scores exceed the second, with the same groups resampled for both."""
    totals, counts = _by_group(first - second, groups)
    rng = np.random.default_rng(seed)
    draws = (rng.integers(len(counts), size=len(counts)) for _ in range(_RESAMPLES))
    low, high = np.percentile([totals[d].sum() / counts[d].sum() for d in draws], [2.5, 97.5])
    return {"difference": float(np.mean(first - second)), "low": float(low), "high": float(high)}


def unpaired_bootstrap(first: np.ndarray, second: np.ndarray, seed: int) -> dict[str, float]:
    """The same for scores of different queries, which are resampled apart."""
    rng = np.random.default_rng(seed)
    leads = [
        rng.choice(first, len(first)).mean() - rng.choice(second, len(second)).mean()
        for _ in range(_RESAMPLES)
    ]
    low, high = np.percentile(leads, [2.5, 97.5]).tolist()
    return {"difference": float(first.mean() - second.mean()), "low": low, "high": high}


def _by_group(values: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    owners = np.arange(len(values)) if groups is None else np.unique(groups, return_inverse=True)[1]
    return np.bincount(owners, values), np.bincount(owners)
