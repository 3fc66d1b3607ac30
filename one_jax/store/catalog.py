"""The SQLite catalog: which images there are, and where their rows lie in which files."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from one_jax.errors import InputError, index_command
from one_jax.io.folders import Stamp
from one_jax.settings import DESCRIPTOR_VERSION
from one_jax.store.state import State

FORMAT_VERSION = 1
CATALOG = "catalog.sqlite"
_BUSY_SECONDS = 60

# Paths and labels are bytes, because a file's name need not be valid text.
SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
BEGIN;
CREATE TABLE state (json TEXT NOT NULL);
CREATE TABLE images (
    id INTEGER PRIMARY KEY, path BLOB NOT NULL UNIQUE, size INTEGER, modified_ns INTEGER,
    content BLOB, width INTEGER, height INTEGER, label BLOB
);
CREATE INDEX images_by_size ON images (size);
CREATE TABLE segments (id INTEGER PRIMARY KEY, folder TEXT, generation TEXT, rows INTEGER);
CREATE TABLE places (
    segment INTEGER REFERENCES segments ON DELETE CASCADE, row INTEGER,
    image INTEGER REFERENCES images ON DELETE CASCADE, PRIMARY KEY (segment, row)
) WITHOUT ROWID;
CREATE INDEX places_by_image ON places (image);
CREATE TABLE files (folder TEXT, name TEXT, bytes INTEGER, sha256 TEXT);
CREATE TABLE skipped (path BLOB PRIMARY KEY, reason TEXT);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
ENTRY_COLUMNS = "path, size, modified_ns, content, width, height, label"


class Entry(NamedTuple):
    """An indexed photo. `path` is relative to the photos' folder, and `size` is upright."""

    path: str
    stamp: Stamp
    content: str
    size: tuple[int, int]
    label: str | None

    def to_row(self) -> tuple[Any, ...]:
        label = self.label and as_bytes(self.label)
        return as_bytes(self.path), *self.stamp, bytes.fromhex(self.content), *self.size, label

    @classmethod
    def from_row(cls, row: Any) -> "Entry":
        path, size, modified, content, width, height, label = row
        stamp = Stamp(size, modified)
        return cls(as_text(path), stamp, content.hex(), (width, height), label and as_text(label))


class Segment(NamedTuple):
    """An immutable folder of columns. `live` of its `rows` still belong to an image."""

    id: int
    folder: str
    rows: int
    live: int
    columns: frozenset[str]
    bytes: int


class StoredFile(NamedTuple):
    folder: str
    name: str
    bytes: int
    sha256: str


class Catalog:
    """Reads an open catalog. `Writer` changes it."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self.connection = folder, connection
        self.format_version = self.value("PRAGMA user_version")
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"the index in {folder} has format version {self.format_version}, and this "
                f"release reads up to {FORMAT_VERSION}; upgrade one_jax"
            )

    @classmethod
    def copy_of(cls, folder: Path) -> "Catalog":
        """The last committed state, in memory, so that a reader never holds up the writer."""
        if not (folder / CATALOG).is_file():
            raise no_index(folder)
        copy = sqlite3.connect(":memory:", check_same_thread=False)
        with catalog_errors(folder), closing(connect(folder, "rw")) as source:
            source.backup(copy)
            return cls(folder, copy)

    def value(self, query: str, *parameters: Any) -> Any:
        row = self.connection.execute(query, parameters).fetchone()
        return row and row[0]

    def state(self) -> State | None:
        text = self.format_version and self.value("SELECT json FROM state")
        state = State.from_json(text) if text else None
        if state and state.descriptor_version > DESCRIPTOR_VERSION:
            raise InputError(
                f"the index in {self.folder} has descriptor version {state.descriptor_version}, "
                f"and this release makes version {DESCRIPTOR_VERSION}; upgrade one_jax"
            )
        return state

    def entries(self) -> dict[str, Entry]:
        rows = self.connection.execute(f"SELECT {ENTRY_COLUMNS} FROM images")
        return {entry.path: entry for entry in map(Entry.from_row, rows)}

    def paths(self, lacking: str | None = None) -> list[str]:
        """Of all images, or of those with no rows in the generation `lacking`."""
        query = """
            SELECT path FROM images WHERE ? IS NULL OR id NOT IN
                (SELECT image FROM places JOIN segments ON segment = id WHERE generation = ?)
        """
        return [as_text(path) for (path,) in self.connection.execute(query, (lacking, lacking))]

    def count(self) -> int:
        return int(self.value("SELECT count(*) FROM images"))

    def files(self) -> list[StoredFile]:
        return [StoredFile(*row) for row in self.connection.execute("SELECT * FROM files")]

    def skipped(self) -> dict[str, str]:
        rows = self.connection.execute("SELECT path, reason FROM skipped ORDER BY path")
        return {as_text(path): reason for path, reason in rows}

    def segments(self, generation: str) -> list[Segment]:
        query = """
            SELECT id, folder, rows, (SELECT count(*) FROM places WHERE segment = segments.id),
                group_concat(name), sum(bytes)
            FROM segments JOIN files USING (folder) WHERE generation = ? GROUP BY id ORDER BY id
        """
        return [
            Segment(number, folder, rows, live, frozenset(names.split(",")), size)
            for number, folder, rows, live, names, size in self.connection.execute(
                query, (generation,)
            )
        ]

    def places(self, segment: Segment) -> dict[int, str]:
        """The path of the image in each live row."""
        query = "SELECT row, path FROM places JOIN images ON image = id WHERE segment = ?"
        return {row: as_text(path) for row, path in self.connection.execute(query, (segment.id,))}

    def photo_folder(self, state: State) -> Path | None:
        """Where the photos are now: they may have moved with the index, or it without them."""
        query = "SELECT path FROM images ORDER BY size LIMIT 64"
        sample = [as_text(path) for (path,) in self.connection.execute(query)]
        roots = (os.path.normpath(self.folder.resolve() / root) for root in state.roots)
        found = {Path(root): sum(os.path.exists(f"{root}/{p}") for p in sample) for root in roots}
        return max(found, key=found.__getitem__) if any(found.values()) else None


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    """Even a reader asks for `rw`, to roll back a killed commit; SQLite settles for less."""
    address = f"{(folder / CATALOG).absolute().as_uri()}?mode={mode}"
    return sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, uri=True)


def no_index(folder: Path) -> InputError:
    return InputError(f"there is no index in {folder}; make one with: {index_command(folder)}")


@contextmanager
def catalog_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            remedy = "restore the index from a copy, or index the photos into a new folder"
        else:
            remedy = "check the free space and the permissions there, then run this again"
        raise InputError(f"cannot use {folder / CATALOG} ({error}); {remedy}") from error


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
