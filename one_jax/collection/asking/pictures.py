"""Searches a collection with pictures, and gives the results in paths and pixels."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from one_jax.arrays import Tensor
from one_jax.backbones.backbone import Backbone
from one_jax.collection.asking.clips import clip_result
from one_jax.collection.asking.queries import Pictures, each_page
from one_jax.collection.asking.requests import SearchRequest
from one_jax.collection.snapshot import Snapshot
from one_jax.io.images import Box, UnreadableImageError, kind_of
from one_jax.io.kinds import PDF, TIFF, VIDEO
from one_jax.io.pictures import PictureFile, opened_video
from one_jax.model.ask import closest_regions
from one_jax.model.describe import describe
from one_jax.model.moments import Footage
from one_jax.model.pictures import QUERY_SIDE, PictureSearch
from one_jax.model.rerank import SlemReranker, fit_slem, gallery_negatives
from one_jax.pixels.details import is_featureless
from one_jax.report.results import Corners, Match, Outline, Query, Scope, SearchResult
from one_jax.store.values import PREDICTED


def picture_results(
    snapshot: Snapshot,
    backbone: Backbone,
    prepared: Callable[..., Any],
    request: SearchRequest,
    pictures: Pictures,
    progress: bool,
) -> Iterator[SearchResult]:
    model, timeline = snapshot.model, snapshot.timeline
    if request.rerank:
        stage = SlemReranker(fit_slem(request.rerank, gallery_negatives(model.index)))
        model = dataclasses.replace(model, rerankers=(stage,))
    stages: Any = {"details": snapshot.details} if request.verify else {"verification": None}
    searcher = PictureSearch(
        dataclasses.replace(model, **stages),
        functools.partial(describe, backbone),
        lambda row, part: prepared(snapshot.picture(row), part),
        request.top_k,
        exhaustive=request.exhaustive,
        footage=Footage(timeline, lambda row: opened_video(snapshot.picture(row)))
        if timeline
        else None,
    )
    search = functools.partial(_result, snapshot, request, searcher)
    for query, picture, itself in pictures:
        kind = None if isinstance(query.image, PictureFile) else kind_of(query.image)
        if kind is VIDEO and request.verify:
            frame_search = functools.partial(search, query, itself)
            yield clip_result(snapshot, query, request.top_k, frame_search, progress)
        elif kind is PDF or (kind is TIFF and snapshot.state.documents):
            yield from (search(own, itself, page) for own, page in each_page(query, QUERY_SIDE))
        else:
            yield search(query, itself, picture)


def _result(
    snapshot: Snapshot,
    request: SearchRequest,
    searcher: PictureSearch,
    query: Query,
    itself: int,
    picture: Image.Image,
) -> SearchResult:
    scope = Scope(filtered=bool(request.selection), indexed=itself >= 0)
    if not (mask := snapshot.mask(request.selection) & ~snapshot.rows.of_file(itself)).any():
        return SearchResult(query, [], request.verify, scope=scope)
    is_whole = not (
        query.box or isinstance(query.image, PictureFile) or kind_of(query.image) is VIDEO
    )
    twins = snapshot.twins(query.image) if is_whole else []
    if request.selection or (itself >= 0 and snapshot.rows.entry(itself).length):
        searcher = dataclasses.replace(searcher, candidates=mask)
    finding, descriptors, missed, unreadable, times = searcher.find(picture, itself, twins=twins)
    rows, distances = finding.ids, finding.distances
    found = nearest_matches(snapshot, query, descriptors, rows, distances)
    for rank in np.flatnonzero(finding.verified):
        parts = finding.outlines[rank], finding.query_outlines[rank]
        own = match(snapshot, query, rows[rank], distances[rank], *parts)
        found[rank] = dataclasses.replace(own, time=times.get(rows[rank]))
    if request.verify:
        coarse = int(np.count_nonzero(mask & ~snapshot.details.present))
        unchecked = dict(_unchecked(snapshot, missed, unreadable))
        if not finding.found and is_featureless(picture):
            unchecked = {query.name: "has too little detail to be recognised"}
        scope = dataclasses.replace(scope, coarse=coarse, unchecked=unchecked)
    kept = [own for own in found if own.verified or not request.found_only]
    return SearchResult(
        query, kept, request.verify and (finding.found or not scope.unchecked), scope=scope
    )


def _unchecked(
    snapshot: Snapshot, missed: list[int], unreadable: set[int]
) -> Iterator[tuple[str, str]]:
    """The files that were not compared as they were indexed, and what is wrong with each."""
    for row, entry in zip(missed, map(snapshot.rows.entry, missed), strict=True):
        path, changed = snapshot.roots.printed(entry.path), None
        with suppress(UnreadableImageError):
            changed = snapshot.has_changed(entry)
        if changed:
            yield path, "has changed since it was indexed"
        elif changed is None or row in unreadable:
            snapshot.look_for_drives()
            absence = "is offline" if snapshot.roots.is_offline(entry.path) else "is missing"
            yield path, absence if snapshot.is_offline(entry) else "cannot be read"


def nearest_matches(
    snapshot: Snapshot, query: Query, descriptors: Tensor, rows: Any, distances: Any
) -> list[Match]:
    """Each picture, with the pair of its regions and the query's that are the most alike."""
    boxes = closest_regions(snapshot.model, descriptors, np.asarray(rows)) if len(rows) else ()
    return [match(snapshot, query, *own) for own in zip(rows, distances, *boxes, strict=True)]


def match(
    snapshot: Snapshot, query: Query, row: int, distance: float, part: Any, query_part: Any
) -> Match:
    """The parts are fractions: boxes, or the four corners of what was verified."""
    entry, verified = snapshot.rows.entry(row), np.ndim(part) == 2
    outline = _pixels(part, (0, 0, *entry.size))
    own = _pixels(query_part, query.box or (0, 0, *query.size))
    path, boxes = snapshot.roots.printed(entry.path), (_bounds(outline), _bounds(own))
    found = Match(path, float(distance), entry.label, *boxes, snapshot.is_offline(entry), entry.id)
    shown: Any = {"outline": outline, "query_outline": own} if verified else {}
    shown |= entry.place._asdict()
    return dataclasses.replace(
        found, size=entry.size, predicted=entry.origin == PREDICTED, verified=verified, **shown
    )


def _pixels(fractions: np.ndarray, frame: Box) -> Outline:
    points = frame[:2] + fractions.reshape(-1, 2) * np.subtract(frame[2:], frame[:2])
    return tuple((x, y) for x, y in np.rint(points).astype(int).tolist())


def _bounds(points: Outline) -> Corners:
    xs, ys = zip(*points, strict=True)
    return min(xs), min(ys), max(xs), max(ys)
