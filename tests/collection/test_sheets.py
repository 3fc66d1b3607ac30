"""A CSV as an index's source, and as a list of labels to type."""

import pytest

import one_jax as oj
from tests.tiny import save_photo

ROWS = {f"scene{scene}/{view}.png": f"class {scene}{view}" for scene in range(3) for view in (0, 1)}


def write(file, rows):
    file.write_text("path,label\n" + "".join(f"{path},{label}\n" for path, label in rows.items()))
    return file


@pytest.fixture
def sheet(album, tmp_path):
    album.update(labels=write(tmp_path / "labels.csv", ROWS))
    return tmp_path / "labels.csv"


def test_a_sheet_that_is_cut_short_anywhere_takes_no_label_away(album, sheet, caplog):
    whole = sheet.read_bytes()
    for length in [*range(11, 36), *range(len(whole) - 11, len(whole))]:
        sheet.write_bytes(whole[:length])
        assert (album.update().relabelled, album.labels()) == (0, ROWS), length
    assert "no longer names 5 photos" in caplog.text


def test_an_empty_cell_takes_a_label_away_and_another_sheet_starts_anew(album, sheet):
    write(sheet, ROWS | {"scene0/0.png": ""})
    assert (album.update().relabelled, len(album.labels())) == (1, 5)
    album.update(labels=write(sheet.with_name("other.csv"), {"scene0/0.png": "only"}))
    assert album.labels() == {"scene0/0.png": "only"}


def test_a_row_follows_its_photo_until_the_sheet_names_it_anew(album, sheet):
    album.path(0, 0).rename(album.photos / "new.png")
    album.path(0, 1).rename(album.path(0, 0))
    save_photo(album.path(0, 1), scene=9)
    expected = ROWS | {"new.png": "class 00", "scene0/0.png": "class 01"}
    del expected["scene0/1.png"]
    for _ in range(2):
        album.update()
        assert album.labels() == expected
    write(sheet, expected := expected | {"scene0/1.png": "class 01", "new.png": "other"})
    album.update()
    assert album.labels() == expected


def test_typing_from_a_sheet_clears_cells_and_pins_no_empty_one(indexed, tmp_path, caplog):
    oj.label_photos(indexed.index, {indexed.path(0, 0): "great tit", indexed.path(0, 1): "gone"})
    rows = {"scene0/1.png": "", "scene1/0.png": "great\u00a0tit", "scene1/1.png": "Great tit"}
    assert (
        oj.label_photos(indexed.index, write(tmp_path / "a.csv", rows | {"scene2/0.png": ""})) == 3
    )
    assert "'Great tit' differs from 'great tit' only in case" in caplog.text
    indexed.update(labels="folders")
    assert indexed.info()["classes"] == {"great tit": 2, "Great tit": 1, "scene2": 2}
