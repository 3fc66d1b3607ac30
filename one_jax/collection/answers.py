"""Words a search's ranking in paths and pixels."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from one_jax.arrays import Tensor
from one_jax.collection.snapshot import Snapshot
from one_jax.io.images import Box
from one_jax.model.ask import closest_regions
from one_jax.report.results import Corners, Match, Outline, Query, SearchResult

if TYPE_CHECKING:
    from one_jax.model.pictures import Finding

# A miss is not believed if one of this many best photos could not be looked at.
_LIKELY = 5


def search_result(
    snapshot: Snapshot, query: Query, descriptors: Tensor, finding: "Finding", checked: bool
) -> SearchResult:
    found = matches(snapshot, query, descriptors, finding.ids, finding.distances)
    for place in np.flatnonzero(finding.verified):
        size = snapshot.entry(finding.ids[place]).size
        outline = _pixels(finding.outlines[place], (0, 0, *size))
        own = _pixels(finding.query_outlines[place], query.box or (0, 0, *query.size))
        found[place] = dataclasses.replace(
            found[place],
            box=_bounds(outline),
            query_box=_bounds(own),
            verified=True,
            outline=outline,
            query_outline=own,
        )
    unseen = not finding.found and any(match.offline for match in found[:_LIKELY])
    return SearchResult(query, found, checked and not unseen)


def matches(
    snapshot: Snapshot, query: Query, descriptors: Tensor, ids: Any, distances: Any
) -> list[Match]:
    """Each image, with the pair of its regions and the query's that are the most alike."""
    if not len(ids):
        return []
    boxes, query_boxes = closest_regions(snapshot.model, descriptors, np.asarray(ids))
    found = []
    for rank, entry in enumerate(map(snapshot.entry, ids)):
        box = _bounds(_pixels(boxes[rank], (0, 0, *entry.size)))
        query_box = _bounds(_pixels(query_boxes[rank], query.box or (0, 0, *query.size)))
        path, place = (
            snapshot.printed(entry.path),
            (snapshot.is_offline(entry), snapshot.id_of(ids[rank])),
        )
        found.append(
            Match(
                path, float(distances[rank]), entry.label, box, query_box, *place, size=entry.size
            )
        )
    return found


def _pixels(fractions: np.ndarray, frame: Box) -> Outline:
    points = frame[:2] + fractions.reshape(-1, 2) * np.subtract(frame[2:], frame[:2])
    return tuple((x, y) for x, y in np.rint(points).astype(int).tolist())


def _bounds(points: Outline) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
