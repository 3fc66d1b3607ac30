"""Searches and classifies a collection by words, with no labelled example."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Bool

from one_jax.collection.asking.classes import named_classes
from one_jax.collection.asking.pictures import match
from one_jax.collection.asking.queries import Pictures, in_batches, stored_queries
from one_jax.collection.asking.requests import ClassifyRequest, SearchRequest
from one_jax.collection.columns import announce_download
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import index_command
from one_jax.model.ask_words import classify_by_names, search_words
from one_jax.model.timeline import Timeline
from one_jax.model.words import WordEncoder
from one_jax.report.results import Classification, Query, SearchResult
from one_jax.store.selection import Selection

log = logging.getLogger(__name__)

# Words say nothing about where.
_WHOLE = np.array([[0, 0, 1, 1]] * 2)


def word_results(
    snapshot: Snapshot, encoder: WordEncoder, request: SearchRequest, pictures: Pictures | None
) -> Iterator[SearchResult]:
    """One result for the words, or one for each example picture with them."""
    rows, top_k = np.flatnonzero(_findable(snapshot, request.selection)), request.top_k
    model, text = dataclasses.replace(snapshot.model, meanings=snapshot.meanings[0]), request.text
    vectors, title = encoder.texts([*text, *request.avoid]), ", ".join(text)
    wanted, avoided = vectors[: len(text)], vectors[len(text) :] if request.avoid else None
    for query, image, itself in pictures or [(Query(title, None, (0, 0)), None, -1)]:
        cues = wanted if image is None else np.vstack([wanted, encoder.pictures([image])])
        matches = []
        if len(others := rows[~snapshot.rows.of_file(itself)[rows]]):
            rank = functools.partial(search_words, model, cues, avoided=avoided, candidates=others)
            found = _best(rank, snapshot.timeline, top_k)
            matches = [match(snapshot, query, *own, *_WHOLE) for own in found]
        yield SearchResult(query, matches, checked=False, text=title)


def name_results(
    snapshot: Snapshot, encoder: WordEncoder, request: ClassifyRequest, pictures: Pictures | None
) -> Iterator[Classification]:
    def classified(queries: list[Query], meanings: np.ndarray) -> Iterator[Classification]:
        found = classify_by_names(encoder.names(request.classes), meanings, top_k=request.top_k)
        found = found._replace(unknown=np.asarray(found.unknown) & (request.rate > 0))
        return named_classes(found, queries, request.classes, None)

    if pictures is not None:
        announce_download(snapshot.state.text_weights)
        for queries, images, _ in in_batches(pictures):
            yield from classified(queries, encoder.pictures(images))
        return
    findable = _findable(snapshot, request.selection)
    stored = stored_queries(snapshot, request.selection, request.unlabelled)
    if rows := [row for row in stored if findable[row]]:
        yield from classified([stored[row] for row in rows], snapshot.meanings[0][rows])


def _best(
    rank: Callable[..., Any], timeline: Timeline | None, top_k: int
) -> list[tuple[int, float]]:
    def ranked(depth: int) -> dict[int, float]:
        return dict(zip(*(np.asarray(own).tolist() for own in rank(top_k=depth)), strict=True))

    if not timeline:
        return list(ranked(top_k).items())
    found = list((deep := timeline.deep_enough(ranked, top_k)).items())
    return [found[n] for n in timeline.stretches(list(deep), list(deep.values()))[:top_k]]


def _findable(snapshot: Snapshot, selection: Selection) -> Bool[np.ndarray, " rows"]:
    present, mask = snapshot.meanings[1], snapshot.mask(selection)
    if lacking := np.count_nonzero(mask & ~present):
        remedy = index_command(snapshot.catalog.folder)
        log.warning("words cannot find %d photos yet; to add them, run %s", lacking, remedy)
    return mask & present
