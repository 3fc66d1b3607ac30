"""Fits a collection's labels: from the last fit where that will do, and otherwise anew."""

import dataclasses
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from one_jax.collection.generations import store_model
from one_jax.collection.snapshot import NoExamplesError, Snapshot
from one_jax.engine.index import with_labels
from one_jax.errors import InputError
from one_jax.model.class_fitting import RESOLVED_EXAMPLES
from one_jax.model.fit import fit_labels
from one_jax.model.model import Model
from one_jax.model.relabelling import update_labels
from one_jax.model.words import WordEncoder
from one_jax.store.locking import locked_catalog
from one_jax.store.schema import FORMAT_VERSION
from one_jax.store.selection import EVERYTHING, Selection
from one_jax.store.writer import Writer


class Labelled(NamedTuple):
    """A model that has been fitted to labels, and the name of each of its classes."""

    model: Model
    names: list[str]


def labelled_model(
    snapshot: Snapshot, words: WordEncoder, progress: bool, examples: Selection = EVERYTHING
) -> Labelled:
    """A fit that took long is stored, unless the index is read-only or being updated."""
    revision, (labels, names) = snapshot.catalog.revision(), snapshot.labels(examples)
    model, last = _unlabelled(snapshot), None if examples else snapshot.last_fit.get("parts")
    # The fit of an index of format 1 or 2 does not list its labels, which a step may have changed.
    last = last if last and ("labels" in last or not revision) else None
    if last:
        index = with_labels(model.index, known := last.get("labels", labels))
        fitted = {name: last.get(name) for name in ("classifier", "calibration")}
        earlier = dataclasses.replace(model, index=index, **fitted)
        if np.array_equal(labels, known) and last.get("names") in (None, "\n".join(names)):
            return Labelled(earlier, names)
    options = _options(snapshot, model, words, names)
    if last and (updated := update_labels(earlier, labels, **options)):
        return Labelled(updated, names)
    labelled = Labelled(fit_labels(model, labels, progress=progress, **options), names)
    if not examples:
        snapshot.last_fit["parts"] = _parts(labelled)
        if np.count_nonzero(labels >= 0) > RESOLVED_EXAMPLES:
            _store_if_free(snapshot, labelled, revision)
    return labelled


def store_fit(writer: Writer, progress: bool) -> None:
    snapshot, revision = Snapshot.open(writer.folder, writer.catalog), writer.catalog.revision()
    model, words = _unlabelled(snapshot), WordEncoder(writer.state.text_weights)
    with suppress(NoExamplesError):  # They may have been undone meanwhile.
        labels, names = snapshot.labels(EVERYTHING)
        options = _options(snapshot, model, words, names)
        _store(
            writer,
            Labelled(fit_labels(model, labels, progress=progress, **options), names),
            revision,
        )


def _unlabelled(snapshot: Snapshot) -> Model:
    model, state = snapshot.model, snapshot.state
    if state.text and state.recipe.class_slem and snapshot.has_all_meanings:
        return dataclasses.replace(model, meanings=snapshot.meanings[0])
    return model


def _options(snapshot: Snapshot, model: Model, words: WordEncoder, names: list[str]) -> Any:
    vectors = None if model.meanings is None else words.names(names)
    return {"descriptors": snapshot.descriptors, "names": vectors}


def _parts(labelled: Labelled) -> dict[str, Any]:
    model = labelled.model
    fitted = {"classifier": model.classifier, "calibration": model.calibration}
    return fitted | {"labels": np.asarray(model.index.labels), "names": "\n".join(labelled.names)}


def _store(writer: Writer, labelled: Labelled, revision: int) -> None:
    store_model(
        writer, "label_model", _parts(labelled), writer.state.changes, label_revision=revision
    )


def _store_if_free(snapshot: Snapshot, labelled: Labelled, revision: int) -> None:
    if snapshot.catalog.format_version == FORMAT_VERSION:
        with suppress(InputError, OSError), locked_catalog(snapshot.catalog.folder, 0) as catalog:
            if catalog.layout() == snapshot.catalog.layout() and (state := catalog.state()):
                _store(Writer(catalog, state), labelled, revision)
