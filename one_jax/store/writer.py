"""The one writer of an index. Files are flushed first, and then one transaction lists them."""

import dataclasses
import os
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.errors import InputError, index_command
from one_jax.io.files import sync
from one_jax.io.pictures import Place
from one_jax.store.catalog import CATALOG, Catalog, no_index
from one_jax.store.family import Family
from one_jax.store.files import MODELS, SEGMENTS, Columns, damaged_files, write_folder
from one_jax.store.locking import locked_catalog, sweep
from one_jax.store.records import ENTRY_COLUMNS, Entry, Segment, StoredFile
from one_jax.store.schema import ADD_SEGMENT, transaction
from one_jax.store.state import State, StoredModel
from one_jax.store.values import as_bytes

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

    def checked_rows(self, segments: Sequence[Segment]) -> Family:
        """To copy from, so damage must not pass for new files' content."""
        self.check_files({(segment.folder, segment.family) for segment in segments})
        return Family(self.catalog, segments)

    def check_files(self, parts: Collection[tuple[str, str | None]]) -> None:
        """Those of some folders and families."""
        files = (file for file in self.catalog.files() if (file.folder, file.family) in parts)
        for file in damaged_files(self.folder, files):
            raise InputError(
                f"{self.folder / file.folder / file.name}.npy is damaged; repair it with: "
                + index_command(self.folder, switch="rehash")
            )

    def edit(
        self,
        dropped: Collection[str] = (),
        edited: Collection[Entry] = (),
        skipped: Mapping[str, str] | None = None,
        **state: Any,
    ) -> None:
        """Drop images, give others new entries by their ids, and change the state."""
        ids = [entry.id for entry in edited]
        state |= {"label_model": None} if dropped else {}
        with self._commit(changes=self.state.changes + len(dropped), **state):
            self._execute_many("DELETE FROM images WHERE path = ?", _paths(dropped))
            # Two photos may have swapped names, so each first takes one that no file can have.
            self._execute_many("UPDATE images SET path = id WHERE id = ?", zip(ids))
            self._execute_many(
                f"UPDATE images SET ({ENTRY_COLUMNS}) = ({_MARKS}) WHERE id = ?",
                [(*entry.to_fields(), entry.id) for entry in edited],
            )
            self._keep_typed_labels(entry.path for entry in edited)
            if skipped is not None:
                self._execute("DELETE FROM skipped")
                rows = [(as_bytes(path), reason) for path, reason in skipped.items()]
                self._execute_many("INSERT INTO skipped VALUES (?, ?)", rows)

    def add_rows(
        self,
        counts: Mapping[str, int],
        families: Mapping[str, Columns],
        new: Sequence[Sequence[Entry]] = (),
    ) -> None:
        """Give some paths that many rows each, in place of those that they had in these families.

        `new` has the pictures of those that are new or changed, which lose all their other rows.
        """
        owners = [(as_bytes(path), n) for path, count in counts.items() for n in range(count)]
        files = write_folder(self.folder, SEGMENTS, families)
        # What was fitted to the labels knows the images by their rows.
        with self._commit(files, changes=self.state.changes + len(new), label_model=None):
            self._replace_images(new)
            for family in families:
                self._execute_many(
                    f"""DELETE FROM owners WHERE image = {_IMAGE}
                        AND (SELECT family FROM segments WHERE id = segment) = ?""",
                    ((*path, family) for path in _paths(counts)),
                )
                fields = files[0].folder, family, len(owners)
                segment = self._execute(ADD_SEGMENT, fields)
                self._execute_many(
                    f"INSERT INTO owners VALUES (?, ?, {_IMAGE}, ?)",
                    ((segment.lastrowid, row, *owner) for row, owner in enumerate(owners)),
                )

    def type_labels(self, labels: Mapping[str, str | None]) -> None:
        """Give images, by their paths, labels that no update changes. None is for no label."""
        rows = [(label and as_bytes(label), as_bytes(path)) for path, label in labels.items()]
        with self._commit(keeps_layout=True, label_model=None):
            typed = "SELECT id, content, size, ? FROM images WHERE path = ?"
            self._execute_many(f"REPLACE INTO typed_labels {typed}", rows)
            self._keep_typed_labels(labels)

    def merge_class(self, old: str, new: str) -> None:
        """Photos that the source of labels gives `old` later will get `new` too."""
        merged = {key: new if name == old else name for key, name in self.state.merged.items()}
        merged = {key: name for key, name in (merged | {old: new}).items() if key != name}
        with self._commit(label_model=None, merged=merged):
            for table in "images", "typed_labels":
                query = f"UPDATE {table} SET label = ? WHERE label = ?"
                self._execute(query, (as_bytes(new), as_bytes(old)))

    def name_heirs(self, heirs: Mapping[str, int]) -> None:
        """As in `Catalog.heirs`."""
        rows = [(bytes.fromhex(content), heir) for content, heir in heirs.items()]
        with self._commit(keeps_layout=True):
            self._execute_many("REPLACE INTO heirs SELECT ?, id FROM images WHERE id = ?", rows)

    def tell_apart(self, entries: Iterable[Entry]) -> int:
        """No two of these are to be reported as duplicates. Returns the decision's number."""
        with self._commit(keeps_layout=True):
            number = 1 + (self.catalog.value("SELECT max(decision) FROM told_apart") or 0)
            rows = ((number, bytes.fromhex(entry.content), entry.id) for entry in entries)
            self._execute_many("INSERT INTO told_apart VALUES (?, ?, ?)", rows)
        return number

    def take_back(self, decisions: Iterable[int]) -> None:
        with self._commit(keeps_layout=True):
            self._execute_many("DELETE FROM told_apart WHERE decision = ?", zip(decisions))

    def add_model(
        self, role: str, structure: Any, arrays: Mapping[str, np.ndarray], covers: int
    ) -> StoredModel:
        """Store a flattened pytree as the attribute `role` of the state."""
        columns = {name: [array] for name, array in arrays.items()}
        files = write_folder(self.folder, MODELS, {None: columns})
        model = StoredModel(files[0].folder, structure, covers)
        with self._commit(files, keeps_layout=role == "label_model", **{role: model}):
            return model

    def restamp(self, files: Iterable[StoredFile]) -> None:
        with self._commit(keeps_layout=True):
            query = "UPDATE files SET stamp = ? WHERE folder = ? AND name = ?"
            self._execute_many(query, ((file.stamp, file.folder, file.name) for file in files))

    def drop_segments(self, parts: Collection[tuple[str, str | None]], **state: Any) -> list[str]:
        """By folder and family. Returns the images that this leaves with no rows, which go too."""
        assert self.state.generation
        with self._commit(**state):
            self._execute_many("DELETE FROM segments WHERE folder = ? AND family = ?", parts)
            lost = self.catalog.lacking(self.state.generation.folder)
            self._execute_many("DELETE FROM images WHERE path = ?", _paths(lost))
        return lost

    def drop_column(self, name: str) -> None:
        with self._commit():
            self._execute("DELETE FROM files WHERE name = ?", (name,))

    @contextmanager
    def _commit(
        self, files: Sequence[StoredFile] = (), keeps_layout: bool = False, **changes: Any
    ) -> Iterator[None]:
        """If it `keeps_layout`, no image or row changes, and a reader's copy can `catch_up`."""
        state = dataclasses.replace(self.state, **changes)
        if files:
            sync(self.folder)
        with transaction(self.catalog.connection):
            layout = keeps_layout and self.catalog.value("SELECT layout FROM state")
            self._execute_many("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", files)
            yield
            self._execute("DELETE FROM state")
            fields = state.to_json(), layout or uuid.uuid4().bytes
            self._execute("INSERT INTO state VALUES (?, ?)", fields)
            self._forget_unused(state)
        self.state = state
        sweep(self.catalog)

    def _replace_images(self, images: Sequence[Sequence[Entry]]) -> None:
        paths = [pictures[0].path for pictures in images]
        for table in "owners", "pictures":
            self._execute_many(f"DELETE FROM {table} WHERE image = {_IMAGE}", _paths(paths))
        self._execute_many(_UPSERT, (pictures[0].to_fields() for pictures in images))
        placed = (
            (as_bytes(own.path), number, *own.place, *own.size)
            for pictures in images
            for number, own in enumerate(pictures)
            if own.place != Place()
        )
        self._execute_many(f"INSERT INTO pictures VALUES ({_IMAGE}, ?, ?, ?, ?, ?)", placed)
        self._keep_typed_labels(paths)

    def _keep_typed_labels(self, paths: Iterable[str]) -> None:
        """Follow edits of these images, and let a label whose image went find it, or its heir."""
        if not self.catalog.value("SELECT 1 FROM typed_labels LIMIT 1"):
            return
        self._execute(
            """INSERT OR IGNORE INTO typed_labels
            SELECT id, images.content, images.size, typed.label FROM typed_labels AS typed
            JOIN heirs USING (content) JOIN images ON id = heir WHERE image IS NULL"""
        )
        waiting = "SELECT rowid, content, size FROM typed_labels WHERE image IS NULL"
        for number, content, size in self.catalog.select(waiting):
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

    def _forget_unused(self, state: State) -> None:
        models = [model.folder for model in state.models.values()]
        self._execute(
            f"""DELETE FROM segments WHERE family NOT IN ({", ".join("?" * len(state.families))})
                OR NOT EXISTS (SELECT * FROM owners WHERE segment = segments.id)""",
            state.families,
        )
        self._execute(
            f"""DELETE FROM files WHERE folder NOT IN ({", ".join("?" * len(models))})
                AND (folder, coalesce(family, '')) NOT IN (SELECT folder, family FROM segments)""",
            models,
        )


@contextmanager
def writing(index: str | os.PathLike[str]) -> Iterator[Writer]:
    """The writer of an index that is there already."""
    if not ((store := Path(index).expanduser()) / CATALOG).is_file():
        raise no_index(store)
    with locked_catalog(store) as catalog:
        if (state := catalog.state()) is None:
            raise no_index(store)
        yield Writer(catalog, state)


def _paths(paths: Iterable[str]) -> list[tuple[bytes]]:
    return [(as_bytes(path),) for path in paths]
