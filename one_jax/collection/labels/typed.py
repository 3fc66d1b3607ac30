"""What a person says by hand. Such labels outrank the index's source of labels for good."""

import logging
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

from one_jax.collection.labels.names import checked_label, warn_of_case
from one_jax.collection.labels.sheets import PhotoFinder, read_sheet
from one_jax.collection.roots import Roots
from one_jax.errors import InputError, NoSuchPhotoError, counted, index_command
from one_jax.io.folders import Stamp
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.progress import track
from one_jax.store.catalog import Catalog, no_index
from one_jax.store.history import History, Step, Waiting, recording, waiting_labels
from one_jax.store.locking import shared_catalog
from one_jax.store.records import Entry
from one_jax.store.selection import Selection, among, labelled, listed
from one_jax.store.values import PREDICTED, tidy, tidy_label

log = logging.getLogger(__name__)

Name: TypeAlias = str | os.PathLike[str]
Labels: TypeAlias = Name | Mapping[Name, str | None] | None


def label_photos(
    index: Name,
    labels: Labels = None,
    *,
    merge: Mapping[str, str] | None = None,
    progress: bool = True,
) -> int:
    """Set some photos' labels, and leave the others'. Returns how many photos' labels changed.

    Args:
        index: the index's folder.
        labels: a CSV file with the columns `path` and `label`, or a label for each of some indexed
            files or folders. None for a photo, or an empty cell, takes its label away.
        merge: for each of some classes, the class to join it to, or its new name.
        progress: whether to show progress on standard error.

    It is one step of the history, and may be taken while the index is being updated. These labels
    follow a picture through renames and edits, and no update changes them.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> label_photos("photos.index", {"photos/cat/0.jpg": "kitten"}, merge={"cup": "coffee"})
    4
    """
    step = label_by_name(index, labels, merge or {}, progress)
    return step.relabelled if step else 0


def label_by_name(
    index: Name, labels: Labels, merge: Mapping[str, str], progress: bool
) -> Step | None:
    """None if there was nothing to change. Names are looked up before anything is locked."""
    with shared_catalog(Path(index).expanduser()) as catalog:
        roots, ids = _roots(catalog), catalog.ids() if labels else {}
        dismissed = list[Waiting]()
        if isinstance(labels, str | os.PathLike):
            sheet = read_sheet(file := Path(os.path.abspath(Path(labels).expanduser())), roots, ids)
            typed, origin = sheet.labels, f" from {file.name}"
        else:
            labels, dismissed = _without_waiting(labels or {}, catalog, roots, ids)
            sheet, typed, origin = None, _named(labels, roots, ids), ""
        # By id from here on, since an update may rename a photo meanwhile.
        named = {ids[path]: label for path, label in typed.items()}
        entries = catalog.entries(among("id", named)).values()
    _refuse_changed(roots, entries, index, progress)
    if sheet:
        # An empty cell says nothing of a photo that has no label, nor an exported row unedited.
        exported = {ids[path] for path in sheet.origins}
        for own in entries:
            if named[own.id] == own.label and (not own.label or own.id in exported):
                del named[own.id]
    with recording(index) as history:
        return _record(history, named, merge, origin, dismissed)


def label_by_id(
    index: Path, labels: Mapping[int, str | None]
) -> tuple[Step | None, dict[int, str | None]]:
    """And the labels that they had."""
    checked = {id: None if label is None else checked_label(label) for id, label in labels.items()}
    with recording(index) as history:
        previous = {id: history.catalog.entry(id).label for id in labels}
        return _record(history, checked, {}), previous


def merge_classes(index: Path, old: str, new: str) -> tuple[Step | None, dict[int, str]]:
    """Like `label_by_id`, for all the photos of a class."""
    with recording(index) as history:
        members = history.catalog.entries(labelled([old])).values()
        return _record(history, {}, {old: new}), {entry.id: old for entry in members}


def confirm_labels(index: Name, photos: Any = None, **filters: Any) -> int:
    """Make predicted labels a person's own, and so examples. Returns how many there were.

    They are those of some indexed files or folders, or else all; and only if they pass the filters.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> confirm_labels("photos.index", "photos/cat")
    0
    """
    return confirm(index, None if photos is None else listed(photos), Selection(**filters))[1]


def confirm(
    index: Name, names: Collection[Name] | None, selection: Selection
) -> tuple[Step | None, int]:
    with recording(index) as history:
        catalog, roots = history.catalog, _roots(history.catalog)
        entries = catalog.entries(roots.condition(selection))
        named = entries if names is None else _named(dict.fromkeys(names), roots, catalog.ids())
        chosen = (entries[path] for path in named if path in entries)
        labels = {entry.id: entry.label for entry in chosen if entry.origin == PREDICTED}
        summary = f"confirmed {counted(len(labels), 'prediction')}"
        return history.add_labels(summary, labels) if labels else None, len(labels)


def _record(
    history: History,
    labels: Mapping[int, str | None],
    merge: Mapping[str, str],
    origin: str = "",
    dismissed: Sequence[Waiting] = (),
) -> Step | None:
    catalog = history.catalog
    entries = {entry.id: entry for entry in catalog.entries(among("id", labels)).values()}
    for gone in labels.keys() - entries.keys():
        raise NoSuchPhotoError(gone)
    names, classes = dict.fromkeys(filter(None, labels.values())), catalog.classes()
    waiting = waiting_labels(catalog) if merge else []
    merges = _at_once(merge, {*classes, *names, *(own.label for own in waiting)})
    if not (labels or merges or dismissed):
        return None
    kept = [merges.get(name, name) for name in (*names, *merges)]
    warn_of_case(kept, classes.keys() - merges.keys())
    staying = classes.keys() - merges.keys()
    parts = [
        f"merged {old!r} into {to!r}" if to in staying else f"renamed {old!r} to {to!r}"
        for old, to in merges.items()
    ]
    if labels:
        parts.insert(0, _summary(_roots(catalog), labels, entries) + origin)
    if dismissed:
        parts.append(f"dismissed {counted(len(dismissed), 'waiting label')}")
    # Even a label that a photo has already is recorded, so that it outlasts an earlier step's undo.
    return history.add_labels("; ".join(parts), labels, merges, dismissed=dismissed)


def _summary(roots: Roots, labels: Mapping[int, str | None], entries: Mapping[int, Entry]) -> str:
    def photos(ids: list[int]) -> str:
        return roots.named(entries[ids[0]].path) if len(ids) == 1 else counted(len(ids), "photo")

    names, parts = set(labels.values()) - {None}, []
    if given := [id for id, label in labels.items() if label]:
        parts.append(f"labelled {photos(given)}{f' as {names.pop()!r}' if len(names) == 1 else ''}")
    if cleared := [id for id, label in labels.items() if not label]:
        had = any(entries[id].label for id in cleared)
        parts.append(
            f"took the label of {photos(cleared)} away"
            if had
            else f"left {photos(cleared)} with no label"
        )
    return " and ".join(parts)


def _at_once(merge: Mapping[str, str], known: Collection[str]) -> dict[str, str]:
    """Merges take place in their order, but classes that are each given the next's name swap."""
    asked: dict[str, str] = {}
    for old, new in merge.items():
        spellings = (str(old), tidy(str(old)), tidy_label(str(old)))
        found = (own for own in spellings if own in known or own in asked.values())
        if (name := next(found, None)) is None:
            raise InputError(f"no photo has the label {spellings[-1]!r}; check how it is spelt")
        asked[name] = checked_label(new)
    places, outcome = {name: place for place, name in enumerate(asked)}, {}
    for old, new in asked.items():
        ahead, seen = new, {old}
        while ahead in asked and ahead in known and ahead not in seen:
            seen.add(ahead)
            ahead = asked[ahead]
        last = old
        while ahead != old and places.get(new, -1) > places[last]:
            last, new = new, asked[new]
        outcome[old] = new
    return {old: new for old, new in outcome.items() if old != new and old in known}


def _without_waiting(
    labels: Mapping[Name, str | None], catalog: Catalog, roots: Roots, paths: Collection[str]
) -> tuple[Mapping[Name, str | None], list[Waiting]]:
    """A path that is not indexed and is to lose its label may be that of a label that waits."""
    removed = [name for name, label in labels.items() if label is None and os.fspath(name)]
    waiting = [own for own in (waiting_labels(catalog) if removed else ()) if own.path not in paths]
    finder = PhotoFinder(roots, Path(), {own.path or "" for own in waiting})
    gone = (name for name in removed if waiting and not os.path.exists(os.path.expanduser(name)))
    found = {name: finder.named(name) for name in gone}
    meant = {path for own in found.values() for path in own}
    kept = {name: label for name, label in labels.items() if not found.get(name)}
    return kept, [own for own in waiting if own.path in meant]


def _named(
    labels: Mapping[Name, str | None], roots: Roots, paths: Collection[str]
) -> dict[str, str | None]:
    finder, typed = PhotoFinder(roots, Path(), paths), dict[str, str | None]()
    for name, label in labels.items():
        if not os.fspath(name):  # As from a shell variable that is not set.
            raise InputError("a photo's path is empty text; give its path")
        found = finder.named(name)
        if not found:
            raise InputError(f"{name} is not in the index; check its path, or index it first")
        typed |= dict.fromkeys(found, None if label is None else checked_label(label))
    return typed


def _refuse_changed(roots: Roots, entries: Collection[Entry], index: Name, progress: bool) -> None:
    """The label would go to the picture that the index knows, and not to the one that was meant."""
    for entry in track(
        iter(entries), len(entries), "checking", show=progress and len(entries) > 1e5
    ):
        with suppress(OSError, UnreadableImageError):
            file = roots.file(entry.path)
            if Stamp.of(file.stat()) != entry.stamp and content_hash(file) != entry.content:
                raise InputError(
                    f"{roots.printed(entry.path)} has changed since it was indexed, so nothing was "
                    f"labelled; first run {index_command(index)}"
                )


def _roots(catalog: Catalog) -> Roots:
    if (state := catalog.state()) is None:
        raise no_index(catalog.folder)
    return Roots(catalog, state.roots)
