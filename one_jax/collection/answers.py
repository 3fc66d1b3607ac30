"""Searches for a batch of queries, and words the ranking in paths and pixels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from one_jax.collection.queries import Batch
from one_jax.collection.snapshot import Snapshot
from one_jax.io.images import Box
from one_jax.model.ask import closest_regions, search_model
from one_jax.model.model import Model
from one_jax.report.results import Match, Query, SearchResult


def search_results(
    snapshot: Snapshot, model: Model, batch: Batch, *, top_k: int, exhaustive: bool
) -> Iterator[SearchResult]:
    if batch.leave_out[0] >= 0 and snapshot.live.sum() == 1:
        yield from (SearchResult(query, []) for query in batch.queries)
        return
    ranking = search_model(
        model, batch.descriptors, top_k=top_k, leave_out=batch.leave_out, exhaustive=exhaustive
    )
    for query, descriptors, ids, distances in zip(*batch[:2], *ranking, strict=True):
        found = np.isfinite(distances)
        yield SearchResult(
            query, matches(snapshot, query, descriptors, ids[found], distances[found])
        )


def matches(
    snapshot: Snapshot, query: Query, descriptors: np.ndarray, ids: Any, distances: Any
) -> list[Match]:
    """Each image, with the pair of its regions and the query's that are the most alike."""
    if not len(ids):
        return []
    boxes, query_boxes = closest_regions(snapshot.model, descriptors, np.asarray(ids))
    found = []
    for rank, entry in enumerate(map(snapshot.entry, ids)):
        box = _pixels(boxes[rank], (0, 0, *entry.size))
        query_box = _pixels(query_boxes[rank], query.box or (0, 0, *query.size))
        path = snapshot.printed(entry.path)
        found.append(Match(path, float(distances[rank]), entry.label, box, query_box))
    return found


def _pixels(fractions: Any, frame: Box) -> tuple[int, int, int, int]:
    origin, size = np.tile(frame[:2], 2), np.tile(np.subtract(frame[2:], frame[:2]), 2)
    x0, y0, x1, y1 = np.rint(origin + fractions * size).astype(int).tolist()
    return x0, y0, x1, y1
