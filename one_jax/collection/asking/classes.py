"""Classifies by a collection's labels, and gives the result in names."""

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from one_jax.collection.asking.pictures import nearest_matches
from one_jax.collection.asking.queries import Described, stored_queries
from one_jax.collection.asking.requests import ClassifyRequest
from one_jax.collection.labels.fits import Labelled
from one_jax.collection.snapshot import Snapshot
from one_jax.model.ask import Prediction, classify_model, classify_stored, search_model
from one_jax.model.calibration import MIN_CALIBRATED
from one_jax.model.model import Model
from one_jax.report.results import Classification, ClassMatch, Match, Query

log = logging.getLogger(__name__)

_EXAMPLES_COMPARED = 256
_IMAGES_PER_STEP = 256


def class_results(
    snapshot: Snapshot, labelled: Labelled, request: ClassifyRequest, batches: Iterable[Described]
) -> Iterator[Classification]:
    """Of the described queries or, if the request has none, of the unlabelled photos."""
    (model, names), descriptors, top_k = labelled, snapshot.descriptors, request.top_k
    if model.calibration is None:
        log.warning(
            "there are too few examples to calibrate confidence and unknown: that takes two "
            "classes, and %d photos in classes of two or more",
            MIN_CALIBRATED,
        )
    for batch in batches:
        options: Any = {"leave_out": batch.leave_out, "meanings": batch.meanings, "top_k": top_k}
        options |= {"exhaustive": request.exhaustive, "unknown_rate": request.rate}
        found = classify_model(model, batch.descriptors, **options)
        example = functools.partial(_example, snapshot, model, batch) if request.examples else None
        yield from named_classes(found, batch.queries, names, example)
    stored = stored_queries(snapshot, request.selection, True) if request.unlabelled else {}
    waiting = iter(stored)
    while len(rows := np.fromiter(itertools.islice(waiting, _IMAGES_PER_STEP), int)):
        queries, example = [stored[row] for row in rows], None
        if request.examples and descriptors is not None:
            batch = Described(queries, descriptors[rows], rows)
            example = functools.partial(_example, snapshot, model, batch)
        found = classify_stored(model, rows, descriptors, top_k=top_k, unknown_rate=request.rate)
        yield from named_classes(found, queries, names, example)


def named_classes(
    prediction: Prediction,
    queries: list[Query],
    names: list[str],
    example: Callable[[int, int], Match] | None,
) -> Iterator[Classification]:
    ids, distances, confidence, unknown = prediction
    for number, query in enumerate(queries):
        classes = [
            ClassMatch(names[n], max(float(distance), 0.0), example(number, n) if example else None)
            for n, distance in zip(ids[number], distances[number], strict=True)
            if np.isfinite(distance)
        ]
        verdicts = (None if part is None else part[number].item() for part in (confidence, unknown))
        yield Classification(query, classes, *verdicts)


def _example(snapshot: Snapshot, model: Model, batch: Described, number: int, label: int) -> Match:
    members = np.flatnonzero(model.index.labels == label)
    members = members[members != batch.leave_out[number]]
    members = members[:: -(-len(members) // _EXAMPLES_COMPARED)]
    descriptors = batch.descriptors[number]
    nearest = search_model(model, descriptors, top_k=1, candidates=members)
    return nearest_matches(snapshot, batch.queries[number], descriptors, *nearest)[0]
