"""An index survives whatever stops its writer, at every write."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from one_jax import InputError
from one_jax.store import family, locking, writer
from one_jax.store import files as storage
from one_jax.store.catalog import Catalog
from one_jax.store.locking import locked_catalog
from tests.collection.albums import Album
from tests.tiny import photo, save_photo


@contextmanager
def before_each_write(act):
    """Call `act` before a file is written, flushed or deleted, and before and after a commit."""

    def preceded(function):
        return lambda *arguments, **options: (act(), function(*arguments, **options))[1]

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in [
            (storage, "_write_column"),
            (storage, "sync_tree"),
            (writer.Writer, "_forget_unused"),
            (writer, "sweep"),
        ]:
            patch.setattr(owner, name, preceded(getattr(owner, name)))
        yield


@pytest.fixture
def changed(indexed, lower):
    """An update that renames, drops, replaces, adds, and refits to PQ."""
    lower(MAX_EXACT_IMAGES=7, CHUNK_BYTES=10_000)
    indexed.path(0, 0).rename(indexed.path(0, 5))
    indexed.path(1, 0).unlink()
    save_photo(indexed.path(2, 0), scene=2, view=8)
    indexed.add(3, range(4))
    return indexed


def assert_whole_and_resumable(album):
    info = album.info(verify=True)
    assert info["damaged"] == []
    assert len(album.ranking()) == info["images"] >= 5
    update = album.update()
    assert album.ranking().keys() == album.files()
    assert album.info()["quantized"]
    listed = Catalog.copy_of(album.index).files()
    assert {storage.file_path(album.index, *f[:2]) for f in listed} == set(
        album.index.glob("*/*/*")
    )
    return update


def test_the_files_as_they_are_at_each_write_are_a_whole_index(changed, tmp_path):
    """A copy taken at some moment is what `kill -9` would leave then."""
    copies = []

    def copy():
        copies.append(shutil.copytree(changed.index, tmp_path / f"killed{len(copies)}"))

    with before_each_write(copy):
        changed.update()
    described = [assert_whole_and_resumable(Album(changed.photos, c)).described for c in copies]
    assert described == sorted(described, reverse=True)
    assert (described[0], described[-1]) == (5, 0)


@pytest.mark.parametrize(
    "failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()], ids=repr
)
def test_a_failure_at_each_write_loses_nothing(changed, tmp_path, failure):
    for moment in itertools.count():
        album = Album(changed.photos, shutil.copytree(changed.index, tmp_path / f"full{moment}"))
        writes = itertools.count()

        def fail(writes=writes, moment=moment):
            if next(writes) == moment:
                raise failure

        try:
            with before_each_write(fail):
                album.update()
        except type(failure):
            assert_whole_and_resumable(album)
        else:
            break
    assert moment > 20


def test_a_catalog_that_cannot_grow_says_why_and_stays_whole(indexed, monkeypatch):
    def connect(*arguments, original=locking.connect):
        connection = original(*arguments)
        connection.execute("PRAGMA max_page_count = 1")
        return connection

    for view in range(30):
        save_photo(indexed.photos / f"{view:0200}.png", scene=4, view=view)
    with monkeypatch.context() as patch:
        patch.setattr(locking, "connect", connect)
        with pytest.raises(InputError, match=r"disk is full.*free space"):
            indexed.update()
    assert len(indexed.ranking()) == 6
    assert indexed.update().images == 36


_KILLED_IN_A_COMMIT = """
import os, signal, sys
import tests.conftest
from one_jax import index_folder
from one_jax.collection import limits
from one_jax.store import writer

limits.CHUNK_BYTES = 1
def die_at_the_third_image(self, models, original=writer.Writer._forget_unused):
    original(self, models)
    if self.catalog.count() == 3:
        # More than SQLite keeps in memory, so the half-done commit reaches the file.
        self.catalog.connection.execute("INSERT INTO skipped VALUES ('x', zeroblob(5000000))")
        os.kill(os.getpid(), signal.SIGKILL)
writer.Writer._forget_unused = die_at_the_third_image
index_folder(*sys.argv[1:], backbone="tiny", segments=4, codewords=16)
"""


def test_a_process_killed_in_its_first_run_is_searchable_and_resumes(album):
    command = [sys.executable, "-c", _KILLED_IN_A_COMMIT, album.photos, album.index]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert len(album.ranking()) == 2
    assert album.update().described == 4


def test_a_second_writer_is_told_and_a_reader_is_not_held_up(indexed):
    with locked_catalog(indexed.index):
        with pytest.raises(InputError, match="already updating"):
            indexed.update()
        assert len(indexed.ranking()) == 6


def test_an_open_collection_outlives_its_files(changed):
    photos = changed.open()
    before = photos.search(photo(0, 9))[0].matches
    changed.update()
    assert photos.search(photo(0, 9))[0].matches == before


def test_a_reader_retries_when_a_writer_gets_in_first(changed, monkeypatch):
    def update_first(*arguments):
        monkeypatch.setattr(family, "map_column", storage.map_column)
        changed.update()
        return storage.map_column(*arguments)

    monkeypatch.setattr(family, "map_column", update_first)
    assert changed.ranking().keys() == changed.files()


def test_searching_writes_nothing(indexed):
    """So a read-only index can be searched, even where the tests run as root."""

    def stamps():
        paths = indexed.index.parent.rglob("*")
        return {path: os.stat(path).st_mtime_ns for path in paths}

    for path in [indexed.index, *indexed.index.rglob("*")]:
        path.chmod(0o555)
    before = stamps()
    assert len(indexed.ranking()) == 6
    assert stamps() == before
    for path in [indexed.index, *indexed.index.rglob("*")]:
        path.chmod(0o755)
