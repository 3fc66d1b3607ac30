import unicodedata

import pytest

from one_jax import InputError, index_folder
from one_jax.cli.main import main
from tests.tiny import save_photo


def folders(album):
    return sorted({path.rpartition("/")[0] for path in map(album.relative, album.open().paths())})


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


@pytest.mark.parametrize("start", ["photos", "./photos", "{}/photos"])
def test_a_path_as_a_shell_completes_it_means_that_folder_alone(
    album, tmp_path, monkeypatch, start
):
    monkeypatch.chdir(tmp_path)
    for folder in "[own]", "scene0/[own]":
        save_photo(album.photos / folder / "a.png", scene=7)
    album.update(exclude=[typed := f"{start.format(tmp_path)}/[own]/"])
    assert folders(album) == ["scene0", "scene0/[own]", "scene1", "scene2"]
    assert album.update(unexclude=[typed]).images == 8
