"""The catalog's tables, and the way from each earlier format to this one."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.store.values import TYPED, as_bytes

FORMAT_VERSION = 3

# Paths and labels are bytes, because a file's name need not be valid text. A path starts with the
# number of its root. An id is never used twice. What a person typed outlives its image.
_TABLES = {
    "state": "(json TEXT NOT NULL, layout BLOB)",
    "images": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE, size INTEGER,
        modified_ns INTEGER, content BLOB, width INTEGER, height INTEGER, label BLOB,
        taken TEXT, reading INTEGER NOT NULL DEFAULT 1, given BLOB, named_as BLOB, dated TEXT,
        beside INTEGER, origin TEXT, revised INTEGER, arrived INTEGER, length REAL)""",
    "pictures": """(
        image INTEGER REFERENCES images ON DELETE CASCADE, picture INTEGER, time REAL,
        page INTEGER, own_width INTEGER, own_height INTEGER, PRIMARY KEY (image, picture)
        ) WITHOUT ROWID""",
    "segments": "(id INTEGER PRIMARY KEY, folder TEXT, family TEXT, rows INTEGER)",
    "owners": """(
        segment INTEGER REFERENCES segments ON DELETE CASCADE, row INTEGER,
        image INTEGER REFERENCES images ON DELETE CASCADE, picture INTEGER,
        PRIMARY KEY (segment, row, image)) WITHOUT ROWID""",
    "files": "(folder TEXT, name TEXT, bytes INTEGER, sha256 TEXT, family TEXT, stamp TEXT)",
    "skipped": "(path BLOB PRIMARY KEY, reason TEXT)",
    "steps": """(
        number INTEGER PRIMARY KEY, time TEXT, summary BLOB, relabelled INTEGER, undone INTEGER)""",
    "label_changes": "(step INTEGER, anchor INTEGER, label BLOB, predicted INTEGER)",
    "merges": "(step INTEGER, old BLOB, new BLOB, source BLOB)",
    "anchors": """(
        id INTEGER PRIMARY KEY, image INTEGER UNIQUE REFERENCES images ON DELETE SET NULL)""",
    "traces": """(
        anchor INTEGER, path BLOB, size INTEGER, modified_ns INTEGER, content BLOB, width INTEGER,
        height INTEGER, taken TEXT, sketch BLOB, departed INTEGER)""",
    "revisions": "(number INTEGER PRIMARY KEY, token BLOB)",
    "heirs": "(content BLOB PRIMARY KEY, heir INTEGER REFERENCES images ON DELETE CASCADE)",
    "told_apart": "(step INTEGER, content BLOB, image INTEGER)",
}
_INDEXES = {
    "owners_by_image": "owners (image)",
    "images_by_size": "images (size)",
    "images_by_label": "images (label)",
    "images_by_date": "images (coalesce(taken, dated), modified_ns)",
    "images_by_revision": "images (revised) WHERE revised > 0",
    "changes_by_anchor": "label_changes (anchor)",
    "changes_by_step": "label_changes (step)",
    "traces_by_anchor": "traces (anchor)",
}
STANDS = "NOT EXISTS (SELECT * FROM steps WHERE number = step AND undone)"
ADD_SEGMENT = "INSERT INTO segments VALUES (NULL, ?, ?, ?)"
SKETCHES, _MEANINGS = "sketches-1", "meanings-1"
# What was typed before there was a history comes before its first step, and cannot be undone.
_OLD_MERGES, _OLD_LABELS = -1, 0
_NEW_IN_IMAGES = "label, NULL, NULL, NULL, NULL, NULL, NULL, NULL"


def upgrade(connection: sqlite3.Connection, index: Path, version: int) -> None:
    """From that format, or from nothing, in one transaction. Foreign keys must be off."""
    if not version:
        connection.execute("PRAGMA auto_vacuum = FULL")
    with transaction(connection):
        for name, columns in _TABLES.items():
            connection.execute(f"CREATE TABLE IF NOT EXISTS {name} {columns}")
        states = [json.loads(text) for (text,) in connection.execute("SELECT json FROM state")]
        state = states[0] if states else {}
        if version == 1:
            _from_format_1(connection, state)
        if version == 2:
            _rebuild(connection, "images", f"*, {_NEW_IN_IMAGES}")
        if version:
            _from_format_2(connection, index, state)
            _from_typed_labels(connection, state)
            connection.execute("UPDATE state SET json = ?", (json.dumps(state),))
        for name, columns in _INDEXES.items():
            connection.execute(f"CREATE INDEX IF NOT EXISTS {name} ON {columns}")
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


@contextmanager
def transaction(connection: sqlite3.Connection, kind: str = "IMMEDIATE") -> Iterator[None]:
    connection.execute(f"BEGIN {kind}")
    with connection:
        yield


def _from_format_1(connection: sqlite3.Connection, state: dict[str, Any]) -> None:
    """It had one root, and no dates."""
    rooted = "CAST('1/' || path AS BLOB)"
    kept = "size, modified_ns, content, width, height, label"
    _rebuild(connection, "images", f"id, {rooted}, {kept}, NULL, 1, {_NEW_IN_IMAGES}")
    _rebuild(connection, "skipped", f"{rooted}, reason")
    state["roots"] = [[1, *state["roots"]]] if state.get("roots") else []


def _from_format_2(connection: sqlite3.Connection, index: Path, state: dict[str, Any]) -> None:
    """Its sketches lay in the generation's segments, and its meanings were found by content."""
    run = connection.execute
    own = "(SELECT generation FROM segments WHERE segments.folder = files.folder)"
    family = f"CASE name WHEN 'sketches' THEN '{SKETCHES}' WHEN 'meanings' THEN '{_MEANINGS}'"
    _rebuild(connection, "files", f"*, {family} ELSE {own} END, NULL")
    _rebuild(connection, "segments", "*")
    _rebuild(connection, "state", "*, NULL")
    run("INSERT INTO owners SELECT *, 0 FROM places")
    generation = (state.get("generation") or {}).get("folder")
    current = run("SELECT id, folder, rows FROM segments WHERE family = ?", [generation])
    for old, folder, rows in current.fetchall():
        new = run(ADD_SEGMENT, (folder, SKETCHES, rows)).lastrowid
        run("INSERT INTO owners SELECT ?, row, image, 0 FROM places WHERE segment = ?", (new, old))
    places: dict[bytes, Any] = {}
    for folder in state.pop("text_parts", ()):
        with suppress(FileNotFoundError, ValueError, EOFError):  # An update makes those again.
            contents = np.load(index / folder / "contents.npy").tolist()
            new = run(ADD_SEGMENT, (folder, _MEANINGS, len(contents))).lastrowid
            places |= {content: (new, row) for row, content in enumerate(contents)}
    images = run("SELECT id, CAST(lower(hex(content)) AS BLOB) FROM images") if places else ()
    known = [(*places[content], id) for id, content in images if content in places]
    connection.executemany("INSERT INTO owners VALUES (?, ?, ?, 0)", known)
    run("DROP TABLE places")
    if _has_table(connection, "not_duplicates"):
        _from_pairs(connection)
    run("DELETE FROM files WHERE name = 'contents'")
    state["label_revision"] = -1  # So that the next update fits the labels as this release does.
    state["columns"] = [SKETCHES, _MEANINGS] if state.get("text") else [SKETCHES]


def _from_pairs(connection: sqlite3.Connection) -> None:
    """Format 2 told two contents apart at a time, or the files of one content from each other."""
    files: dict[bytes, list[int | None]] = {}
    named = "SELECT first FROM not_duplicates UNION SELECT second FROM not_duplicates"
    for content, id in connection.execute(
        f"SELECT content, id FROM images WHERE content IN ({named})"
    ):
        files.setdefault(content, []).append(id)
    pairs = connection.execute("SELECT * FROM not_duplicates").fetchall()
    rows = (
        (decision, content, id)
        for decision, pair in enumerate(pairs, 1)
        for content in set(pair)
        for id in files.get(content, [None])[: None if pair[0] == pair[1] else 1]
    )
    connection.executemany("INSERT INTO told_apart VALUES (?, ?, ?)", rows)
    step = "INSERT INTO steps SELECT DISTINCT step, '', ?, 0, NULL FROM told_apart"
    connection.execute(step, [b"told two photos apart"])
    connection.execute("DROP TABLE not_duplicates")


def _from_typed_labels(connection: sqlite3.Connection, state: dict[str, Any]) -> None:
    """Format 2 kept the outcome alone: each typed label, and where each merged class ended."""
    run, source = connection.execute, state.get("labels")
    merged = {as_bytes(old): as_bytes(new) for old, new in state.pop("merged", {}).items()}
    rows = ((_OLD_MERGES, *pair, source and as_bytes(source)) for pair in merged.items())
    connection.executemany("INSERT INTO merges VALUES (?, ?, ?, ?)", rows)
    # A name that was merged away, and then given to another class, must not be merged again.
    reused = [(old, new) for old, new in merged.items() if new in merged]
    connection.executemany("UPDATE images SET given = ? WHERE label = ?", reused)
    if not _has_table(connection, "typed_labels"):
        return
    run("INSERT INTO anchors SELECT rowid, image FROM typed_labels")
    run("INSERT INTO label_changes SELECT ?, rowid, label, FALSE FROM typed_labels", [_OLD_LABELS])
    waiting = "SELECT rowid, size, content FROM typed_labels WHERE image IS NULL"
    run(f"INSERT INTO traces (anchor, size, content) {waiting}")
    run(
        "UPDATE images SET given = NULL, origin = ? WHERE id IN (SELECT image FROM anchors)",
        [TYPED],
    )
    run("DROP TABLE typed_labels")


def _has_table(connection: sqlite3.Connection, name: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [name]).fetchone())


def _rebuild(connection: sqlite3.Connection, table: str, columns: str) -> None:
    connection.execute(f"CREATE TABLE rebuilt {_TABLES[table]}")
    connection.execute(f"INSERT INTO rebuilt SELECT {columns} FROM {table}")
    # The ids of images that have gone stay used.
    connection.execute(
        """UPDATE sqlite_sequence SET seq = (
            SELECT max(seq) FROM sqlite_sequence WHERE name IN (?, 'rebuilt')
        ) WHERE name = 'rebuilt'""",
        [table],
    )
    connection.execute(f"DROP TABLE {table}")
    connection.execute(f"ALTER TABLE rebuilt RENAME TO {table}")
