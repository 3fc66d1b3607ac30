"""A new column is one declaration. Filling, resuming, compacting and verifying come with it."""

import shutil

import numpy as np
import pytest
from PIL import Image

from one_jax.collection import columns
from one_jax.collection.snapshot import Snapshot
from one_jax.io import pictures


class MeanColour(columns.Column):
    name = "mean_colour"

    def make(self, picture):
        return np.asarray(picture).mean(axis=(0, 1))


@pytest.fixture
def add_column():
    columns.COLUMNS.append(MeanColour)
    yield
    columns.COLUMNS.remove(MeanColour)


@pytest.fixture
def decoded(monkeypatch):
    files, read = [], pictures.read_image
    monkeypatch.setattr(pictures, "read_image", lambda f, **o: (files.append(f), read(f, **o))[1])
    return files


def stored(album):
    snapshot = Snapshot.open(album.index)
    column = snapshot.column(MeanColour)
    rows = [row for row in snapshot.entries() if column.present[row]]
    return {album.relative(snapshot.picture(row).file): column[[row]].tolist() for row in rows}


def expected(album):
    return {f: [np.mean(Image.open(album.photos / f), (0, 1)).tolist()] for f in album.files()}


def test_one_decode_feeds_every_column(album, add_column, decoded):
    album.update()
    assert len(decoded) == 6
    assert stored(album) == expected(album)


def test_an_old_index_gains_it_and_an_interruption_loses_little(
    indexed, add_column, decoded, lower, monkeypatch
):
    lower(COMMIT_SECONDS=-1)
    before, make = indexed.ranking(verify=False), MeanColour.make

    def interrupted(self, picture):
        if picture.tobytes() == Image.open(last).tobytes():
            raise KeyboardInterrupt
        return make(self, picture)

    last = indexed.path(2, 1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(MeanColour, "make", interrupted)
        indexed.update()
    assert 0 < (done := len(stored(indexed))) < 6
    decoded.clear()
    assert (indexed.update().described, len(decoded)) == (0, 6 - done)
    assert (stored(indexed), indexed.ranking(verify=False)) == (expected(indexed), before)


def test_it_follows_changes_and_refits_and_is_compacted(album, add_column, lower):
    lower(CHUNK_BYTES=1, MAX_IMAGES_WITH_DESCRIPTORS=3)
    album.update()
    shutil.move(album.photos / "scene0", album.photos / "moved")
    album.path(1, 0).unlink()
    shutil.copy(album.path(2, 0), album.path(2, 1))
    album.add(5, range(14))
    album.update()
    assert stored(album) == expected(album)
    files = list(album.index.rglob("mean_colour.npy"))
    assert len(files) < 10
    assert sum(len(np.load(file)) for file in files) == 19


def test_damage_and_a_new_version_remake_it_alone(album, add_column, monkeypatch):
    album.update()
    np.memmap(file := next(album.index.rglob("mean_colour.npy")), mode="r+")[-1] ^= 1
    assert album.info(verify=True)["damaged"] == [str(file.relative_to(album.index))]
    update = album.update()
    assert (update.repaired, update.described, stored(album)) == (1, 0, expected(album))
    monkeypatch.setattr(MeanColour, "version", 2)
    monkeypatch.setattr(MeanColour, "make", lambda *_: np.ones(1))
    assert album.update().described == 0
    assert list(stored(album).values()) == [[[1]]] * 6
    assert len(list(album.index.rglob("mean_colour.npy"))) == 1
