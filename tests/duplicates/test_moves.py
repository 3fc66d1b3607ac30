"""No kill, full disk or change in the meantime loses a file that is moved, or put back."""

import errno
import itertools
import os
import shutil
from pathlib import Path

import pytest

import one_jax as oj
from one_jax.io.folders import MOVES_RECORD, find_images
from tests.duplicates.families import contents, found, jpeg, spares, video, write
from tests.tiny import scenery

PHOTO = jpeg(scenery(0, (120, 90)))
FILES = {"a/1.jpg": PHOTO, "a/1.mov": video(0), "b/c/1.jpg": PHOTO, "b/c/1.mov": video(0)}
STEPS = "link", "rename", "unlink", "mkdir", "fsync", "utime", "chmod", "rmdir"


@pytest.fixture
def photos(tmp_path):
    return write(tmp_path / "photos", FILES)


@pytest.fixture(params=["one drive", "two drives", "no links", "two drives and no links"])
def drives(request, monkeypatch):
    """The folders `photos` and `spares` may be on drives of their own."""

    def restricted(real, name):
        def call(source, target, **options):
            if "two" in request.param and ("spares" in Path(source).parts) != (
                "spares" in Path(target).parts
            ):
                raise OSError(errno.EXDEV, "Invalid cross-device link")
            if name == "link" and "no links" in request.param:
                raise OSError(errno.EPERM, "Operation not permitted")
            return real(source, target, **options)

        return call

    for name in "link", "rename":
        monkeypatch.setattr(os, name, restricted(getattr(os, name), name))


def at_each_step(monkeypatch, act):
    """Calls `act` before every change to the disk, and halfway through every copy."""
    busy = []

    def step():
        if not busy:
            busy.append(True)
            try:
                act()
            finally:
                busy.clear()

    def watched(real):
        return lambda *given, **options: (step(), real(*given, **options))[1]

    def copy(source, target, **_):
        Path(target).write_bytes((data := Path(source).read_bytes())[: len(data) // 2])
        step()
        Path(target).write_bytes(data)

    for name in STEPS:
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    monkeypatch.setattr(shutil, "copyfile", copy)


def test_spares_go_under_their_paths_and_come_back(photos, tmp_path, drives):
    os.utime(photos / "b/c/1.jpg", ns=(0, 10**18))
    done = found(photos).move_spares(folder := tmp_path / "spares")
    assert (len(done.moved), done.left) == (2, {})
    assert contents(photos).keys() == {"a/1.jpg", "a/1.mov"}
    assert (folder / "b/c/1.jpg").read_bytes() == PHOTO
    shutil.rmtree(photos / "b")
    assert sorted(oj.restore_spares(folder).moved) == sorted(done.moved)
    assert (contents(photos), (photos / "b/c/1.jpg").stat().st_mtime_ns) == (FILES, 10**18)
    assert not list(folder.glob("[!.]*"))


@pytest.mark.parametrize("killed", ["move", "restore"])
@pytest.mark.parametrize("then", ["restore", "move"])
def test_a_kill_at_any_step_loses_nothing(photos, tmp_path, drives, killed, then):
    folder, states, groups = tmp_path / "spares", [], found(photos)
    if killed == "restore":
        groups.move_spares(folder)
    with pytest.MonkeyPatch.context() as patch:
        at_each_step(patch, lambda: states.append(contents(tmp_path)))
        groups.move_spares(folder) if killed == "move" else oj.restore_spares(folder)
    assert len(states) > 8
    for state in states:
        for place in photos, folder:
            shutil.rmtree(place, ignore_errors=True)
        write(tmp_path, state)
        for path, data in FILES.items():
            assert data in (state.get(f"photos/{path}"), state.get(f"spares/{path}"))
        if then == "move":
            assert found(photos, prefer=photos / "a").move_spares(folder).left == {}
            assert {p for p in contents(photos) if "partial" not in p} == {"a/1.jpg", "a/1.mov"}
        if (folder / MOVES_RECORD).exists():
            assert oj.restore_spares(folder).left == {}
        assert contents(photos) == FILES
        assert not [
            path
            for path in contents(tmp_path)
            if path.startswith("spares/") and ".lock" not in path
        ]


def test_a_full_disk_at_any_step_loses_nothing(photos, tmp_path, drives):
    folder = tmp_path / "spares"
    for failing in itertools.count():
        steps, groups = itertools.count(), found(photos, prefer=photos / "a")

        def fail(steps=steps, failing=failing):
            if next(steps) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")

        with pytest.MonkeyPatch.context() as patch:
            at_each_step(patch, fail)
            try:
                moved = groups.move_spares(folder).moved
            except OSError:
                moved = []
        assert not [path for path in moved if os.path.exists(path)]
        if (folder / MOVES_RECORD).exists():
            assert oj.restore_spares(folder).left == {}
        assert contents(photos) == FILES
        if next(steps) <= failing:
            break
    assert failing > 8


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda photos: (photos / "a/1.jpg").unlink(), "has changed or gone"),
        (lambda photos: write(photos, {"a/1.jpg": PHOTO[::-1]}), "has changed or gone"),
        (lambda photos: write(photos, {"b/c/1.jpg": PHOTO[::-1]}), "it has changed"),
        (lambda photos: write(photos, {"b/c/1.xmp": b"new"}), "lacks what it has: sidecar"),
        (lambda photos: (photos / "a/1.mov").unlink(), "lacks what it has: video"),
        (
            lambda photos: (shutil.rmtree(photos / "a"), (photos / "a").symlink_to("b/c")),
            "another name",
        ),
    ],
)
def test_both_files_are_checked_again(photos, tmp_path, change, reason):
    groups = found(photos)
    change(photos)
    before, done = contents(photos), groups.move_spares(tmp_path / "spares")
    assert reason in done.left[str(photos / "b/c/1.jpg")]
    assert {"b/c/1.jpg", "b/c/1.mov"} - contents(photos).keys() == set()
    assert contents(photos) == before


def test_nothing_is_overwritten(photos, tmp_path):
    found(photos).move_spares(folder := tmp_path / "spares")
    write(photos, newer := dict.fromkeys(["a/2.jpg", "b/c/1.jpg"], jpeg(scenery(1, (120, 90)))))
    assert list(found(photos, prefer=photos / "a").move_spares(folder).left.values()) == [
        "another file has its place"
    ]
    assert list(oj.restore_spares(folder).left.values()) == ["another file has its place"]
    assert (contents(photos), (folder / "b/c/1.jpg").read_bytes()) == (FILES | newer, PHOTO)
    (photos / "b/c/1.jpg").unlink()
    assert oj.restore_spares(folder).moved == [str(photos / "b/c/1.jpg")]


def test_a_folder_of_spares_among_the_photos_is_no_part_of_them(photos):
    found(photos).move_spares(photos / "spares")
    assert (found(photos), list(find_images(photos).images)) == ([], ["a/1.jpg"])


def test_a_folder_that_is_in_use_is_refused(photos, tmp_path):
    for folder in photos / "a", tmp_path, photos / "a/1.jpg":
        with pytest.raises(oj.InputError, match="new or empty"):
            found(photos).move_spares(folder)
    with pytest.raises(oj.InputError, match="overlaps"):
        found(photos / "b", against=photos / "a").move_spares(photos / "a" / "spares")
    assert contents(photos) == FILES


def test_several_folders_keep_their_names_and_a_dropped_group_stays(tmp_path):
    write(tmp_path, {"x/photos/1.jpg": PHOTO, "y/photos/1.jpg": PHOTO, "z/1.jpg": PHOTO})
    write(tmp_path, {"z/clip.mp4": video(0), "z/clip 2.mp4": video(0)})
    groups = found([tmp_path / name for name in ("x/photos", "y/photos", "z")])
    assert spares(groups, tmp_path) == ["y/photos/1.jpg", "z/1.jpg", "z/clip 2.mp4"]
    groups.pop()
    groups.move_spares(tmp_path / "spares")
    assert {path for path in contents(tmp_path / "spares") if "one-jax" not in path} == {
        "photos-2/1.jpg",
        "z/1.jpg",
    }


def test_a_drive_that_is_away_is_not_made_up(photos, tmp_path):
    found(photos).move_spares(folder := tmp_path / "spares")
    photos.rename(tmp_path / "away")
    assert all("mount its drive" in why for why in oj.restore_spares(folder).left.values())
    assert not photos.exists()
    (tmp_path / "away").rename(photos)
    # The record may have been through an editor, and its last line through a full disk.
    record = folder / MOVES_RECORD
    record.write_bytes(
        b"\xef\xbb\xbf" + record.read_bytes().strip().replace(b"\n", b"\r\n") + b'\n{"ro'
    )
    assert (oj.restore_spares(folder).left, contents(photos)) == ({}, FILES)


def test_a_file_that_the_record_has_lost_is_named(photos, tmp_path):
    found(photos).move_spares(folder := tmp_path / "spares")
    record = folder / MOVES_RECORD
    record.write_bytes(record.read_bytes()[:-5])
    done = oj.restore_spares(folder)
    assert done.moved == [str(photos / "b/c/1.jpg")]
    assert done.left == {
        str(folder / "b/c/1.mov"): f"{MOVES_RECORD} does not say where it came from"
    }


def test_a_video_stays_with_a_photo_that_stays(photos, tmp_path):
    groups = found(photos)
    del groups[0]
    done = groups.move_spares(tmp_path / "spares")
    assert (done.moved, list(done.left.values())) == ([], ["the file that it belongs to stays"])


def test_the_record_stays_while_a_file_is_left(tmp_path):
    write(tmp_path, {"a/1.jpg": PHOTO, ".old/11.jpg": PHOTO})
    found([tmp_path / "a", tmp_path / ".old"]).move_spares(folder := tmp_path / "spares")
    write(tmp_path, {".old/11.jpg": b"another"})
    assert len(oj.restore_spares(folder).left) == 1
    (tmp_path / ".old/11.jpg").unlink()
    assert len(oj.restore_spares(folder).moved) == 1


def test_a_moved_spare_keeps_nothing(photos, tmp_path):
    found(photos).move_spares(folder := tmp_path / "spares")
    for folders, against in (photos, folder), (photos, folder / "b"), ([photos, folder], None):
        with pytest.raises(oj.InputError, match="can keep nothing"):
            found(folders, against=against)
    assert spares(found(folder, against=photos), folder) == ["b/c/1.jpg", "b/c/1.mov"]
