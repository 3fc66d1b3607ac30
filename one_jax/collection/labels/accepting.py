"""Turns confident predictions into labels, which stay marked as predicted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from one_jax.collection.labels.fits import Labelled
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError, counted
from one_jax.model.ask import classify_stored
from one_jax.model.calibration import MIN_CALIBRATED
from one_jax.progress import track
from one_jax.store.history import Merges, recording
from one_jax.store.selection import Selection, among

_IMAGES_PER_STEP = 2048


@dataclass
class Accepted:
    """What became of the unlabelled photos that passed the filters.

    Attributes:
        relabelled: how many got a label.
        unknown: how many seem to be of none of the classes.
        unsure: how many of the others had too little confidence.
        cleared: how many were passed over, since a person had taken their label away.
        step: its number in the history; None if nothing was accepted.
    """

    relabelled: int = 0
    unknown: int = 0
    unsure: int = 0
    cleared: int = 0
    step: int | None = None


def accept_predictions(
    snapshot: Snapshot,
    fit: Callable[[], Labelled],
    selection: Selection,
    confidence: float,
    unknown_rate: float,
    progress: bool,
) -> Accepted:
    merges, (model, names) = Merges(snapshot.catalog, None), fit()
    if model.calibration is None:
        raise InputError(
            "there are too few examples to tell a sure prediction; first label "
            f"{MIN_CALIBRATED} photos, in at least two classes, not counting a class's only example"
        )
    entries = {row: own for row, own in snapshot.entries(selection).items() if not own.label}
    rows = np.array(sorted(row for row, entry in entries.items() if not entry.origin), int)
    outcome, labels = Accepted(cleared=len(entries) - len(rows)), dict[int, tuple[str, str]]()
    starts = range(0, len(rows), _IMAGES_PER_STEP)
    for start in track(
        starts, len(starts), "predicting", show=progress and len(starts) > 4, unit="batch"
    ):
        some = rows[start : start + _IMAGES_PER_STEP]
        found = classify_stored(model, some, snapshot.descriptors, unknown_rate=unknown_rate)
        known, sure = ~np.asarray(found.unknown), np.asarray(found.confidence) >= confidence
        outcome.unknown += int((~known).sum())
        outcome.unsure += int((known & ~sure).sum())
        chosen = zip(some[known & sure], found.ids[known & sure, 0], strict=True)
        labels |= {entries[row].id: (entries[row].content, names[label]) for row, label in chosen}
    with recording(snapshot.catalog.folder) as history:
        if Merges(history.catalog, None).steps != merges.steps:
            raise InputError("classes were merged meanwhile, so nothing was accepted; try again")
        # Photos may have been labelled, changed or dropped meanwhile.
        now = history.catalog.entries(among("id", labels)).values()
        free = (own for own in now if not (own.label or own.origin))
        if new := {own.id: labels[own.id][1] for own in free if own.content == labels[own.id][0]}:
            summary = f"accepted {counted(len(new), 'prediction')} of {confidence:g} or more"
            step = history.add_labels(summary, new, predicted=True)
            outcome.relabelled, outcome.step = step.relabelled, step.number
    return outcome
