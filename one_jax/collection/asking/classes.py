"""Classifies by a collection's labels, and gives the result in names."""

import dataclasses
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
from one_jax.model.evidence import ClassEvidence
from one_jax.model.model import Model
from one_jax.pixels.heat import Spots
from one_jax.report.results import Classification, ClassMatch, Match, Query, Spot, spots_in_pixels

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
            "there are too few examples to calibrate confidence and unknown: that takes %d, in "
            "at least two classes, not counting a class's only example",
            MIN_CALIBRATED,
        )
    patches = snapshot.with_patches.patches if request.boxes else None
    evidence = (
        None if patches is None else ClassEvidence(dataclasses.replace(model, patches=patches))
    )

    def shown(results: Iterable[Classification], seen: Any) -> Iterator[Classification]:
        """`seen` has each query's patch map, or its row."""
        for number, result in enumerate(results):
            yield (
                _with_evidence(snapshot, evidence, names, result, seen[number])
                if evidence
                else result
            )

    for batch in batches:
        options: Any = {"leave_out": batch.leave_out, "meanings": batch.meanings, "top_k": top_k}
        options |= {"exhaustive": request.exhaustive, "unknown_rate": request.rate}
        found = classify_model(model, batch.descriptors, **options)
        example = functools.partial(_example, snapshot, model, batch) if request.examples else None
        yield from shown(named_classes(found, batch.queries, names, example), batch.patches)
    stored = stored_queries(snapshot, request.selection, True) if request.unlabelled else {}
    waiting = iter(stored)
    while len(rows := np.fromiter(itertools.islice(waiting, _IMAGES_PER_STEP), int)):
        queries, example = [stored[row] for row in rows], None
        if request.examples and descriptors is not None:
            batch = Described(queries, descriptors[rows], rows)
            example = functools.partial(_example, snapshot, model, batch)
        found = classify_stored(model, rows, descriptors, top_k=top_k, unknown_rate=request.rate)
        yield from shown(named_classes(found, queries, names, example), rows)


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


def _with_evidence(
    snapshot: Snapshot, evidence: ClassEvidence, names: list[str], result: Classification, seen: Any
) -> Classification:
    def pixels(spots: Spots | None, size: Any) -> list[Spot]:
        return spots_in_pixels(*spots, size) if spots else []

    classes, boxes = [], list[Spot]()
    for own in result.classes:
        if own.example and own.example.id:
            [row] = snapshot.rows.entries_with("id", own.example.id)
            spots = evidence.in_stored(names.index(own.label), row)
            own = dataclasses.replace(own, example_boxes=pixels(spots, own.example.size))
        classes.append(own)
    if classes and not result.unknown:
        find = evidence.in_picture if np.ndim(seen) else evidence.in_stored
        boxes = pixels(find(names.index(classes[0].label), seen), result.query.size)
    return dataclasses.replace(result, classes=classes, boxes=boxes)


def _example(snapshot: Snapshot, model: Model, batch: Described, number: int, label: int) -> Match:
    members = np.flatnonzero(model.index.labels == label)
    members = members[members != batch.leave_out[number]]
    members = members[:: -(-len(members) // _EXAMPLES_COMPARED)]
    descriptors = batch.descriptors[number]
    nearest = search_model(model, descriptors, top_k=1, candidates=members)
    return nearest_matches(snapshot, batch.queries[number], descriptors, *nearest)[0]
