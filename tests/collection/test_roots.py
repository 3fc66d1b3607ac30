"""Several folders in one index, some of them away."""

import os
import shutil
from types import SimpleNamespace

import pytest

from one_jax import InputError, index_folder
from one_jax.io.folders import Stamp
from tests.collection.albums import TINY, Album
from tests.tiny import photo, save_photo


@pytest.fixture
def drives(tmp_path):
    first, second = (Album(tmp_path / name, tmp_path / "index") for name in "AB")
    first.add(0, range(2)), first.add(1, range(2)), second.add(0, [5]), second.add(2, range(2))
    update([first.photos, second.photos], first.index, labels="folders")
    return first, second


def update(folders, index, **options):
    return index_folder(folders, index, progress=False, **TINY | options)


def found(album):
    return {m.path: m.offline for m in album.open().search(photo(2, 9), top_k=99)[0].matches}


@pytest.mark.parametrize("how", ["absent", "empty mount point"])
@pytest.mark.parametrize("named", [True, False])
def test_a_folder_that_is_away_keeps_its_photos(drives, tmp_path, how, named):
    first, second = drives
    second.photos.rename(tmp_path / "unplugged")
    if how != "absent":
        second.photos.mkdir()
    first.add(3, [0])
    done = update([first.photos, second.photos][: 1 + named], first.index)
    assert (done.images, done.described, done.reused) == (8, 1, 7)
    assert done.offline == [str(second.photos)]
    assert all(away == path.startswith(str(second.photos)) for path, away in found(first).items())
    assert [root["online"] for root in first.info()["roots"]] == [True, False]
    assert first.info()["classes"]["scene2"] == 2
    (tmp_path / "unplugged").replace(second.photos)
    assert update([first.photos], first.index).described == 0
    assert not any(found(first).values())


def test_a_drive_may_come_back_in_another_place_and_photos_may_change_drives(drives, tmp_path):
    first, second = drives
    elsewhere = second.photos.rename(tmp_path / "C")
    first.path(1, 0).rename(elsewhere / "moved.png")
    done = update([first.photos, elsewhere], first.index)
    assert (done.images, done.described, done.renamed) == (7, 0, 1)
    assert [root["images"] for root in first.info()["roots"]] == [3, 4]


def test_a_backup_is_a_folder_of_its_own_until_it_is_forgotten(drives, tmp_path):
    first, second = drives
    backup = shutil.copytree(second.photos, tmp_path / "backup")
    assert update([backup], first.index).images == 10
    assert update([first.photos], first.index, forget=[second.photos]).dropped == 3
    assert {root["folder"] for root in first.info()["roots"]} == {str(first.photos), str(backup)}


def test_another_disk_in_the_same_place_drops_nothing(drives):
    first, second = drives
    shutil.rmtree(second.photos)
    save_photo(second.photos / "other.png", scene=9)
    with pytest.raises(InputError, match="drop 3 of the 3"):
        update([first.photos, second.photos], first.index)


def test_slips_are_refused(drives, tmp_path):
    first, _ = drives
    for folder, cause in (tmp_path / "typo", "no folder"), (first.photos / "scene0", "twice"):
        with pytest.raises(InputError, match=cause):
            update([first.photos, folder], first.index)
    (sheet := tmp_path / "labels.csv").write_text("path,label\nscene0/0.png,x\nB/scene2/0.png,y\n")
    update([first.photos], first.index, labels=sheet)
    assert first.info()["classes"] == {"x": 1, "y": 1}


def test_a_dangling_link_is_reported_and_keeps_its_entry(album, tmp_path):
    target = album.path(1, 0).rename(tmp_path / "annexed")
    album.path(1, 0).symlink_to(target)
    album.update()
    target.unlink()
    done = album.update()
    assert (done.images, list(done.skipped)) == (6, ["scene1/0.png"])
    assert [path for path, away in found(album).items() if away] == [str(album.path(1, 0))]


@pytest.mark.parametrize("year", [1601, 2300])
def test_a_date_that_does_not_fit_64_bits(album, monkeypatch, year):
    # Most file systems clamp such dates, so one is reported in place of the real one.
    time = (year - 1970) * 31_556_952 * 10**9 + 10**16 + 1
    status = SimpleNamespace(st_size=1, st_mtime_ns=time)
    monkeypatch.setattr(Stamp, "of", lambda _, real=Stamp.of: real(status))
    assert album.update().described == 6
    before = (album.index / "catalog.sqlite").read_bytes()
    album.update()
    assert (album.index / "catalog.sqlite").read_bytes() == before
    assert len(album.ranking(after=str(year), before=str(year + 1))) == 6


def test_rehash_finds_an_edit_that_kept_size_and_date(album):
    photo(0).save(file := album.photos / "a.bmp")
    album.update()
    status = file.stat()
    photo(8).save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (album.update().described, album.update(rehash=True).described) == (0, 1)
    assert next(iter(album.ranking(photo(8, 1)))) == "a.bmp"
