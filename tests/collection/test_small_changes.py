"""A small change costs little, and no damage goes unseen for that."""

import os
import shutil

import numpy as np
import pytest

import one_jax as oj
from one_jax.collection.labels.typed import label_by_id
from one_jax.store import files
from one_jax.store.catalog import Catalog
from one_jax.store.locking import locked_catalog
from one_jax.store.writer import Writer
from tests.collection.albums import Album
from tests.tiny import photo


def calls(monkeypatch, owner, name):
    made, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *own: (made.append(own), real(*own))[1])
    return made


def test_a_refresh_after_labels_copies_and_prepares_nothing_again(album, monkeypatch):
    album.update(labels="folders")
    photos = album.open()
    photos.search(photo(0, 9))
    copied = calls(monkeypatch, Catalog, "copy_of")
    prepared = calls(monkeypatch, oj.Verification, "prepare")
    label_by_id(album.index, {1: "cat", 2: None})
    oj.tell_apart(album.index, [1, 2])
    oj.label_photos(album.index, {album.path(0, 0): "dog"})
    photos.refresh().search(photo(0, 9))
    assert (copied, prepared) == ([], [])
    fresh = album.open()
    assert list(photos._snapshot.catalog.connection.iterdump()) == list(
        fresh._snapshot.catalog.connection.iterdump()
    )
    assert photos.classify(photo(0, 9)) == fresh.classify(photo(0, 9))


def test_a_refresh_sees_every_other_change(album):
    album.update(labels="folders")
    backup, photos = shutil.copytree(album.index, album.index.with_name("backup")), album.open()
    oj.label_photos(album.index, {album.path(0, 0): "dog"})
    assert photos.refresh().count(label="dog") == 1
    shutil.rmtree(album.index), shutil.copytree(backup, album.index)
    assert photos.refresh().count(label="scene0") == 2
    oj.label_photos(album.index, merge={"scene0": "scene1"})
    assert photos.refresh().count(label="scene1") == 4
    album.add(7, [0])
    album.update()
    assert len(photos.refresh()) == 7


def test_an_update_reads_only_the_stored_files_that_were_touched(indexed, monkeypatch):
    hashed, stored = calls(monkeypatch, files, "_checksum"), len(list(indexed.index.rglob("*.npy")))
    moved = Album(indexed.photos, shutil.copytree(indexed.index, indexed.index.with_name("copy")))
    for album, options, count in [
        (indexed, {}, 0),
        (moved, {}, stored),
        (moved, {}, 0),
        (moved, {"rehash": True}, stored),
    ]:
        hashed.clear()
        album.update(**options)
        assert len(hashed) == count


def flip_a_bit(album, name):
    status = (file := next(album.index.rglob(name))).stat()
    np.memmap(file, mode="r+")[-9] ^= 1
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_damage_that_kept_the_date_is_repaired(indexed):
    flip_a_bit(indexed, "vectors.npy")
    assert indexed.update().repaired == 1


@pytest.fixture
def rotten(indexed):
    """As after a failing disk, which changes no stamp."""
    flip_a_bit(indexed, "descriptors.npy")
    with locked_catalog(indexed.index) as catalog:
        writer = Writer(catalog, catalog.state())
        writer.restamp(files.restamped(indexed.index, catalog.files()))
    assert indexed.update().repaired == 0
    return indexed


def test_rot_is_repaired_once_it_has_been_found(rotten):
    assert rotten.info(verify=True)["damaged"]
    assert rotten.update().repaired == 1


def test_rot_is_never_copied_into_a_new_file(rotten):
    rotten.path(0, 0).unlink()
    with pytest.raises(oj.InputError, match=r"descriptors.npy is damaged; repair it"):
        rotten.update()
    assert (rotten.update().repaired, rotten.info(verify=True)["damaged"]) == (1, [])
    assert rotten.ranking().keys() == rotten.files()
