import unicodedata
from pathlib import Path

import pytest

from one_jax import Collection, InputError, index_folder
from one_jax.cli.main import main
from one_jax.collection.updating.exclusions import Exclusions
from tests.collection.albums import TINY
from tests.tiny import save_photo


def folders(album):
    return sorted({path.rpartition("/")[0] for path in map(album.relative, album.open().paths())})


@pytest.mark.parametrize(
    ("glob", "covered"),
    [
        ("*.png", "a/c.png"),
        ("./a/", "a c/a"),
        ("a/*.jpg", "a/b.jpg"),
        ("[ac]", "a c/a [ac]"),
        ("/[r]/a", "a"),
        ("/[r]/c/*", "c/a"),
        ("/other/a", ""),
    ],
)
def test_globs_exclude_by_name_by_path_or_by_place(glob, covered):
    paths, exclusions = ["a", "a/b.jpg", "a/c.png", "c/a", "[ac]"], Exclusions([glob])
    assert [path for path in paths if exclusions.covers(Path("/[r]"), path)] == covered.split()


def test_they_add_up_until_one_is_taken_back_by_name(album):
    command = ["index", str(album.photos), "--index", str(album.index), "--backbone=tiny"]
    for flags, left in [
        (["--exclude=scene0/"], ["scene1", "scene2"]),
        (["--exclude=scene1"], ["scene2"]),
        (["--exclude=", "--exclude=./scene1"], ["scene2"]),
        (["--unexclude=scene0"], ["scene0", "scene2"]),
        ([], ["scene0", "scene2"]),
    ]:
        assert (main([*command, *flags]), folders(album)) == (0, left), flags
    index_folder(album.photos, album.index, exclude=[])
    assert album.info()["exclude"] == ["scene1"]


def test_a_slip_takes_nothing_back(album):
    album.update(exclude="scene0")
    with pytest.raises(InputError, match=r"'scene' is no exclusion.*excludes 'scene0'"):
        album.update(unexclude=["scene"])
    with pytest.raises(InputError, match="both excluded and taken back"):
        album.update(exclude=["scene0"], unexclude=["scene0"])
    assert album.info()["exclude"] == ["scene0"]


def test_one_outlasts_a_first_run_that_described_nothing(album):
    with pytest.raises(InputError, match="no weights"):
        album.update(exclude=["scene0"], backbone="dinov2-small", weights=album.photos / "none")
    album.update()
    assert folders(album) == ["scene1", "scene2"]


@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_may_be_composed_or_not(album, typed, stored):
    save_photo(album.photos / unicodedata.normalize(stored, "privé") / "a.png", scene=7)
    assert album.update(exclude=[unicodedata.normalize(typed, "privé")]).images == 6


@pytest.mark.parametrize(
    ("within", "start"),
    [("", "photos"), ("", "./photos"), ("", "{}/photos"), ("photos", "../photos")],
)
def test_a_path_as_a_shell_completes_it_means_that_folder_alone(
    album, tmp_path, monkeypatch, within, start
):
    monkeypatch.chdir(tmp_path / within)
    for folder in "[own]", "scene0/[own]":
        save_photo(album.photos / folder / "a.png", scene=7)
    album.update(exclude=[typed := f"{start.format(tmp_path)}/[own]/"])
    assert folders(album) == ["scene0", "scene0/[own]", "scene1", "scene2"]
    assert album.update(unexclude=[typed]).images == 8


def test_a_place_is_in_one_root_and_moves_with_it(tmp_path, monkeypatch):
    def indexed(*roots, **options):
        index_folder(roots, "index", progress=False, **TINY | options)
        return sorted(Collection("index").paths())

    monkeypatch.chdir(tmp_path)
    for scene, file in enumerate(["A/a.png", "A/own/a.png", "B/b.png", "B/own/b.png"]):
        save_photo(Path(file), scene)
    assert indexed("A", "B", exclude=["A/own", "B/own"]) == ["A/a.png", "B/b.png"]
    assert indexed("A", "B", unexclude=["B/own"]) == ["A/a.png", "B/b.png", "B/own/b.png"]
    Path("A").rename("C")
    assert indexed("C", "B") == ["B/b.png", "B/own/b.png", "C/a.png"]
    assert "C/own/a.png" in indexed("C", "B", unexclude=["C/own"])


@pytest.mark.parametrize("typed", ["photos/nas/own", "{}/drive/own"])
def test_a_place_behind_a_link_is_left_out_by_either_name(album, tmp_path, monkeypatch, typed):
    monkeypatch.chdir(tmp_path)
    for scene, file in enumerate(["drive/a.png", "drive/own/a.png"], start=7):
        save_photo(Path(file), scene)
    for link in "nas", "again":
        (album.photos / link).symlink_to(tmp_path / "drive")
    assert album.update(exclude=[typed.format(tmp_path)]).images == 7


def test_a_glob_keeps_its_meaning_within_a_root(album, monkeypatch):
    save_photo(album.photos / "scene0" / "scene1" / "0.png", scene=7)
    monkeypatch.chdir(album.photos / "scene0")
    album.update(exclude=["scene1/*.png"])
    assert folders(album) == ["scene0", "scene0/scene1", "scene2"]


def test_a_name_that_is_not_met_is_said(album, caplog):
    album.update(exclude=["scene0", "*.tmp"])
    assert not [line for line in caplog.messages if "exclusion" in line]
    (album.photos / "scene0").rename(album.photos / "renamed")
    album.update()
    assert [line[:42] for line in caplog.messages if "exclusion" in line] == [
        "the exclusion 'scene0' leaves nothing out;"
    ]


def test_a_place_on_an_absent_drive_is_left_out_when_it_returns(album, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for scene, file in enumerate(["drive/a.png", "drive/own/a.png"], start=7):
        save_photo(Path(file), scene)
    index_folder([album.photos, "drive"], album.index, **TINY)
    Path("drive").rename("away")
    assert album.update(exclude=["drive/own/"]).images == 8
    Path("away").rename("drive")
    assert album.update().images == 7


def test_a_path_that_was_stored_as_typed_gives_way_to_its_place(album, tmp_path, monkeypatch):
    monkeypatch.chdir(album.photos)
    assert album.update(exclude=["photos/scene0"]).images == 6
    monkeypatch.chdir(tmp_path)
    assert album.update(exclude=["photos/scene0"]).images == 4
    assert album.info()["exclude"] == [str(album.photos / "scene0")]


def test_one_that_would_drop_everything_is_not_saved(album):
    album.update()
    with pytest.raises(InputError, match=r"drop 6 of the 6 .* exclusion was not saved"):
        album.update(exclude=["*.png"])
    assert (album.info()["exclude"], album.info()["images"]) == ([], 6)
