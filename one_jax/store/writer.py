"""The one writer of an index. Files are flushed first, and then one transaction lists them."""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from one_jax.errors import BusyError, InputError, option
from one_jax.io.files import sync
from one_jax.store.catalog import (
    CATALOG,
    ENTRY_COLUMNS,
    Catalog,
    Entry,
    Segment,
    StoredFile,
    as_bytes,
    catalog_errors,
    connect,
)
from one_jax.store.columns import Column
from one_jax.store.files import MODELS, SEGMENTS, map_column, sweep, write_folder
from one_jax.store.schema import FORMAT_VERSION, create, migrate
from one_jax.store.state import State, StoredModel

_LOCK = "writer.lock"
# Long enough for a label to be committed.
_PATIENCE_SECONDS = 1
_IMAGE = "(SELECT id FROM images WHERE path = ?)"
_NEW_VALUES = ", ".join(f"excluded.{column}" for column in ENTRY_COLUMNS.split(", "))
_MARKS = ", ".join("?" for _ in ENTRY_COLUMNS.split(", "))
_UPSERT = f"""
    INSERT INTO images ({ENTRY_COLUMNS}) VALUES ({_MARKS}) ON CONFLICT (path) DO UPDATE
    SET ({ENTRY_COLUMNS}) = ({_NEW_VALUES})
"""


class Writer:
    """Every method that changes the index is one commit."""

    def __init__(self, catalog: Catalog, state: State) -> None:
        self.catalog, self.state, self.folder = catalog, state, catalog.folder
        self._execute = catalog.connection.execute
        self._execute_many = catalog.connection.executemany

    def column(self, segments: Sequence[Segment], name: str) -> Column:
        """Segments are mapped only while they are read, which keeps memory level."""
        parts = [functools.partial(map_column, self.folder, s.folder, name) for s in segments]
        return Column(parts, [segment.rows for segment in segments])

    def edit(
        self,
        *,
        dropped: Collection[str] = (),
        edited: Mapping[str, Entry] | None = None,
        skipped: Mapping[str, str] | None = None,
        **state: Any,
    ) -> None:
        """Drop images, give others new entries by their old paths, and change the state."""
        edited = edited or {}
        state |= {"label_model": None} if dropped else {}
        with self._commit(changes=self.state.changes + len(dropped), **state):
            self._execute_many("DELETE FROM images WHERE path = ?", _paths(dropped))
            numbers = [self.catalog.value(f"SELECT {_IMAGE}", *path) for path in _paths(edited)]
            # Two photos may have swapped names, so each first takes one that no file can have.
            self._execute_many("UPDATE images SET path = id WHERE id = ?", zip(numbers))
            self._execute_many(
                f"UPDATE images SET ({ENTRY_COLUMNS}) = ({_MARKS}) WHERE id = ?",
                [(*entry.to_row(), n) for entry, n in zip(edited.values(), numbers, strict=True)],
            )
            self._keep_typed_labels(entry.path for entry in edited.values())
            if skipped is not None:
                self._execute("DELETE FROM skipped")
                rows = [(as_bytes(path), reason) for path, reason in skipped.items()]
                self._execute_many("INSERT INTO skipped VALUES (?, ?)", rows)

    def add_segment(
        self,
        generation: StoredModel,
        paths: Sequence[str],
        columns: Mapping[str, Iterable[np.ndarray]],
        entries: Sequence[Entry] = (),
    ) -> None:
        """Give these images new rows. `entries` are for those among them that are new."""
        files = write_folder(self.folder, SEGMENTS, columns, len(paths))
        # What was fitted to the labels knows the images by their rows.
        with self._commit(files, changes=self.state.changes + len(entries), label_model=None):
            new = _paths(entry.path for entry in entries)
            self._execute_many(f"DELETE FROM places WHERE image = {_IMAGE}", new)
            self._execute_many(_UPSERT, map(Entry.to_row, entries))
            self._keep_typed_labels(entry.path for entry in entries)
            self._execute_many(
                f"""DELETE FROM places WHERE image = {_IMAGE}
                    AND (SELECT generation FROM segments WHERE id = segment) = ?""",
                ((*path, generation.folder) for path in _paths(paths)),
            )
            segment = self._execute(
                "INSERT INTO segments VALUES (NULL, ?, ?, ?)",
                (files[0].folder, generation.folder, len(paths)),
            ).lastrowid
            self._execute_many(
                f"INSERT INTO places VALUES (?, ?, {_IMAGE})",
                ((segment, row, *path) for row, path in enumerate(_paths(paths))),
            )

    def type_labels(self, labels: Mapping[str, str | None], **state: Any) -> None:
        """Give images, by their paths, labels that no update changes. None is for no label."""
        rows = [(label and as_bytes(label), as_bytes(path)) for path, label in labels.items()]
        with self._commit(label_model=None, **state):
            self._execute_many(
                "REPLACE INTO typed_labels SELECT id, content, size, ? FROM images WHERE path = ?",
                rows,
            )
            self._keep_typed_labels(labels)

    def merge_class(self, old: str, new: str) -> None:
        """Photos that the source of labels gives `old` later will get `new` too."""
        merged = {key: new if name == old else name for key, name in self.state.merged.items()}
        merged = {key: name for key, name in (merged | {old: new}).items() if key != name}
        with self._commit(label_model=None, merged=merged):
            for table in "images", "typed_labels":
                query = f"UPDATE {table} SET label = ? WHERE label = ?"
                self._execute(query, (as_bytes(new), as_bytes(old)))

    def tell_apart(self, contents: Sequence[str]) -> None:
        """No two of these are to be reported as duplicates."""
        pairs = set(itertools.combinations(sorted(map(bytes.fromhex, contents)), 2))
        with self._commit():
            self._execute_many("REPLACE INTO not_duplicates VALUES (?, ?)", pairs)

    def add_model(
        self, role: str, structure: Any, arrays: Mapping[str, np.ndarray], covers: int
    ) -> StoredModel:
        """Store a flattened pytree as the attribute `role` of the state."""
        files = write_folder(self.folder, MODELS, {name: [a] for name, a in arrays.items()})
        model = StoredModel(files[0].folder, structure, covers)
        with self._commit(files, **{role: model}):
            return model

    def add_files(self, files: Sequence[StoredFile], **state: Any) -> None:
        """List files that the new state refers to."""
        with self._commit(files, **state):
            return

    def drop_segments(self, folders: Collection[str], **state: Any) -> list[str]:
        """Drop these segments, and the images that this leaves with no rows. Returns those."""
        assert self.state.generation
        with self._commit(**state):
            self._execute_many("DELETE FROM segments WHERE folder = ?", zip(folders))
            lost = self.catalog.paths(lacking=self.state.generation.folder)
            self._execute_many("DELETE FROM images WHERE path = ?", _paths(lost))
        return lost

    def drop_column(self, name: str) -> None:
        with self._commit():
            self._execute("DELETE FROM files WHERE name = ?", (name,))

    @contextmanager
    def _commit(self, files: Sequence[StoredFile] = (), **changes: Any) -> Iterator[None]:
        state = dataclasses.replace(self.state, **changes)
        if files:
            sync(self.folder)
        self._execute("BEGIN IMMEDIATE")
        with self.catalog.connection:
            self._execute_many("INSERT INTO files VALUES (?, ?, ?, ?)", files)
            yield
            self._execute("DELETE FROM state")
            self._execute("INSERT INTO state VALUES (?)", (state.to_json(),))
            self._forget_unused([*(m.folder for m in state.models.values()), *state.text_parts])
        self.state = state
        sweep(self.folder, self.catalog.files())

    def _keep_typed_labels(self, paths: Iterable[str]) -> None:
        """Follow edits of these images, and let a label whose image went find it again."""
        if not self.catalog.value("SELECT 1 FROM typed_labels LIMIT 1"):
            return
        for number, content, size in self.catalog.rows(
            "SELECT rowid, content, size FROM typed_labels WHERE image IS NULL"
        ):
            self._execute(
                """UPDATE typed_labels SET image = (
                    SELECT id FROM images WHERE size = ? AND content = ?
                        AND NOT EXISTS (SELECT * FROM typed_labels WHERE image = id)
                ) WHERE rowid = ?""",
                (size, content, number),
            )
        self._execute_many(
            f"""UPDATE typed_labels SET (content, size) =
                (SELECT content, size FROM images WHERE id = image) WHERE image = {_IMAGE}""",
            _paths(paths),
        )
        self._execute(
            """UPDATE images SET label = (SELECT label FROM typed_labels WHERE image = id)
            WHERE id IN (SELECT image FROM typed_labels AS typed
                JOIN images AS own ON image = own.id WHERE typed.label IS NOT own.label)"""
        )

    def _forget_unused(self, folders: list[str]) -> None:
        marks = ", ".join("?" * len(folders))
        self._execute(
            f"""DELETE FROM segments WHERE generation NOT IN ({marks})
                OR NOT EXISTS (SELECT * FROM places WHERE segment = segments.id)""",
            folders,
        )
        self._execute(
            f"""DELETE FROM files
                WHERE folder NOT IN ({marks}) AND folder NOT IN (SELECT folder FROM segments)""",
            folders,
        )


@contextmanager
def locked_catalog(folder: Path) -> Iterator[Catalog]:
    """The catalog, made if need be, with the lock that the system frees if the process dies.

    SQLite's own lock lapses between commits, when a second writer could sweep a segment away.
    """
    _check_destination(folder)
    # It holds the photos' names, and a sketch of each. A folder that the user made keeps its mode.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=_PATIENCE_SECONDS)
    except Timeout as error:
        raise BusyError(
            f"another process is already updating the index in {folder}; wait for it to finish"
        ) from error
    with lock, catalog_errors(folder), closing(connect(folder, "rwc")) as connection:
        # The commit is the journal's deletion, which only EXTRA flushes before files are swept.
        connection.execute("PRAGMA synchronous = EXTRA")
        found = Catalog(folder, connection)
        found.check()  # Files are deleted on the catalog's word.
        if not found.format_version:
            _check_nothing_stored(folder)
            create(connection)
        elif found.format_version < FORMAT_VERSION:
            migrate(connection)
        connection.execute("PRAGMA foreign_keys = ON")
        catalog = Catalog(folder, connection)
        sweep(folder, catalog.files())
        try:
            yield catalog
        except OSError:
            # A half-written segment must not keep a full disk full.
            sweep(folder, catalog.files())
            raise


def _check_destination(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give {option('index')} a new or empty folder")
    # In this order, since a process that started at the same time may be making the catalog.
    if any(p.name != _LOCK for p in folder.glob("[!.]*")) and not (folder / CATALOG).exists():
        raise InputError(
            f"{folder} holds other files and no {CATALOG}; "
            f"give {option('index')} a new or empty folder"
        )


def _check_nothing_stored(folder: Path) -> None:
    if any((folder / SEGMENTS).glob("*")):
        raise InputError(
            f"{folder / CATALOG} is empty, though the index has segments; restore it from a "
            "copy, or index the photos into a new folder"
        )


def _paths(paths: Iterable[str]) -> list[tuple[bytes]]:
    return [(as_bytes(path),) for path in paths]
