"""Tests a labelled collection, on itself or on a separate folder."""

import logging
import posixpath
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.arrays import Tensor
from one_jax.collection.asking.queries import Described
from one_jax.collection.duplicates.files import by_content
from one_jax.collection.duplicates.linking import linked_sets
from one_jax.collection.duplicates.sources import indexed_files
from one_jax.collection.labels.fits import Labelled
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.collection.snapshot import Snapshot
from one_jax.core.calibration import RIVALS
from one_jax.errors import InputError
from one_jax.io.folders import find_images
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.model.ask import classify_model, classify_stored, join_rankings
from one_jax.model.calibration import testable_images
from one_jax.model.fit import fit_labels
from one_jax.report.results import ClassScore, Evaluation, Suspect
from one_jax.store.history import Merges
from one_jax.store.selection import EXAMPLES, Selection
from one_jax.store.values import tidy_label

log = logging.getLogger(__name__)

_SUSPECTS = 24


def evaluate_on_itself(
    snapshot: Snapshot, labelled: Labelled, selection: Selection, sample: int, progress: bool
) -> Evaluation:
    """One file of each picture stays an example, and answers for its copies when left out."""
    (model, names), selected = labelled, snapshot.mask(selection)
    labels = np.asarray(model.index.labels)
    stand_in = _stand_ins(snapshot, labels, progress)
    examples = np.where(stand_in == np.arange(len(labels)), labels, -1)
    if not np.array_equal(examples, labels):
        words = model.classifier and model.classifier.words
        vectors = words.names[: examples.max() + 1] if words else None
        model = fit_labels(model, examples, names=vectors, calibrate=False)
    testable = testable_images(examples, len(labels) if selection else sample)
    rows = np.flatnonzero(np.isin(stand_in, testable) & selected)
    rows = np.sort(
        np.random.default_rng(0).permutation(rows)[:sample] if selection else rows[:sample]
    )
    if not len(rows) or len(names) < 2:
        raise InputError(
            "evaluating takes two classes, and two different photos in one of them; "
            f"label more photos{', or widen the filters' * bool(selection)}"
        )
    action = "evaluating" * progress
    ids, distances, *_ = classify_stored(model, stand_in[rows], snapshot.descriptors, action=action)
    paths = [snapshot.roots.printed(snapshot.rows.entry(row).path) for row in rows]
    return _scored(names, labels[(labels >= 0) & selected], labels[rows], ids, distances, paths)


def evaluate_on_folder(
    snapshot: Snapshot,
    labelled: Labelled,
    folder: Path,
    sample: int,
    described: Callable[[list[str]], Iterator[Described]],
) -> Evaluation:
    model, names = labelled
    listing = find_images(folder, avoid=[snapshot.catalog.folder]).images if folder.is_dir() else {}
    folders = {str(folder / name): posixpath.dirname(name) for name in listing if "/" in name}
    merges = Merges(snapshot.catalog, snapshot.state.labels)
    truth = {path: merges.of_source(tidy_label(name)) for path, name in folders.items()}
    unselected = snapshot.catalog.classes(EXAMPLES).keys() - names
    truth = {path: label for path, label in truth.items() if label not in unselected}
    if not set(truth.values()) & set(names):
        raise InputError(
            f"{folder} has no photos in a subfolder that is named like a class, such as "
            f"{names[0]}; give a folder with a subfolder for each class"
        )
    if strangers := sorted(set(truth.values()) - set(names)):
        absent = ", ".join(map(repr, strangers))
        log.warning("the index has no class %s, so those photos count as wrong", absent)
    chosen = sorted(np.random.default_rng(0).permutation(list(truth))[:sample].tolist())
    examples = np.asarray(model.index.labels) >= 0
    contents = {entry.content: row for row, entry in snapshot.entries().items() if examples[row]}
    paths, rankings, seen = list[str](), [], 0
    # Those that cannot be read have been named by the time that this is raised.
    with suppress(UnreadableImageError):
        for batch in described(chosen):
            own = np.array([contents.get(content_hash(query.name), -1) for query in batch.queries])
            found = classify_model(
                model, batch.descriptors, meanings=batch.meanings, top_k=RIVALS, leave_out=own
            )
            rankings.append(found[:2])
            paths, seen = paths + [query.name for query in batch.queries], seen + (own >= 0).sum()
    if not paths:
        raise InputError(f"none of the photos in {folder} can be read; check them")
    if seen:
        log.warning("%d test photos are examples too, and each is classified without itself", seen)
    numbers = {name: number for number, name in enumerate([*names, *strangers])}
    every, tested = (np.array([numbers[truth[path]] for path in some]) for some in (truth, paths))
    return _scored(list(numbers), every, tested, *join_rankings(rankings), paths)


def _stand_ins(snapshot: Snapshot, labels: np.ndarray, progress: bool) -> np.ndarray:
    """For each row, the one labelled file that stands for all the files of its picture."""
    entries = {row: entry for row, entry in snapshot.entries().items() if labels[row] >= 0}
    firsts: dict[Any, int] = {entry.content: row for row, entry in reversed(entries.items())}
    twins = by_content(indexed_files(snapshot, entries), progress)
    for linked in linked_sets(twins, lambda files, _: files, DUPLICATE_THRESHOLD, progress):
        contents = [file.content for file in linked]
        firsts |= dict.fromkeys(contents, min(map(firsts.__getitem__, contents)))
    stand_in = np.arange(len(labels))
    stand_in[list(entries)] = [firsts[entry.content] for entry in entries.values()]
    return stand_in


def _scored(
    names: list[str],
    every: np.ndarray,
    labels: np.ndarray,
    ids: Tensor,
    distances: Tensor,
    paths: Sequence[str],
) -> Evaluation:
    """`every` has the class of each photo that there is, and `labels` of each that was tested."""
    predicted = np.asarray(ids[:, 0])
    sizes, tested, right = (
        np.bincount(some, minlength=len(names)).tolist()
        for some in (every, labels, labels[predicted == labels])
    )
    confusion: dict[str, dict[str, int]] = {}
    for (label, taken), count in Counter(zip(labels, predicted, strict=True)).most_common():
        confusion.setdefault(names[label], {})[names[taken]] = count

    # A class that is not in the ranking is at least as far as the last one that is.
    counted = (ids == labels[:, None]).cumsum(axis=1) <= (ids == labels[:, None])
    margins = np.where(counted & np.isfinite(distances), distances, -np.inf).max(axis=1)
    margins -= distances[:, 0]
    wrong = np.flatnonzero(predicted != labels)
    suspects = [
        Suspect(paths[row], names[labels[row]], names[predicted[row]], float(margins[row]))
        for row in wrong[np.argsort(-margins[wrong], kind="stable")][:_SUSPECTS]
    ]
    classes = dict(zip(names, map(ClassScore, sizes, tested, right), strict=True))
    return Evaluation(classes, dict(sorted(confusion.items())), suspects)
