"""Classifies by a collection's labels, and words the result in names."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator

import numpy as np

from one_jax.collection.answers import matches
from one_jax.collection.queries import Batch
from one_jax.collection.snapshot import Snapshot
from one_jax.engine.index import with_labels
from one_jax.model.ask import Prediction, classify_model, classify_stored, search_model
from one_jax.model.fit import MIN_CALIBRATED, fit_labels
from one_jax.model.model import Model
from one_jax.model.words import WordEncoder
from one_jax.report.results import Classification, ClassMatch, Match, Query

log = logging.getLogger(__name__)

_EXAMPLES_COMPARED = 256
_IMAGES_PER_STEP = 256


def labelled_model(
    snapshot: Snapshot, words: WordEncoder, progress: bool
) -> tuple[Model, list[str]]:
    """With the stored fit to the labels. Where an interrupted update left none, it makes one."""
    (labels, names), model = snapshot.labels(), snapshot.model
    if snapshot.state.text and snapshot.recipe.class_slem and not snapshot.lacking_meanings:
        model = dataclasses.replace(model, meanings=snapshot.meanings)
    if snapshot.label_model is None:
        vectors = None if model.meanings is None else words.names(names)
        stored = snapshot.descriptors
        return fit_labels(
            model, labels, descriptors=stored, names=vectors, progress=progress
        ), names
    index = with_labels(model.index, labels)
    return dataclasses.replace(model, index=index, **snapshot.label_model), names


def warn_if_uncalibrated(model: Model) -> None:
    if model.calibration is None:
        log.warning(
            "there are too few examples to calibrate confidence and unknown: that takes two "
            "classes, and %d photos in classes of two or more",
            MIN_CALIBRATED,
        )


def classifications(
    snapshot: Snapshot,
    model: Model,
    names: list[str],
    batch: Batch,
    *,
    top_k: int,
    examples: bool,
    exhaustive: bool,
) -> Iterator[Classification]:
    prediction = classify_model(
        model,
        batch.descriptors,
        meanings=batch.meanings,
        top_k=top_k,
        leave_out=batch.leave_out,
        exhaustive=exhaustive,
    )
    example = functools.partial(_example, snapshot, model, batch) if examples else None
    return worded(prediction, batch.queries, names, example)


def unlabelled_classifications(
    snapshot: Snapshot, model: Model, names: list[str], top_k: int, examples: bool
) -> Iterator[Classification]:
    entries, descriptors = snapshot.entries(), snapshot.descriptors
    unlabelled = sorted((i for i, e in entries.items() if not e.label), key=entries.__getitem__)
    if not unlabelled:
        log.warning("every photo has a label already")
    for start in range(0, len(unlabelled), _IMAGES_PER_STEP):
        images = np.array(unlabelled[start : start + _IMAGES_PER_STEP])
        paths = [snapshot.printed(entries[image].path) for image in images]
        queries = [Query(p, p, entries[i].size) for p, i in zip(paths, images, strict=True)]
        example = None
        if examples and descriptors is not None:
            batch = Batch(queries, descriptors[images], images)
            example = functools.partial(_example, snapshot, model, batch)
        prediction = classify_stored(model, images, descriptors, top_k=top_k)
        yield from worded(prediction, queries, names, example)


def worded(
    prediction: Prediction,
    queries: list[Query],
    names: list[str],
    example: Callable[[int, int], Match] | None,
) -> Iterator[Classification]:
    ids, distances, confidence, unknown = prediction
    for number, query in enumerate(queries):
        classes = [
            ClassMatch(
                names[label],
                max(float(distance), 0.0),
                example(number, label) if example else None,
            )
            for label, distance in zip(ids[number], distances[number], strict=True)
            if np.isfinite(distance)
        ]
        verdicts = (None if part is None else part[number].item() for part in (confidence, unknown))
        yield Classification(query, classes, *verdicts)


def _example(snapshot: Snapshot, model: Model, batch: Batch, number: int, label: int) -> Match:
    members = np.flatnonzero(model.index.labels == label)
    members = members[members != batch.leave_out[number]]
    members = members[:: -(-len(members) // _EXAMPLES_COMPARED)]
    descriptors = batch.descriptors[number]
    nearest = search_model(model, descriptors, top_k=1, candidates=members)
    return matches(snapshot, batch.queries[number], descriptors, *nearest)[0]
