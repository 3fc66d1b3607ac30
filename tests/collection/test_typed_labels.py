import shutil

import pytest

from one_jax import InputError, label_photos
from tests.tiny import photo, save_photo


def labels(album):
    matches = album.open().search(photo(0, 9), top_k=99)[0].matches
    return {album.relative(match.path): match.label for match in matches}


def test_they_survive_every_update(album, tmp_path):
    album.update(labels="folders")
    typed = {album.path(0, 0): "mine", album.path(1, 0): "edited", album.path(2, 0): None}
    assert label_photos(album.index, typed) == 3
    album.path(0, 0).rename(album.photos / "renamed.png")
    save_photo(album.path(1, 0), scene=1, view=44)
    expected = {"renamed.png": "mine", "scene1/0.png": "edited", "scene2/0.png": None}

    def lose_every_row():
        for segment in album.index.glob("segments/*"):
            shutil.rmtree(segment)

    for change, options in (list, {}), (list, {"labels": "none"}), (lose_every_row, {}):
        change()
        album.update(**options)
        assert labels(album).items() >= expected.items()
    away = (album.photos / "renamed.png").rename(tmp_path / "away.png")
    album.update()
    save_photo(album.photos / "renamed.png", scene=7)
    away.rename(album.photos / "back.png")
    album.update()
    assert (labels(album)["back.png"], labels(album)["renamed.png"]) == ("mine", None)
    assert album.open().classify(photo(0, 8))[0].classes[0].label == "mine"


def test_a_sheet_joins_the_labels_and_a_merge_lasts(album, tmp_path):
    album.update(labels="folders")
    (sheet := tmp_path / "more.csv").write_text("path,label\nscene0/1.png,odd\n")
    assert label_photos(album.index, sheet, merge={"scene2": "scene1"}) == 3
    album.add(2, [7])
    album.update()
    assert album.info()["classes"] == {"odd": 1, "scene0": 1, "scene1": 5}
    assert label_photos(album.index, {album.photos / "scene0": "both"}) == 2


def test_a_slip_changes_nothing(indexed):
    for given, merge, cause in [
        ({indexed.path(0, 0): "a", indexed.path(9, 9): "a"}, None, "not in the index"),
        ({indexed.path(0, 0): " "}, None, "no label"),
        ({indexed.path(0, 0): "a"}, {"absent": "a"}, "no photo has the label"),
    ]:
        with pytest.raises(InputError, match=cause):
            label_photos(indexed.index, given, merge=merge)
    assert indexed.info()["labelled"] == 0
