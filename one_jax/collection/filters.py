"""Narrows a collection by folder, label and date."""

import datetime
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from one_jax.collection.labels import tidy
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError, option
from one_jax.io.images import UnreadableImageError, read_notes
from one_jax.store.catalog import Entry

Folders: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
Labels: TypeAlias = str | Sequence[str] | None
Date: TypeAlias = str | datetime.date | None

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_DATE = re.compile(
    r"(\d{4})(?:[-/:.](\d\d?)(?:[-/:.](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d))?)?)?)?"
)


def passing(
    snapshot: Snapshot, under: Folders, label: Labels, after: Date, before: Date
) -> dict[int, Entry] | None:
    """The photos that pass every filter, or None if there is no filter."""
    start, stop = _moment("after", after), _moment("before", before)
    if not (under or label or start or stop):
        return None
    if start and stop and start >= stop:
        raise InputError(f"no date is from {start} and before {stop}; check their order")
    entries = every = snapshot.entries()
    if under:
        entries = {image: every[image] for image in within(snapshot, every, under, "under")}
    if label:
        wanted = set(map(tidy, _listed(label)))
        if unknown := sorted(wanted - {entry.label for entry in every.values()}):
            raise InputError(f"no photo has the label {unknown[0]!r}; check how it is spelt")
        entries = {image: entry for image, entry in entries.items() if entry.label in wanted}
    if start or stop:
        dates = {image: date_of(snapshot, entry) for image, entry in entries.items()}
        entries = {i: e for i, e in entries.items() if (start or "") <= dates[i] < (stop or "~")}
    return entries


def within(snapshot: Snapshot, entries: dict[int, Entry], folders: Folders, name: str) -> set[int]:
    """Each folder is taken from the working directory, or else from within the index's folders."""
    found: set[int] = set()
    for folder in map(os.path.expanduser, _listed(folders)):
        roots = snapshot.roots
        above = (
            n for n, root in roots.folders.items() if root.is_relative_to(os.path.realpath(folder))
        )
        relative = (f"{n}/{os.path.normpath(folder).replace(os.sep, '/')}" for n in roots.folders)
        for places in (*roots.paths_of(folder), *above), relative:
            starts = tuple(tidy(f"{place}/") for place in places)
            if own := {i for i, entry in entries.items() if tidy(entry.path).startswith(starts)}:
                found |= own
                break
        else:
            raise InputError(f"no indexed photo is in {folder}; check the path in {option(name)}")
    return found


def date_of(snapshot: Snapshot, entry: Entry) -> str:
    """The EXIF date, or else the file's, as local time."""
    taken = entry.taken
    if entry.reading == 1:  # Format 1 kept no dates.
        with suppress(UnreadableImageError):
            taken = read_notes(snapshot.roots.file(entry.path)).taken
    if taken:
        return taken
    try:
        moment = _EPOCH + datetime.timedelta(seconds=entry.stamp.modified_ns // 10**9)
    except OverflowError:
        return "9999" if entry.stamp.modified_ns > 0 else "0000"
    with suppress(OSError, OverflowError):  # Windows has no local time before 1970.
        moment = moment.astimezone()
    return str(moment.replace(tzinfo=None))


def _moment(name: str, date: Date) -> str | None:
    """The start of a year, a month, a day or a minute."""
    if date is None:
        return None
    text = date.isoformat()[:19] if isinstance(date, datetime.date) else str(date).strip()
    if found := _DATE.fullmatch(text):
        parts: list[Any] = [int(p or n) for p, n in zip(found.groups(), "011000", strict=True)]
        with suppress(ValueError):
            return str(datetime.datetime(*parts))
    raise InputError(
        f"{option(name, text)} is no date that can be read in only one way; "
        "write the year first, as in 2019, 2019-07 or 2019-07-06"
    )


def _listed(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values or ())
