"""What a person says by hand. Such labels outrank the index's source of labels for good."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from one_jax.collection.labels.sources import PhotoFinder, read_labels
from one_jax.collection.roots import Roots
from one_jax.errors import InputError
from one_jax.store.selection import labelled
from one_jax.store.values import tidy
from one_jax.store.writer import Writer, writing

_MAX_CHARACTERS = 1000


def label_photos(
    index: str | os.PathLike[str],
    labels: str | os.PathLike[str] | Mapping[str | os.PathLike[str], str | None] | None = None,
    *,
    merge: Mapping[str, str] | None = None,
    progress: bool = True,
) -> int:
    """Set some photos' labels, and leave the others'. Returns how many photos' labels changed.

    Args:
        index: the index's folder.
        labels: a CSV file with the columns `path` and `label`, or a label for each of some indexed
            files or folders. None for a photo takes its label away.
        merge: for each of some classes, the class to join it to, or its new name.
        progress: whether to show progress on standard error.

    These labels follow a photo through renames and edits, and no update changes them.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> label_photos("photos.index", {"photos/cat/0.jpg": "kitten"}, merge={"cup": "coffee"})
    4
    """
    with writing(index) as writer:
        catalog = writer.catalog
        roots, before = Roots(catalog, writer.state.roots), catalog.entries()
        if isinstance(labels, str | os.PathLike):
            typed: Mapping[str, str | None] = read_labels(os.path.abspath(labels), roots, before)
        else:
            typed = _named(labels or {}, roots, list(before))
        joined = {tidy(old): _checked(new) for old, new in (merge or {}).items()}
        known = {entry.label for entry in before.values()} | set(typed.values())
        if unknown := sorted(joined.keys() - known):
            raise InputError(f"no photo has the label {unknown[0]!r}; check how it is spelt")
        if typed:
            writer.type_labels(typed)
        for old, new in joined.items():
            writer.merge_class(old, new)
        store_label_model(writer, progress)
        return sum(entry.label != before[path].label for path, entry in catalog.entries().items())


def label_by_id(index: Path, labels: Mapping[int, str | None]) -> dict[int, str | None]:
    """Returns the labels that they had. Nothing is fitted, which is left to whoever classifies."""
    checked = {id: None if label is None else _checked(label) for id, label in labels.items()}
    with writing(index) as writer:
        entries = {id: writer.catalog.entry(id) for id in labels}
        writer.type_labels({entries[id].path: label for id, label in checked.items()})
    return {id: entry.label for id, entry in entries.items()}


def merge_classes(index: Path, old: str, new: str) -> dict[int, str]:
    """Like `label_by_id`, for all the photos of a class."""
    with writing(index) as writer:
        members = writer.catalog.entries(labelled([old]))
        if not members:
            raise InputError(f"no photo has the label {old!r}; check how it is spelt")
        writer.merge_class(old, _checked(new))
    return {entry.id: old for entry in members.values()}


def store_label_model(writer: Writer, progress: bool) -> None:
    """Fit to the labels, if there are any and they have changed."""
    if not writer.state.label_model and writer.catalog.classes():
        from one_jax.collection.asking.classes import labelled_model
        from one_jax.collection.generations import store_model
        from one_jax.collection.snapshot import Snapshot
        from one_jax.model.words import WordEncoder

        words = WordEncoder(writer.state.text_weights)
        model, _ = labelled_model(Snapshot.open(writer.folder, writer.catalog), words, progress)
        fitted = {"classifier": model.classifier, "calibration": model.calibration}
        store_model(writer, "label_model", fitted, writer.state.changes)


def _named(
    labels: Mapping[str | os.PathLike[str], str | None], roots: Roots, paths: list[str]
) -> dict[str, str | None]:
    finder, typed = PhotoFinder(roots, Path(), paths), dict[str, str | None]()
    for name, label in labels.items():
        found = finder.find(os.path.abspath(os.path.expanduser(name))) or finder.find(str(name))
        if len(found) > 1:
            first, second = map(roots.named, found[:2])
            raise InputError(f"{name} could be {first} or {second}; write its exact path")
        if not found:
            within = tuple(f"{folder}/" for folder in roots.paths_of(name))
            found = [path for path in paths if path.startswith(within)]
        if not found:
            raise InputError(f"{name} is not in the index; check its path, or index it first")
        typed |= dict.fromkeys(found, None if label is None else _checked(label))
    return typed


def _checked(label: str) -> str:
    if not isinstance(label, str) or not tidy(label) or len(tidy(label).splitlines()) > 1:
        raise InputError(f"{label!r} is no label; give one line of text")
    if len(label) > _MAX_CHARACTERS or re.search("[\ud800-\udc7f\udd00-\udfff]", label):
        raise InputError(f"a label is text of up to {_MAX_CHARACTERS:,} characters; shorten it")
    return tidy(label)
