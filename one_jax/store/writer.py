"""The one writer of an index. Files are flushed first, and then one transaction lists them."""

import dataclasses
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from one_jax.errors import InputError, index_command
from one_jax.io.decoding import Place
from one_jax.io.files import sync
from one_jax.store.anchors import Reunion, attach, leave_traces
from one_jax.store.catalog import Catalog
from one_jax.store.family import Family
from one_jax.store.files import MODELS, SEGMENTS, Columns, damaged_files, write_folder
from one_jax.store.history import relabel
from one_jax.store.locking import sweep
from one_jax.store.records import FILE_COLUMNS, Entry, Segment, StoredFile
from one_jax.store.schema import ADD_SEGMENT, transaction
from one_jax.store.selection import EVERY_IMAGE, Condition, among
from one_jax.store.state import State, StoredModel
from one_jax.store.values import as_bytes

_IMAGE = "(SELECT id FROM images WHERE path = ?)"
_NEW_VALUES = ", ".join(f"excluded.{column}" for column in FILE_COLUMNS.split(", "))
_MARKS = ", ".join("?" for _ in FILE_COLUMNS.split(", "))
_UPSERT = f"""
    INSERT INTO images ({FILE_COLUMNS}, arrived) VALUES ({_MARKS}, ?) ON CONFLICT (path) DO UPDATE
    SET ({FILE_COLUMNS}, arrived) =
        ({_NEW_VALUES}, iif(content = excluded.content, arrived, excluded.arrived))
"""


class Writer:
    """Every method that changes the index is one commit. People may type labels between two."""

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
        vacated: Collection[str] = (),
        **state: Any,
    ) -> int:
        """Drop images, give others new entries by their ids, and change the state.

        The `vacated` paths are those of renamed images, and hold new files that may be their edits.
        Returns how many labels have changed.
        """
        ids, source = [entry.id for entry in edited], state.get("labels", self.state.labels)
        # Merges hold for the source that they were made of.
        touched = among("images.id", ids) if source == self.state.labels else EVERY_IMAGE
        state |= {"label_model": None} if dropped else {}
        with self._commit(changes=self.state.changes + self.catalog.pictures(dropped), **state):
            leave_traces(self.catalog, vacated, self.state.changes, detach=False)
            self._drop(dropped)
            # Two photos may have swapped names, so each first takes one that no file can have.
            self._execute_many("UPDATE images SET path = id WHERE id = ?", zip(ids))
            self._execute_many(
                f"UPDATE images SET ({FILE_COLUMNS}) = ({_MARKS}) WHERE id = ?",
                [(*entry.to_fields(), entry.id) for entry in edited],
            )
            relabelled = self._relabel(source, touched)
            if skipped is not None:
                self._execute("DELETE FROM skipped")
                rows = [(as_bytes(path), reason) for path, reason in skipped.items()]
                self._execute_many("INSERT INTO skipped VALUES (?, ?)", rows)
        return relabelled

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
        changes = self.state.changes + sum(map(len, new))
        with self._commit(files, changes=changes, label_model=None):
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

    def reunite(self, reunions: Sequence[Reunion]) -> None:
        """Put anchors on the images that are their pictures. All arrivals have been looked at."""
        with self._commit(keeps_layout=not reunions, sought=self.state.changes):
            for reunion in reunions:
                attach(self.catalog, reunion)
            self._relabel(self.state.labels, among("images.id", (own.image for own in reunions)))

    def add_model(
        self, role: str, structure: Any, arrays: Mapping[str, np.ndarray], covers: int, **state: Any
    ) -> StoredModel:
        """Store a flattened pytree as the attribute `role` of the state."""
        columns = {name: [array] for name, array in arrays.items()}
        files = write_folder(self.folder, MODELS, {None: columns})
        model = StoredModel(files[0].folder, structure, covers)
        with self._commit(files, keeps_layout=role == "label_model", **{role: model}, **state):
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
            self._drop(lost)
        return lost

    def drop_family(self, family: str, **state: Any) -> None:
        with self._commit(**state):
            self._execute("DELETE FROM segments WHERE family = ?", (family,))

    def drop_column(self, name: str) -> None:
        with self._commit():
            self._execute("DELETE FROM files WHERE name = ?", (name,))

    @contextmanager
    def _commit(
        self, files: Sequence[StoredFile] = (), keeps_layout: bool = False, **changes: Any
    ) -> Iterator[None]:
        """If it `keeps_layout`, no image or row changes, and a reader's copy can `catch_up`."""
        self._stales_fit = False
        if files:
            sync(self.folder)
        with transaction(self.catalog.connection):
            layout = keeps_layout and self.catalog.layout()
            self._execute_many("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", files)
            yield
            changes |= {"label_model": None} if self._stales_fit else {}
            state = dataclasses.replace(self.state, **changes)
            self._execute("DELETE FROM state")
            fields = state.to_json(), layout or uuid.uuid4().bytes
            self._execute("INSERT INTO state VALUES (?, ?)", fields)
            self._forget_unused(state)
        self.state = state
        sweep(self.catalog)

    def _replace_images(self, images: Sequence[Sequence[Entry]]) -> None:
        paths = [pictures[0].path for pictures in images]
        other = "SELECT 1 FROM images WHERE path = ? AND content != ?"
        contents = ((own[0].path, bytes.fromhex(own[0].content)) for own in images)
        changed = (p for p, content in contents if self.catalog.value(other, as_bytes(p), content))
        leave_traces(self.catalog, changed, self.state.changes)
        for table in "owners", "pictures":
            self._execute_many(f"DELETE FROM {table} WHERE image = {_IMAGE}", _paths(paths))
        self._execute_many(
            _UPSERT, ((*own[0].to_fields(), self.state.changes + 1) for own in images)
        )
        placed = (
            (as_bytes(own.path), number, *own.place, *own.size)
            for pictures in images
            for number, own in enumerate(pictures)
            if own.place != Place()
        )
        self._execute_many(f"INSERT INTO pictures VALUES ({_IMAGE}, ?, ?, ?, ?, ?)", placed)
        ids = [self.catalog.value(f"SELECT {_IMAGE}", *path) for path in _paths(paths)]
        self._relabel(self.state.labels, among("images.id", ids))

    def _drop(self, paths: Collection[str]) -> None:
        leave_traces(self.catalog, paths, self.state.changes)
        self._execute_many("DELETE FROM images WHERE path = ?", _paths(paths))

    def _relabel(self, source: str | None, images: Condition) -> int:
        self._stales_fit = bool(changed := relabel(self.catalog, source, images))
        return changed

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


def _paths(paths: Iterable[str]) -> list[tuple[bytes]]:
    return [(as_bytes(path),) for path in paths]
