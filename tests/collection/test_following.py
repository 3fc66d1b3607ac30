"""A label belongs to a picture, whatever happens to its file."""

import shutil

import pytest
from PIL import Image, ImageEnhance, ImageOps

import one_jax as oj
from one_jax.collection.updating import index_run
from tests.collection.albums import Album
from tests.tiny import scenery

EDITS = {
    "brighter": lambda own: ImageEnhance.Brightness(own).enhance(1.3),
    "cut": lambda own: own.crop((60, 20, 360, 250)),
    "turned": lambda own: ImageOps.mirror(own).rotate(90, expand=True).reduce(2),
    "straightened": lambda own: own.rotate(4, Image.Resampling.BICUBIC).crop((25, 20, 375, 280)),
    "framed": lambda own: ImageOps.expand(own.convert("L"), 30, "white"),
}


@pytest.fixture
def family(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    for seed, name in enumerate("abc"):
        scenery(seed).save(album.photos / f"{name}.jpg")
    album.update(details=False)
    oj.label_photos(album.index, {album.photos / "b.jpg": "grandma"})
    return album


def test_a_stranger_does_not_take_the_label_and_the_original_gets_it_back(family, tmp_path, caplog):
    away = (family.photos / "b.jpg").rename(tmp_path / "away.jpg")
    scenery(9).save(family.photos / "b.jpg")
    assert family.update().labels_waiting == 1
    assert (family.labels(), "'grandma' of b.jpg" in caplog.text) == ({}, True)
    assert family.info()["waiting_labels"] == [{"path": "b.jpg", "label": "grandma"}]
    away.rename(family.photos / "back.jpg")
    assert (family.update().labels_waiting, family.labels()) == (0, {"back.jpg": "grandma"})


@pytest.mark.parametrize("name", ["b.jpg", "elsewhere.jpg"])
@pytest.mark.parametrize("edit", EDITS)
def test_it_follows_an_edit(family, edit, name):
    (family.photos / "b.jpg").unlink()
    EDITS[edit](scenery(1)).save(family.photos / name)
    scenery(9).save(family.photos / "new.jpg")
    family.update()
    assert family.labels() == {name: "grandma"}


def test_it_outlasts_a_file_that_is_half_written(family):
    EDITS["cut"](scenery(1)).save(file := family.photos / "b.jpg")
    file.write_bytes((whole := file.read_bytes())[:4000])
    assert list(family.update().skipped) == ["b.jpg"]
    file.write_bytes(whole)
    family.update()
    assert (family.labels(), family.waiting()) == ({"b.jpg": "grandma"}, [])


def test_an_edit_and_the_backup_beside_it_both_have_it_and_one_undo_serves(family):
    (family.photos / "b.jpg").rename(family.photos / "b original.jpg")
    EDITS["brighter"](scenery(1)).save(family.photos / "b.jpg")
    family.update()
    assert family.labels() == {"b.jpg": "grandma", "b original.jpg": "grandma"}
    assert (oj.undo_step(family.index).relabelled, family.labels()) == (2, {})


def test_the_next_shot_of_a_burst_is_another_picture(family):
    for second, expected in (1, {"b.jpg": "grandma"}), (2, {}):
        (exif := Image.Exif())[306] = f"2001:02:03 04:05:0{second}"
        shot = scenery(1) if second == 1 else Image.blend(scenery(1), scenery(7), 0.2)
        shot.save(family.photos / "b.jpg", exif=exif)
        family.update()
        assert family.labels() == expected


def test_an_interrupted_update_is_followed_up_by_the_next(family, monkeypatch):
    EDITS["cut"](scenery(1)).save(family.photos / "b.jpg")
    with monkeypatch.context() as patched:
        patched.setattr(index_run, "follow_pictures", None)
        with pytest.raises(TypeError):
            family.update()
    family.update()
    assert family.labels() == {"b.jpg": "grandma"}


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_identical_files_keep_their_own_labels_and_ids(family, copy):
    (folder := family.photos / "twins").mkdir()
    for name in "xyz":
        copy(family.photos / "a.jpg", folder / f"{name}.jpg")
    family.update()
    oj.label_photos(family.index, {folder / "x.jpg": "x", folder / "y.jpg": "y"})

    def ids():
        photos = family.open()
        return {path[-5:]: id for path, id in zip(photos.paths(), photos.ids(), strict=True)}

    before = ids()
    folder.rename(family.photos / "moved")
    family.update()
    assert family.labels() == {"b.jpg": "grandma", "moved/x.jpg": "x", "moved/y.jpg": "y"}
    assert ids() == before


def test_a_file_that_has_changed_since_is_not_labelled_for_the_old_picture(family):
    scenery(9).save(family.photos / "a.jpg")
    with pytest.raises(oj.InputError, match=r"a\.jpg has changed since it was indexed"):
        oj.label_photos(family.index, {family.photos / "a.jpg": "new"})


def test_a_clock_that_was_never_set_makes_no_edit_of_a_stranger(family):
    (exif := Image.Exif())[306] = "2012:01:01 00:00:00"
    for seed, expected in (1, {"b.jpg": "grandma"}), (9, {}):
        scenery(seed).save(family.photos / "b.jpg", exif=exif)
        family.update()
        assert family.labels() == expected


@pytest.mark.parametrize("edit", ["brighter", None])
def test_a_label_that_was_taken_away_can_be_restored_after_its_file_has_gone(family, edit):
    oj.label_photos(family.index, {family.photos / "b.jpg": None})
    EDITS.get(edit, lambda own: own)(scenery(1)).save(family.photos / "new.jpg")
    if not edit:
        family.update()
    (family.photos / "b.jpg").unlink()
    family.update()
    oj.undo_step(family.index)
    family.update()
    assert family.labels() == {"new.jpg": "grandma"}


def test_a_waiting_label_can_be_renamed_and_dismissed(family):
    (family.photos / "b.jpg").unlink()
    family.update()
    oj.label_photos(family.index, merge={"grandma": "granny"})
    oj.label_photos(family.index, {family.photos / "b.jpg": None})
    assert family.waiting() == []
    oj.undo_step(family.index)
    assert family.waiting() == ["granny"]
