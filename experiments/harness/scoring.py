"""Scores rankings by a retrieval set's own rule."""

from collections.abc import Sequence

import numpy as np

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


def hard_scores(ranked: Tensor, queries: Sequence[Query]) -> np.ndarray:
    """Average precision with the easy answers ignored, of the queries that have hard ones."""
    hard = {
        number: Query(q.image, q.hard, np.r_[q.ignored, np.setdiff1d(q.positives, q.hard)])
        for number, q in enumerate(queries)
        if q.hard is not None and len(q.hard)
    }
    if not hard:
        return np.zeros(0)
    return query_scores("map", np.asarray(ranked)[list(hard)], list(hard.values()))


def first_is_right(ranked: Tensor, queries: Sequence[Query]) -> np.ndarray:
    """Whether the best image, other than the query's own and the ignored, is a right answer."""
    pairs = zip(np.asarray(ranked), queries, strict=True)
    firsts = ((ids[~np.isin(ids, [q.image, *q.ignored])][:1], q) for ids, q in pairs)
    return np.array([np.isin(first, query.positives).any() for first, query in firsts], float)
