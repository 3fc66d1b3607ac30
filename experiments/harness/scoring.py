"""Scores rankings by a retrieval set's own rule, and gives intervals."""

from collections.abc import Sequence

import numpy as np
import scipy.stats

from experiments.harness.datasets import Query
from one_jax.arrays import Tensor
from one_jax.engine.metrics import average_precision

_NS_DEPTH = 4
# A right answer below this rank would add less than 1/10,000 to a query's precision for each
# right answer above it, and a million distractors need not be sorted.
_MAP_DEPTH = 10_000
# UKBench's 10,200 queries need only their top 4, and something to re-rank.
_NS_CANDIDATES = 100


def ranking_depth(metric: str) -> int:
    return _NS_CANDIDATES if metric == "ns_score" else _MAP_DEPTH


def query_scores(metric: str, ranked: Tensor, queries: Sequence[Query]) -> np.ndarray:
    """Each query's average precision, or its number of right answers in the top 4."""
    pairs = list(zip(np.asarray(ranked), queries, strict=True))
    relevant = np.array([np.isin(ids, query.positives) for ids, query in pairs])
    if metric == "ns_score":
        return relevant[:, :_NS_DEPTH].sum(axis=1).astype(float)
    ignored = np.array([np.isin(ids, query.ignored) for ids, query in pairs])
    positives = np.array([len(np.setdiff1d(query.positives, query.ignored)) for query in queries])
    return np.asarray(average_precision(relevant, ignored=ignored, positives=positives))


def margin(values: Sequence[float] | Tensor) -> float:
    """Half the width of the 95% Student interval around the mean; 0 for a single value."""
    if len(values) < 2:
        return 0.0
    return float(scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values))
