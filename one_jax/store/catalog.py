"""The SQLite catalog: which images there are, and where their rows lie in which files."""

import os
import sqlite3
import threading
import urllib.parse
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path, PurePath
from typing import Any

from one_jax.errors import InputError, NoSuchPhotoError, index_command
from one_jax.io.decoding import Place
from one_jax.settings import DESCRIPTOR_VERSION
from one_jax.store.records import ENTRY_COLUMNS, Entry, Segment, StoredFile
from one_jax.store.schema import FORMAT_VERSION, STANDS, transaction, upgrade
from one_jax.store.selection import EVERY_IMAGE, Condition, is_named, within
from one_jax.store.state import State
from one_jax.store.values import PREDICTED, TYPED, as_bytes, as_text

CATALOG = "catalog.sqlite"

_OPTIONS: dict[str, Any] = {"timeout": 60, "isolation_level": None, "uri": True}
_DAMAGE = "SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR"
# A catalog of up to this size is checked whenever it is opened. A larger one, before a deletion.
_CHECKED_PAGES = 2**12


class Catalog:
    """Reads an open catalog. `Writer` changes it."""

    def __init__(self, folder: Path, connection: sqlite3.Connection) -> None:
        self.folder, self.connection = folder, connection
        # From Python 3.12, threads that run one query on a connection take each other's rows.
        self._turn, self._checked = threading.RLock(), False
        connection.create_function("is_named", 2, is_named, deterministic=True)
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
        copy = sqlite3.connect(":memory:", check_same_thread=False, **_OPTIONS)
        with catalog_errors(folder), closing(connect(folder, "rw")) as source:
            source.backup(copy)
            catalog = cls(folder, copy).upgraded()
            # A writer that has migrated it meanwhile has deleted files that this one needed.
            current = cls(folder, source).format_version == catalog.format_version
        return catalog if current else cls.copy_of(folder)

    def upgraded(self) -> "Catalog":
        """`format_version` stays what it was found to be."""
        if self.format_version < FORMAT_VERSION or self.pages() <= _CHECKED_PAGES:
            self.check()
        if self.format_version < FORMAT_VERSION:
            try:
                upgrade(self.connection, self.folder, self.format_version)
            except (ValueError, TypeError, AttributeError) as error:
                raise _damaged(self.folder, f"its settings cannot be read: {error}") from error
        return self

    def catch_up(self) -> bool:
        """Bring a copy up to date, and say so, if nothing has changed but what a person typed."""
        if self.format_version < FORMAT_VERSION or not (self.folder / CATALOG).is_file():
            return False
        run = self.connection.execute
        with self._turn, catalog_errors(self.folder):
            run("ATTACH ? AS disk", (_address(self.folder, "rw"),))
            try:
                with transaction(self.connection, "DEFERRED"):
                    if not self._is_behind_disk():
                        return False
                    run(
                        """UPDATE main.images AS own
                        SET (label, origin, revised) = (new.label, new.origin, new.revised)
                        FROM (SELECT * FROM disk.images WHERE revised > ? AND revised > 0) AS new
                        WHERE own.id = new.id""",
                        (self.revision(),),
                    )
                    for table in "anchors", "label_changes", "merges", "told_apart", "revisions":
                        last = self.value(f"SELECT max(rowid) FROM main.{table}") or 0
                        new = f"SELECT * FROM disk.{table} WHERE rowid > {last}"
                        run(f"INSERT INTO main.{table} {new}")
                    for table in "steps", "heirs", "files", "state":
                        run(f"DELETE FROM main.{table}")
                        run(f"INSERT INTO main.{table} SELECT * FROM disk.{table}")
                    return True
            finally:
                run("DETACH disk")

    def _is_behind_disk(self) -> bool:
        """Whether the file has the same images and rows, and all of this copy's history."""
        last = "SELECT * FROM main.revisions ORDER BY number DESC LIMIT 1"
        same = f"""SELECT layout IN (SELECT layout FROM main.state) AND NOT EXISTS (
            SELECT * FROM ({last}) AS own
            WHERE token IS NOT (SELECT token FROM disk.revisions WHERE number = own.number)
        ) FROM disk.state"""
        return bool(self.value("PRAGMA disk.user_version") == FORMAT_VERSION and self.value(same))

    def layout(self) -> bytes:
        """A token that changes with the images and their rows."""
        return bytes(self.value("SELECT layout FROM state") or b"")

    def revision(self) -> int:
        """It rises whenever a person changes a label."""
        return int(self.value("SELECT max(number) FROM revisions") or 0)

    def check(self) -> None:
        if not self._checked and (found := self.value("PRAGMA quick_check(1)")) != "ok":
            raise _damaged(self.folder, " ".join(found.split()))
        self._checked = True

    def is_sound(self) -> bool:
        return bool(self.value("PRAGMA integrity_check") == "ok")

    def pages(self) -> int:
        return int(self.value("PRAGMA page_count"))

    def size(self) -> int:
        return self.pages() * int(self.value("PRAGMA page_size"))

    def select(self, query: str, *parameters: Any) -> list[Any]:
        with self._turn, catalog_errors(self.folder):
            return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        return next((fields[0] for fields in self.select(query, *parameters)), None)

    def state(self) -> State | None:
        text = self.value("SELECT json FROM state")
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

    def entries(self, condition: Condition = EVERY_IMAGE) -> dict[str, Entry]:
        found = self._of_images(ENTRY_COLUMNS, condition)
        return {entry.path: entry for entry in map(Entry.from_fields, found)}

    def entry(self, id: int) -> Entry:
        if abs(id) >= 2**63 or not (found := self.entries(Condition("id = ?", (id,)))):
            raise NoSuchPhotoError(id)
        return found.popitem()[1]

    def paths(self, condition: Condition = EVERY_IMAGE) -> list[str]:
        return [as_text(path) for (path,) in self._of_images("path", condition)]

    def ids(self) -> dict[str, int]:
        """By path."""
        return {as_text(path): id for path, id in self._of_images("path, id", EVERY_IMAGE)}

    def lacking(self, family: str) -> list[str]:
        """The paths of the images that have no rows in it."""
        held = "SELECT image FROM owners JOIN segments ON segment = segments.id WHERE family = ?"
        return self.paths(Condition(f"id NOT IN ({held})", (family,)))

    def contents(self) -> list[str]:
        return [content.hex() for (content,) in self._of_images("content", EVERY_IMAGE)]

    def count(self, condition: Condition = EVERY_IMAGE) -> int:
        return int(self._of_images("count(*)", condition)[0][0])

    def pictures(self, paths: Collection[str] | None = None) -> int:
        """How many all the files have, or those at some paths."""
        if paths is not None:
            return sum(len(self.places(path)) for path in paths)
        return self.count() + int(self.value("SELECT count(*) FROM pictures WHERE picture"))

    def places(self, path: str) -> list[Place]:
        """Of a file's pictures, in the order of their rows."""
        query = """SELECT time, page FROM pictures JOIN images ON image = id
            WHERE path = ? ORDER BY picture"""
        return [Place(*own) for own in self.select(query, as_bytes(path))] or [Place()]

    def has(self, condition: Condition) -> bool:
        return bool(self._of_images("1", condition, "LIMIT 1"))

    def sample(self, root: int) -> dict[str, int]:
        """The sizes of some files of a root, by their paths within it."""
        found = self._of_images("path, size", within(str(root)), "LIMIT 64")
        return {as_text(path).partition("/")[2]: size for path, size in found}

    def classes(self, condition: Condition = EVERY_IMAGE) -> dict[str, int]:
        """How many images have each label."""
        labelled = condition._replace(sql=f"label NOT NULL AND ({condition.sql})")
        found = self._of_images("label, count(*)", labelled, "GROUP BY label")
        return {as_text(label): count for label, count in found}

    def typed_labels(self) -> dict[str, str | None]:
        """By path. None is a label that was taken away."""
        found = self._of_images("path, label", Condition("origin = ?", (TYPED,)))
        return {as_text(path): label and as_text(label) for path, label in found}

    def count_by_origin(self) -> tuple[int, int]:
        """How many labels are typed, and how many predicted."""
        counts = dict(
            self._of_images("origin, count(*)", Condition("label NOT NULL"), "GROUP BY 1")
        )
        return counts.get(TYPED, 0), counts.get(PREDICTED, 0)

    def arrivals(self, since: int) -> dict[str, Entry]:
        """The images that were added or changed once `State.changes` had passed that value."""
        return self.entries(Condition("arrived > ?", (since,)))

    def heirs(self) -> dict[str, int]:
        """By its content, the image that a spare's typed label passes to once the spare is gone."""
        return {content.hex(): heir for content, heir in self.select("SELECT * FROM heirs")}

    def promised_labels(self) -> dict[int, str]:
        """By id, the label that is to pass to each heir."""
        query = """SELECT heir, label FROM images CROSS JOIN heirs USING (content)
            WHERE label NOT NULL AND origin = ?"""
        return {heir: as_text(label) for heir, label in self.select(query, TYPED)}

    def told_apart(self) -> dict[int, list[tuple[str, int | None]]]:
        """By the number of each decision, the content and id that each of its files had."""
        found: dict[int, list[tuple[str, int | None]]] = {}
        query = f"SELECT * FROM told_apart WHERE {STANDS} ORDER BY rowid"
        for decision, content, id in self.select(query):
            found.setdefault(decision, []).append((content.hex(), id))
        return found

    def undated(self) -> list[str]:
        """Format 1 kept no dates."""
        return self.paths(Condition("reading = 1 AND taken IS NULL"))

    def note_dates(self, dates: Mapping[str, str | None]) -> None:
        """In a reader's copy, by path."""
        for path, date in dates.items():
            self.select("UPDATE images SET taken = ? WHERE path = ?", date, as_bytes(path))

    def files(self) -> list[StoredFile]:
        return [StoredFile(*fields) for fields in self.select("SELECT * FROM files")]

    def skipped(self) -> dict[str, str]:
        found = self.select("SELECT path, reason FROM skipped ORDER BY path")
        return {as_text(path): reason for path, reason in found}

    def segments(self, family: str) -> list[Segment]:
        query = """
            SELECT id, folder, rows, (SELECT count(*) FROM owners WHERE segment = segments.id),
                group_concat(name), sum(bytes)
            FROM segments JOIN files USING (folder, family) WHERE family = ? GROUP BY id ORDER BY id
        """
        return [
            Segment(id, folder, family, rows, live, frozenset(names.split(",")), size)
            for id, folder, rows, live, names, size in self.select(query, family)
        ]

    def _of_images(self, columns: str, condition: Condition, end: str = "") -> list[Any]:
        query = f"SELECT {columns} FROM images WHERE {condition.sql} {end}"
        return self.select(query, *condition.parameters)


def connect(folder: Path, mode: str) -> sqlite3.Connection:
    return sqlite3.connect(_address(folder, mode), **_OPTIONS)


def _address(folder: Path, mode: str) -> str:
    """Even a reader asks for `rw`, to roll back a killed commit; SQLite settles for less."""
    return f"{sqlite_uri((folder / CATALOG).absolute())}?mode={mode}"


def sqlite_uri(path: PurePath) -> str:
    r"""SQLite refuses a URI that names a host, so a Windows share's goes into the path.

    >>> from pathlib import PureWindowsPath
    >>> [sqlite_uri(PureWindowsPath(path)) for path in (r"\\nas\my photos\c#", r"C:\index")]
    ['file:////nas/my%20photos/c%23', 'file:///C:/index']
    """
    quoted = urllib.parse.quote(os.fsencode(path.as_posix()), safe="/:")
    return f"file://{'' if quoted.startswith('/') else '/'}{quoted}"


def no_index(folder: Path) -> InputError:
    remedy = index_command(folder, "FOLDER")
    return InputError(f"there is no index in {folder}; make one with: {remedy}")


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
