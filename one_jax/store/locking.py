"""Takes the one writer's lock, and clears away what an earlier writer left."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from one_jax.errors import BusyError, InputError, option
from one_jax.store.catalog import CATALOG, Catalog, catalog_errors, connect
from one_jax.store.files import SEGMENTS, delete, unlisted

_LOCK = "writer.lock"
# Long enough for a label to be committed.
_PATIENCE_SECONDS = 1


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
        if not (catalog := Catalog(folder, connection)).format_version:
            _check_nothing_stored(folder)
        catalog.upgraded()
        connection.execute("PRAGMA foreign_keys = ON")
        sweep(catalog)
        try:
            yield catalog
        except OSError:
            sweep(catalog)  # A half-written segment must not keep a full disk full.
            raise


def is_index(folder: Path) -> bool:
    """Even a damaged one."""
    return any(os.path.exists(os.path.join(folder, name)) for name in (CATALOG, _LOCK))


def sweep(catalog: Catalog) -> None:
    for path in unlisted(catalog.folder, catalog.files()):
        catalog.check()  # Files are deleted on its word.
        delete(path)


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
