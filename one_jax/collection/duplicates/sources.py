"""Lists the files to compare: those of some folders, or those of an index."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from one_jax.collection.duplicates.files import File
from one_jax.collection.roots import no_folder, root_of
from one_jax.collection.updating.exclusions import Exclusions
from one_jax.errors import InputError, index_command, option
from one_jax.io.folders import MOVES_RECORD, Listing, find_images
from one_jax.io.kinds import needed_switch
from one_jax.store.locking import is_index
from one_jax.store.records import Entry
from one_jax.store.selection import Selection, is_named, listed
from one_jax.store.values import as_bytes

if TYPE_CHECKING:  # It takes JAX, which a plain folder does not wait for.
    from one_jax.collection.snapshot import Snapshot

log = logging.getLogger(__name__)


def named_folders(names: Any, argument: str | None = None) -> list[Path]:
    """One or several, or None. Their links are followed."""
    folders, given = [], f" in {option(argument)}" if argument else ""
    for name in [names] if isinstance(names, str | os.PathLike) else listed(names):
        if not os.fspath(name):  # As from a shell variable that is not set.
            raise InputError(f"a folder{given} is empty text; give its path")
        if (folder := Path(name).expanduser()).is_file() and argument == "prefer":
            folders.append(folder.parent.resolve() / folder.name)
            continue
        if folder.is_file():
            raise InputError(f"{folder}{given} is a file; give a folder")
        if not folder.is_dir():
            raise no_folder(folder)
        if is_index(folder):
            raise InputError(
                f"{folder}{given} is an index, which is compared alone; give its photos' folder"
            )
        folders.append(folder.resolve())
    moved = list(map(holds_spares, folders))
    if any(moved) and (argument or not all(moved)):
        raise InputError(
            f"{folders[moved.index(True)]} holds spares that were moved away, which can keep "
            f"nothing; to check them, search that folder alone, {option('against')} your photos"
        )
    return list(dict.fromkeys(folders))


def holds_spares(folder: Path) -> bool:
    """Those that were moved away are there to be deleted, so no file may be given up for one."""
    return any((own / MOVES_RECORD).exists() for own in (folder, *folder.parents))


def folder_files(folders: Sequence[Path], avoid: Sequence[Path] = ()) -> list[File]:
    files = []
    for folder in folders:
        others = [*avoid, *(other for other in folders if other != folder)]
        listing = find_images(folder, excluded=_is_index_within(folder), avoid=others)
        _warn_of_unreadable(listing, folder.joinpath)
        for stamps, is_picture in (listing.images, True), (listing.others, False):
            own = (item for item in stamps.items() if item[1].size and item[0] != MOVES_RECORD)
            files += [File(folder, folder / path, stamp, is_picture) for path, stamp in own]
    return files


def indexed_files(snapshot: "Snapshot", entries: Mapping[int, Entry]) -> list[File]:
    """Those that are online, with what the index knows of them."""
    from one_jax.collection.columns import Sketches

    roots, typed = snapshot.roots, snapshot.catalog.typed_labels()
    rows = [row for row, entry in entries.items() if not roots.is_offline(entry.path)]
    if (column := snapshot.column(Sketches)) is None or not column.present[rows].all():
        remedy = index_command(snapshot.catalog.folder)
        raise InputError(f"the index lacks some photos' sketches; make them with: {remedy}")
    files, promised = [], snapshot.catalog.promised_labels()
    for row, sketch in zip(rows, column[rows] if rows else (), strict=True):
        entry = entries[row]
        # One frame or page says nothing of the others.
        is_picture = entry.length is None or not needed_switch(entry.path)
        file = File(
            roots.folders[root_of(entry.path)], roots.file(entry.path), entry.stamp, is_picture
        )
        file.size, file.content, file.id, file.row = entry.size, entry.content, entry.id, row
        file.sketch = sketch if is_picture else None
        file.typed = (typed[entry.path],) if entry.path in typed else ()
        # A label that is to pass to it is as good as its own.
        file.typed = file.typed or ((promised[entry.id],) if entry.id in promised else ())
        files.append(file)
    return files


def unindexed_files(snapshot: "Snapshot", selection: Selection) -> Iterator[File]:
    """The files of other kinds in an index's folders. They have no label, and no date is read."""
    if selection.label or selection.after or selection.before:
        return
    roots, exclusions = snapshot.roots, Exclusions(snapshot.state.exclude)
    under = tuple(f"{own}/" for name in selection.under for own in roots.indexed_folders(name))

    def excluded(root: Path, path: str) -> bool:
        return exclusions.covers(root, path) or _is_index_within(root)(path)

    listing, skipped = roots.walk(excluded, exclusions.folders), snapshot.catalog.skipped()
    listing.take(snapshot.state.switches)
    stamps = listing.others | {p: listing.images[p] for p in skipped.keys() & listing.images}
    for path, stamp in stamps.items():
        named = [is_named(as_bytes(path), as_bytes(part)) for part in selection.name] or [True]
        passes = any(named) and path.startswith(under or "")
        if stamp.size and passes and not path.endswith(MOVES_RECORD):
            yield File(roots.folders[root_of(path)], roots.file(path), stamp, False)


def with_reference(files: list[File], against: Sequence[Path]) -> list[File]:
    """Adds the files of those folders, and marks any that are there already."""
    if not against:
        return files
    for file in files:
        file.is_reference = any(map(file.path.is_relative_to, against))
    if files and all(file.is_reference for file in files):
        raise InputError(
            f"every file lies within {option('against')}, whose files are never listed; "
            "compare two folders that lie apart"
        )
    known = {file.path for file in files}
    added = [file for file in folder_files(against) if file.path not in known]
    for file in added:
        file.is_reference = True
    return files + added


def _is_index_within(root: Path) -> Any:
    """An index has identical files of its own. Most names are plainly those of pictures."""
    return lambda path: not path.lower().endswith((".jpg", ".png")) and is_index(root / path)


def _warn_of_unreadable(listing: Listing, place: Any) -> None:
    for path, reason in list(listing.unreadable.items())[:1]:
        count = len(listing.unreadable)
        log.warning("left out %d that cannot be opened, such as %s: %s", count, place(path), reason)
