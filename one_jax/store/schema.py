"""The catalog's tables, and the way from each earlier format to this one."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

FORMAT_VERSION = 2

# Paths and labels are bytes, because a file's name need not be valid text. A path starts with the
# number of its root. An id is never used twice.
_IMAGES = """(
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB NOT NULL UNIQUE, size INTEGER,
    modified_ns INTEGER, content BLOB, width INTEGER, height INTEGER, label BLOB,
    taken TEXT, reading INTEGER NOT NULL DEFAULT 1
)"""
_SINCE_FORMAT_1 = """
CREATE TABLE state (json TEXT NOT NULL);
CREATE TABLE segments (id INTEGER PRIMARY KEY, folder TEXT, generation TEXT, rows INTEGER);
CREATE TABLE places (
    segment INTEGER REFERENCES segments ON DELETE CASCADE, row INTEGER,
    image INTEGER REFERENCES images ON DELETE CASCADE, PRIMARY KEY (segment, row)
) WITHOUT ROWID;
CREATE INDEX places_by_image ON places (image);
CREATE TABLE files (folder TEXT, name TEXT, bytes INTEGER, sha256 TEXT);
CREATE TABLE skipped (path BLOB PRIMARY KEY, reason TEXT)
"""
# What a person typed cannot be made again. It outlives its image, and waits for that content.
_SINCE_FORMAT_2 = f"""
CREATE INDEX images_by_size ON images (size);
CREATE TABLE typed_labels (
    image INTEGER UNIQUE REFERENCES images ON DELETE SET NULL, content BLOB, size INTEGER,
    label BLOB
);
CREATE TABLE not_duplicates (first BLOB, second BLOB, PRIMARY KEY (first, second)) WITHOUT ROWID;
PRAGMA user_version = {FORMAT_VERSION}
"""


def create(connection: sqlite3.Connection) -> None:
    connection.execute("PRAGMA auto_vacuum = FULL")
    with _transaction(connection):
        _run(connection, f"CREATE TABLE images {_IMAGES}; {_SINCE_FORMAT_1}; {_SINCE_FORMAT_2}")


def migrate(connection: sqlite3.Connection) -> None:
    """From format 1, in one transaction. Foreign keys must be off, or places would be dropped."""
    rooted = "CAST('1/' || path AS BLOB)"
    with _transaction(connection):
        _run(
            connection,
            f"""CREATE TABLE new_images {_IMAGES};
            INSERT INTO new_images SELECT
                id, {rooted}, size, modified_ns, content, width, height, label, NULL, 1 FROM images;
            DROP TABLE images;
            ALTER TABLE new_images RENAME TO images;
            UPDATE skipped SET path = CAST(path AS TEXT);
            UPDATE skipped SET path = {rooted}""",
        )
        for (text,) in connection.execute("SELECT json FROM state").fetchall():
            state = json.loads(text)
            state["roots"] = [[1, *state["roots"]]] if state["roots"] else []
            connection.execute("UPDATE state SET json = ?", (json.dumps(state),))
        _run(connection, _SINCE_FORMAT_2)


@contextmanager
def _transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def _run(connection: sqlite3.Connection, script: str) -> None:
    """Not `executescript`, which commits first."""
    for statement in script.split(";"):
        connection.execute(statement)
