import os

import pytest

from one_jax.io.folders import find_images
from tests.tiny import photo


@pytest.fixture
def root(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


def save(folder, *names, kind="JPEG"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        photo(0).save(folder / name, kind)


def test_any_name_or_suffix_is_found_in_order(root):
    names = ["UPPER.JPG", "a b/c/ünï 写真.jpg", "no suffix", "wrong.txt", os.fsdecode(b"\xff.jpg")]
    save(root, *names)
    images = find_images(root).images
    assert list(images) == sorted(names)
    status = (root / "UPPER.JPG").stat()
    assert images["UPPER.JPG"] == (status.st_size, status.st_mtime_ns)


def test_litter_is_passed_over_and_other_kinds_are_counted(root):
    save(root, "a.jpg", ".hidden.jpg", "._a.jpg", "@eaDir/a.jpg", ".trash/a.jpg", "index/a.jpg")
    save(root, "@Recycle/a.jpg", "trip/.@__thumb/a.jpg", "@Recently-Snapshot/GMT/a.jpg")
    save(root, "one.NEF", "two.nef", kind="TIFF")
    (root / "notes.txt").write_text("not a picture")
    os.mkfifo(root / "pipe.jpg")
    listing = find_images(root, avoid=[root / "index", root / "absent"])
    assert list(listing.images) == ["a.jpg", "one.NEF", "two.nef"]
    assert listing.unsupported == {".txt": 1}


def test_links_are_followed_but_no_folder_is_entered_twice(root, tmp_path):
    save(tmp_path, "outside/far.jpg", "photos/real/near.jpg")
    links = {"file.jpg": "../outside/far.jpg", "far": "../outside", "alias": "real"}
    for name, target in (links | {"real/up": "..", "dead.jpg": "gone", "me.jpg": "me.jpg"}).items():
        (root / name).symlink_to(target)
    listing = find_images(root)
    assert list(listing.images) == ["far/far.jpg", "file.jpg", "real/near.jpg"]
    assert list(listing.unreadable) == ["dead.jpg"]


def test_a_folder_that_cannot_be_read_hides_only_its_own_paths(root, monkeypatch):
    save(root, "shut/a.jpg", "shutter/a.jpg")

    # Permissions do not stop root, as which the tests may run.
    def scandir(path, real=os.scandir):
        if path == root / "shut":
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    listing = find_images(root)
    assert list(listing.images) == ["shutter/a.jpg"]
    assert listing.unreadable == {"shut": "Permission denied"}
    assert listing.hides("shut/a.jpg")
    assert not listing.hides("shutter/gone.jpg")


def test_a_drive_that_numbers_every_file_0(root, monkeypatch):
    save(root, "a/1.jpg", "b/1.jpg", "b/c/1.jpg")
    (root / "b" / "loop").symlink_to("..")

    def stat(path, real=os.stat, **options):
        mode, _, *rest = real(path, **options)
        return os.stat_result((mode, 0, *rest))

    monkeypatch.setattr(os, "stat", stat)
    assert list(find_images(root, avoid=[root / "a"]).images) == ["b/1.jpg", "b/c/1.jpg"]
