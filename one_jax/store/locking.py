"""Takes the one writer's lock, and clears away what an earlier writer left."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from one_jax.errors import BusyError, InputError, option
from one_jax.store.catalog import CATALOG, Catalog, catalog_errors, connect, no_index
from one_jax.store.files import SEGMENTS, delete, unlisted
from one_jax.store.schema import FORMAT_VERSION

_LOCK = "writer.lock"
# Long enough for a fit to be stored, or a small catalog migrated.
_PATIENCE_SECONDS = 2


@contextmanager
def locked_catalog(folder: Path, patience: float = _PATIENCE_SECONDS) -> Iterator[Catalog]:
    """The catalog, made if need be, with the lock that the system frees if the process dies.

    SQLite's own lock lapses between commits, when a second writer could sweep a segment away.
    """
    _check_destination(folder)
    # It holds the photos' names, and a sketch of each. A folder that the user made keeps its mode.
    folder.mkdir(0o700, parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(timeout=patience)
    except Timeout as error:
        raise _busy(folder) from error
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


@contextmanager
def shared_catalog(folder: Path) -> Iterator[Catalog]:
    """An existing catalog, for a change that adds no file. It may be open to a writer too."""
    if not (folder / CATALOG).is_file():
        raise no_index(folder)
    with catalog_errors(folder), closing(connect(folder, "rw")) as connection:
        # A migration needs the lock, since the writer may be of the release that made the index.
        if Catalog(folder, connection).format_version < FORMAT_VERSION:
            with suppress(BusyError), locked_catalog(folder):
                pass
        connection.execute("BEGIN IMMEDIATE")  # Waits for another process's migration.
        connection.execute("COMMIT")
        if (catalog := Catalog(folder, connection)).format_version < FORMAT_VERSION:
            raise _busy(folder)
        connection.execute("PRAGMA synchronous = EXTRA")
        connection.execute("PRAGMA foreign_keys = ON")
        yield catalog.upgraded()


def is_index(folder: Path) -> bool:
    """Even a damaged one."""
    return any(os.path.exists(os.path.join(folder, name)) for name in (CATALOG, _LOCK))


def sweep(catalog: Catalog) -> None:
    for path in unlisted(catalog.folder, catalog.files()):
        catalog.check()  # Files are deleted on its word.
        delete(path)


def _busy(folder: Path) -> BusyError:
    return BusyError(
        f"another process is already updating the index in {folder}; wait for it to finish"
    )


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
