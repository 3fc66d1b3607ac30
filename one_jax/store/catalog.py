"""The SQLite catalog: which images there are, and where their rows lie in which files."""

import os
import sqlite3
import threading
import urllib.parse
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from one_jax.errors import InputError, NoSuchPhotoError, index_command
from one_jax.io.folders import Stamp
from one_jax.settings import DESCRIPTOR_VERSION, READING_VERSION
from one_jax.store.schema import FORMAT_VERSION, migrate
from one_jax.store.state import Root, State

CATALOG = "catalog.sqlite"
ENTRY_COLUMNS = "path, size, modified_ns, content, width, height, label, taken, reading"

_BUSY_SECONDS = 60
_DAMAGE = "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"
# A reader checks a catalog of up to this size whole. In a larger one, it finds what it touches.
_CHECKED_PAGES = 2**12


class Entry(NamedTuple):
    """An indexed photo.

    Attributes:
        path: the number of its root, a slash, and its path within that.
        stamp: the file's, when it was last looked at.
        content: SHA-256.
        size: upright width and height.
        label: typed, or else from the index's source of labels.
        taken: its EXIF date, if it has one.
        reading: the `READING_VERSION` that its rows and its date agree with.
    """

    path: str
    stamp: Stamp
    content: str
    size: tuple[int, int]
    label: str | None
    taken: str | None = None
    reading: int = READING_VERSION

    def to_row(self) -> tuple[Any, ...]:
        (size, time), label = self.stamp, self.label and as_bytes(self.label)
        stamp, content = (
            (size, time if abs(time) < 2**63 else float(time)),
            bytes.fromhex(self.content),
        )
        return as_bytes(self.path), *stamp, content, *self.size, label, self.taken, self.reading

    @classmethod
    def from_row(cls, row: Any) -> "Entry":
        path, size, time, content, width, height, label, *rest = row
        stamp, label = Stamp(size, int(time)), label and as_text(label)
        return cls(as_text(path), stamp, content.hex(), (width, height), label, *rest)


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
        # From Python 3.12, threads that run one query on a connection take each other's rows.
        self._turn = threading.Lock()
        self.format_version = self.value("PRAGMA user_version")
        if self.format_version > FORMAT_VERSION:
            raise InputError(
                f"the index in {folder} has format version {self.format_version}, and this "
                f"release reads up to {FORMAT_VERSION}; upgrade one_jax"
            )

    @classmethod
    def copy_of(cls, folder: Path) -> "Catalog":
        """The last committed state, in memory, so that a reader never holds up the writer.

        An older format is migrated in that copy, and the file stays as it is.
        """
        if not (folder / CATALOG).is_file():
            raise no_index(folder)
        copy = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
        with catalog_errors(folder), closing(connect(folder, "rw")) as source:
            source.backup(copy)
            catalog = cls(folder, copy)
            if catalog.value("PRAGMA page_count") <= _CHECKED_PAGES:
                catalog.check()
            if 0 < catalog.format_version < FORMAT_VERSION:
                migrate(copy)
        return catalog

    def check(self) -> None:
        if (found := self.value("PRAGMA quick_check(1)")) != "ok":
            raise _damaged(self.folder, " ".join(found.split()))

    def rows(self, query: str, *parameters: Any) -> list[Any]:
        with self._turn, catalog_errors(self.folder):
            return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        return next((row[0] for row in self.rows(query, *parameters)), None)

    def state(self) -> State | None:
        text = self.format_version and self.value("SELECT json FROM state")
        try:
            state = State.from_json(text) if text else None
        except (ValueError, TypeError, KeyError) as error:
            raise _damaged(self.folder, f"its settings cannot be read: {error}") from error
        if state and state.descriptor_version > DESCRIPTOR_VERSION:
            raise InputError(
                f"the index in {self.folder} has descriptor version {state.descriptor_version}, "
                f"and this release makes version {DESCRIPTOR_VERSION}; upgrade one_jax"
            )
        return state

    def entries(self) -> dict[str, Entry]:
        rows = self.rows(f"SELECT {ENTRY_COLUMNS} FROM images")
        return {entry.path: entry for entry in map(Entry.from_row, rows)}

    def entry(self, id: int) -> Entry:
        rows = abs(id) < 2**63 and self.rows(f"SELECT {ENTRY_COLUMNS} FROM images WHERE id = ?", id)
        if not rows:
            raise NoSuchPhotoError(id)
        return Entry.from_row(rows[0])

    def told_apart(self, *contents: str) -> bool:
        query = "SELECT 1 FROM not_duplicates WHERE first = ? AND second = ?"
        return bool(self.value(query, *sorted(map(bytes.fromhex, contents))))

    def paths(self, lacking: str | None = None) -> list[str]:
        """Of all images, or of those with no rows in the generation `lacking`."""
        query = """
            SELECT path FROM images WHERE ? IS NULL OR id NOT IN
                (SELECT image FROM places JOIN segments ON segment = id WHERE generation = ?)
        """
        return [as_text(path) for (path,) in self.rows(query, lacking, lacking)]

    def contents(self) -> list[str]:
        return [content.hex() for (content,) in self.rows("SELECT content FROM images")]

    def count(self) -> int:
        return int(self.value("SELECT count(*) FROM images"))

    def files(self) -> list[StoredFile]:
        return [StoredFile(*row) for row in self.rows("SELECT * FROM files")]

    def skipped(self) -> dict[str, str]:
        rows = self.rows("SELECT path, reason FROM skipped ORDER BY path")
        return {as_text(path): reason for path, reason in rows}

    def segments(self, generation: str) -> list[Segment]:
        query = """
            SELECT id, folder, rows, (SELECT count(*) FROM places WHERE segment = segments.id),
                group_concat(name), sum(bytes)
            FROM segments JOIN files USING (folder) WHERE generation = ? GROUP BY id ORDER BY id
        """
        return [
            Segment(number, folder, rows, live, frozenset(names.split(",")), size)
            for number, folder, rows, live, names, size in self.rows(query, generation)
        ]

    def places(self, segment: Segment) -> dict[int, str]:
        """The path of the image in each live row."""
        query = "SELECT row, path FROM places JOIN images ON image = id WHERE segment = ?"
        return {row: as_text(path) for row, path in self.rows(query, segment.id)}

    def sample(self, root: Root) -> dict[str, int]:
        """The sizes of some files of a root, by their paths within it."""
        query = "SELECT path, size FROM images WHERE path > ? AND path < ? LIMIT 64"
        rows = self.rows(query, *(as_bytes(f"{root.number}{after}") for after in "/0"))
        return {as_text(path).partition("/")[2]: size for path, size in rows}

    def typed_labels(self) -> dict[str, str | None]:
        """By path. None is a label that was taken away."""
        query = "SELECT path, typed_labels.label FROM typed_labels JOIN images ON image = id"
        return {as_text(path): label and as_text(label) for path, label in self.rows(query)}


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    """Even a reader asks for `rw`, to roll back a killed commit; SQLite settles for less."""
    address = f"{sqlite_uri((folder / CATALOG).absolute())}?mode={mode}"
    return sqlite3.connect(address, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)


def sqlite_uri(path: PurePath) -> str:
    r"""SQLite refuses a URI that names a host, so a Windows share's goes into the path.

    >>> from pathlib import PureWindowsPath
    >>> [sqlite_uri(PureWindowsPath(path)) for path in (r"\\nas\my photos\c#", r"C:\index")]
    ['file:////nas/my%20photos/c%23', 'file:///C:/index']
    """
    quoted = urllib.parse.quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if quoted.startswith('/') else '/'}{quoted}"


def no_index(folder: Path) -> InputError:
    return InputError(f"there is no index in {folder}; make one with: {index_command(folder)}")


@contextmanager
def catalog_errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "SQLITE_ERROR").startswith(_DAMAGE):
            raise _damaged(folder, str(error)) from error
        remedy = "check the free space and the permissions there, then run this again"
        raise InputError(f"cannot use {folder / CATALOG} ({error}); {remedy}") from error


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(
        f"{folder / CATALOG} is damaged ({reason:.200}); "
        "restore the index from a copy, or index the photos into a new folder"
    )


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
