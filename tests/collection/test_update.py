import os
import shutil
import sqlite3

import numpy as np
import pytest

from one_jax import Collection, InputError, index_folder
from one_jax.collection import generations
from one_jax.collection.updating.builder import Builder
from tests import tiny
from tests.collection.albums import Album
from tests.tiny import photo, save_photo


def test_a_second_run_changes_nothing(indexed):
    before = {path: path.read_bytes() for path in indexed.index.rglob("*") if path.is_file()}
    update = indexed.update()
    assert (update.images, update.described, update.dropped) == (6, 0, 0)
    assert before == {path: path.read_bytes() for path in before}


def test_only_new_and_changed_photos_are_described(indexed):
    indexed.add(7, [0])
    save_photo(indexed.path(1, 0), scene=8)
    os.utime(indexed.path(2, 0), (1, 1))
    assert indexed.update().described == 2
    assert next(iter(indexed.ranking(photo(8)))) == "scene1/0.png"


def test_renames_and_swaps_are_followed_by_content(indexed):
    before = indexed.ranking()
    first, second, spare = indexed.path(0, 0), indexed.path(1, 0), indexed.photos / "spare"
    first.rename(spare), second.rename(first), spare.rename(second)
    (indexed.photos / "scene2").rename(indexed.photos / "moved")
    update, after = indexed.update(), indexed.ranking()
    assert (update.described, update.renamed) == (0, 4)
    assert after["scene1/0.png"] == before["scene0/0.png"]
    assert after["moved/1.png"] == before["scene2/1.png"]


def test_deleted_photos_give_their_space_back(tmp_path):
    album = Album.under(tmp_path, scenes=4, views=5)
    album.update()

    def stored():
        return sum(path.stat().st_size for path in album.index.glob("segments/*/*"))

    before = stored()
    shutil.rmtree(album.photos / "scene0")
    assert album.update().dropped == 5
    assert album.ranking().keys() == album.files()
    assert stored() < 0.8 * before


def test_one_photo_is_enough(tmp_path):
    album = Album.under(tmp_path, scenes=1, views=1)
    album.update(labels="folders")
    assert list(album.ranking()) == ["scene0/0.png"]
    assert album.ranking(album.path(0, 0)) == {}
    [result] = album.open().classify(photo(0, 5))
    assert (result.classes[0].label, result.confidence) == ("scene0", None)


@pytest.mark.parametrize("with_descriptors", [100, 5])
def test_built_in_steps_ranks_like_built_at_once(tmp_path, lower, with_descriptors):
    lower(MAX_IMAGES_WITH_DESCRIPTORS=with_descriptors)
    steps = Album.under(tmp_path, scenes=0)
    for scene in range(4):
        steps.add(scene, range(3))
        steps.update()
    whole = Album(steps.photos, tmp_path / "whole")
    whole.update()
    assert steps.ranking() == pytest.approx(whole.ranking(), abs=2e-3)


def test_a_collection_that_grows_large_is_quantised(album, lower, checkpoints):
    lower(MAX_EXACT_IMAGES=8, FITTED_IMAGES=10, CHUNK_BYTES=4000)
    album.update()
    assert not album.info()["quantized"]
    for scene in range(3, 8):
        album.add(scene, range(2))
    assert album.update().described >= 10
    assert album.info()["quantized"]
    for scene in range(8):
        assert next(iter(album.ranking(photo(scene, 9)))).startswith(f"scene{scene}/")
    assert not checkpoints.exists()


def test_small_segments_are_merged(tmp_path, lower):
    lower(CHUNK_BYTES=1)
    album = Album.under(tmp_path, scenes=5, views=4)
    album.update()
    assert album.info()["segments"] < 10
    assert album.ranking().keys() == album.files()


@pytest.mark.parametrize(("count", "gone", "refused"), [(3, 3, 1), (30, 11, 1), (30, 10, 0)])
def test_a_mass_drop_needs_prune(tmp_path, count, gone, refused):
    album = Album.under(tmp_path, scenes=1, views=count)
    album.update()
    for view in range(gone):
        album.path(0, view).unlink()
    if refused:
        with pytest.raises(InputError, match=f"drop {gone} of the {count}.*prune=True"):
            album.update()
        assert album.info()["images"] == count
    assert album.update(prune=refused).images == count - gone


def test_an_emptied_index_fills_again(indexed):
    shutil.rmtree(indexed.photos), indexed.photos.mkdir()
    indexed.update(prune=True)
    with pytest.raises(InputError, match="has no images"):
        indexed.open()
    indexed.add(5, range(2))
    indexed.update()
    assert indexed.ranking().keys() == indexed.files()


def test_another_folder_with_the_same_names_is_refused(indexed, tmp_path):
    other = Album(tmp_path / "other", indexed.index)
    for name in indexed.files():
        save_photo(other.photos / name, scene=50)
    with pytest.raises(InputError, match="prune=True"):
        other.update()


def test_a_folder_that_cannot_be_read_keeps_its_entries(indexed, monkeypatch):
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("scene1"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    update = indexed.update()
    assert (update.images, update.skipped) == (6, {"scene1": "Permission denied"})


@pytest.mark.parametrize("moved", ["both", "index", "photos"])
def test_photos_and_index_can_be_moved(indexed, tmp_path, moved):
    before, home = indexed.ranking(), tmp_path / "elsewhere"
    home.mkdir()
    if moved != "index":
        indexed.photos = indexed.photos.rename(home / "photos")
    if moved != "photos":
        indexed.index = indexed.index.rename(home / "index")
        assert indexed.ranking() == before
    assert indexed.update().described == 0
    assert indexed.ranking() == before


def test_a_corrupt_photo_is_skipped_and_the_rest_keep_their_labels(album, caplog):
    album.path(1, 0).write_bytes(album.path(1, 0).read_bytes()[:300])
    (album.photos / "film.MOV").write_bytes(b"moov")
    for _ in range(2):
        update = album.update(labels="folders")
        assert (update.images, list(update.skipped)) == (5, ["scene1/0.png"])
        assert update.unsupported == {".mov": 1}
    assert "scene1/0.png: image file is truncated" in caplog.text
    for scene in range(3):
        [result] = album.open().search(photo(scene, 1), top_k=1)
        assert album.relative(result.matches[0].path) == f"scene{scene}/1.png"
        assert result.matches[0].label == f"scene{scene}"
    album.add(1, [0])
    assert album.update().images == 6


def test_only_corrupt_photos_leave_an_index_that_says_so(tmp_path):
    album = Album.under(tmp_path, scenes=1, views=1)
    album.path(0, 0).write_bytes(b"nothing")
    assert album.update(labels="folders").images == 0
    with pytest.raises(InputError, match="has no images"):
        album.open()


def test_a_change_of_labels_describes_nothing(indexed, tmp_path):
    assert indexed.update(labels="folders").described == 0
    assert indexed.info()["classes"] == {"scene0": 2, "scene1": 2, "scene2": 2}
    (sheet := tmp_path / "labels.csv").write_text("path,label\nscene0/0.png,a\nscene1/0.png,b\n")
    assert indexed.update(labels=sheet).described == 0
    assert indexed.open().classify(photo(1, 7))[0].classes[0].label == "b"
    assert len(indexed.ranking()) == 6


def test_a_new_folder_is_a_new_class(album):
    album.update(labels="folders")
    album.add(9, range(2))
    assert album.update().described == 2
    assert album.open().classify(photo(9, 7))[0].classes[0].label == "scene9"


def test_exclusions_are_remembered_and_the_index_is_not_indexed(album):
    album.index = album.photos / "index"
    assert album.update(exclude=["scene2"]).images == 4
    update = album.update()
    assert (update.images, update.unsupported) == (4, {})


def test_conflicting_settings_are_refused_by_name(indexed):
    with pytest.raises(InputError, match=r"layers=\d, not 1"):
        indexed.update(layers=1)
    with pytest.raises(InputError, match="built with preset fast"):
        index_folder(indexed.photos, indexed.index, preset="paper")


def test_other_weights_are_refused(indexed, monkeypatch):
    monkeypatch.setattr(generations, "recipe_backbone", lambda *_, **__: tiny.backbone(seed=1))
    indexed.add(5, [0])
    for use in (indexed.update, indexed.ranking):
        with pytest.raises(InputError, match="other weights"):
            use()


def test_a_newer_format_is_refused(indexed):
    connection = sqlite3.connect(indexed.index / "catalog.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    for use in (indexed.update, indexed.open, indexed.info):
        with pytest.raises(InputError, match="format version 99"):
            use()


@pytest.mark.parametrize("pattern", ["segments/*/vectors.npy", "models/*/*components.npy"])
@pytest.mark.parametrize("harm", ["flip", "delete"])
def test_damage_is_found_and_repaired(indexed, pattern, harm):
    before, file = indexed.ranking(), next(indexed.index.glob(pattern))
    if harm == "flip":
        np.memmap(file, mode="r+")[-9] ^= 1
    else:
        file.unlink()
        with pytest.raises(InputError, match=r"damaged.*index_folder"):
            indexed.open()
    assert indexed.info(verify=True)["damaged"] == [str(file.relative_to(indexed.index))]
    assert indexed.update().repaired == 1
    assert indexed.info(verify=True)["damaged"] == []
    assert indexed.ranking() == pytest.approx(before, abs=2e-3)


def test_wrong_places_are_refused_before_anything_is_made(album, tmp_path):
    cases = [
        (tmp_path / "absent", album.index, "no folder"),
        (album.photos, album.photos, "folder of its own"),
        (album.photos / "scene0", album.photos / "scene1", "holds other files"),
        (album.photos, album.path(0, 0), "is a file"),
    ]
    before = set(tmp_path.rglob("*"))
    for photos, index, cause in cases:
        with pytest.raises(InputError, match=cause):
            index_folder(photos, index)
    with pytest.raises(InputError, match="there is no index"):
        Collection(album.index)
    assert set(tmp_path.rglob("*")) == before


def test_a_refit_after_deletions_alone_reads_segments_that_are_partly_dead(tmp_path, lower):
    (album := Album.under(tmp_path, scenes=4, views=3)).update()
    lower(CHUNK_BYTES=4000)
    shutil.rmtree(album.photos / "scene0")
    assert album.update().dropped == 3
    assert album.ranking().keys() == album.files()


def test_a_half_finished_refit_is_finished_before_the_next(album, lower, monkeypatch):
    lower(MAX_IMAGES_WITH_DESCRIPTORS=3, FITTED_IMAGES=4)
    album.update()
    album.add(3, range(3))
    with monkeypatch.context() as patch:
        patch.setattr(Builder, "_carry_over", lambda *_: None)
        album.update()
    album.add(4, range(6))
    album.update()
    assert album.ranking().keys() == album.files()


def test_missing_weights_for_words_do_not_hold_up_the_photos(album):
    with pytest.raises(InputError, match="absent"):
        album.update(text_weights=album.photos / "absent")
    assert album.ranking().keys() == album.files()
