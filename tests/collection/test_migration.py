"""An older index is read as it is, and becomes format 3 when it is written."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

from one_jax import InputError
from one_jax.store.catalog import Catalog
from one_jax.store.locking import locked_catalog
from tests.collection.albums import Album
from tests.tiny import photo

ROOT = Path(__file__).parents[2]


@pytest.fixture
def old(tmp_path):
    folder = shutil.copytree(ROOT / "tests" / "released" / "format-1", tmp_path / "old")
    return Album(folder / "photos", folder / "exact")


def test_reading_changes_nothing_and_writing_describes_nothing(old):
    stored, before = (old.index / "catalog.sqlite").read_bytes(), old.ranking()
    ids = old.open().ids().tolist()
    assert len(old.ranking(under=old.photos / "scene1", after="1990")) == 7
    assert ((old.index / "catalog.sqlite").read_bytes(), old.info()["format_version"]) == (
        stored,
        1,
    )
    assert old.update().described == 0
    assert (old.info()["format_version"], old.info(verify=True)["damaged"]) == (3, [])
    assert (old.ranking(), old.open().ids().tolist()) == (before, ids)


_KILLED = """
import itertools, os, shutil, signal, sys
from pathlib import Path
from one_jax.store import locking

def connect(*arguments, real=locking.connect, steps=itertools.count()):
    connection = real(*arguments)
    connection.execute("PRAGMA cache_size = 1")  # So that half-done work reaches the file.
    def watch(statement):
        if next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)
    connection.set_trace_callback(watch)
    return connection

locking.connect, index = connect, Path(sys.argv[1])
for step in itertools.count():
    copy = shutil.copytree(index, index.with_name(f"killed{step}"))
    if not os.fork():
        with locking.locked_catalog(copy):
            os._exit(0)
    if not os.wait()[1]:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("index", ["format-1/exact", "format-2/index", "format-2-words/index"])
def test_a_kill_at_any_statement_of_the_migration_leaves_one_format_whole(tmp_path, index):
    def contents(folder):
        catalog = Catalog.copy_of(folder)
        return catalog.format_version, list(catalog.connection.iterdump())

    old = shutil.copytree(ROOT / "tests" / "released" / index, tmp_path / "index")
    subprocess.run([sys.executable, "-c", _KILLED, old], cwd=ROOT, check=True)
    version, before = contents(old)
    killed = [contents(folder) for folder in tmp_path.glob("killed*")]
    assert len(killed) > 30
    assert {own for own, _ in killed} == {version, 3}
    assert all(dump == before for _, dump in killed)


def test_only_what_is_now_read_differently_is_described_again(album):
    Image.new("RGBA", (40, 40), (255, 255, 255, 99)).save(album.photos / "white.png")
    Image.new("RGBA", (40, 40), (0, 0, 0, 99)).save(album.photos / "black.png")
    (exif := Image.Exif())[306] = "2001:02:03 04:05:06"
    photo(5).save(album.photos / "dated.jpg", exif=exif)
    album.update()
    with locked_catalog(album.index) as catalog:
        catalog.connection.execute("UPDATE images SET reading = 1, taken = NULL")
    for described in 1, 0:
        assert list(album.ranking(before="2002")) == ["dated.jpg"]
        assert album.update().described == described


@pytest.mark.parametrize("harm", ["zeroed", "truncated"])
def test_damage_to_any_page_of_the_catalog_is_named(indexed, harm):
    whole = (file := indexed.index / "catalog.sqlite").read_bytes()
    segments = set(indexed.index.rglob("*.npy"))
    for start in [100, *range(4096, len(whole), 4096)]:
        rest = b"" if harm == "truncated" else bytes(4096) + whole[start + 4096 :]
        file.write_bytes((whole[:start] + rest)[: len(whole)])
        for use in indexed.ranking, indexed.info, indexed.update:
            with pytest.raises(InputError, match=r"damaged.*restore the index"):
                use()
    assert set(indexed.index.rglob("*.npy")) == segments


def test_threads_each_get_their_own_rows(indexed):
    catalog, ids = Catalog.copy_of(indexed.index), [1, 2, 3, 4] * 2000
    expected = [catalog.entry(id) for id in ids]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(catalog.entry, ids)) == expected
