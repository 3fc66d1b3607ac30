"""A file is no spare if something beside it belongs to it, or needs it."""

import os
import shutil
from pathlib import Path

import pytest

from one_jax import InputError
from tests.duplicates import families as made
from tests.duplicates.families import ORIGINAL, PICTURE, decoded, found, jpeg, spares, write
from tests.io.test_raw import save_raw
from tests.tiny import scenery


@pytest.mark.parametrize(
    "name",
    [
        "IMG_1.xmp",
        "IMG_1.jpg.xmp",
        "img_1.MOV",
        "IMG_O1.AAE",
        "IMG_1.jpg.supplemental-metadata.json",
    ],
)
def test_the_twin_with_a_companion_is_kept(tmp_path, name):
    write(tmp_path, {"a/IMG_1.jpg": ORIGINAL, "z/IMG_1.jpg": ORIGINAL, f"z/{name}": b"one"})
    assert spares(found(tmp_path), tmp_path) == ["a/IMG_1.jpg"]
    write(tmp_path, {f"a/{name}": b"two"})
    assert spares(found(tmp_path), tmp_path) == []
    write(tmp_path, {f"a/{name}": b"one"})
    assert spares(found(tmp_path), tmp_path) == sorted(["z/IMG_1.jpg", f"z/{name}"])


def test_equal_sidecars_of_different_photos_are_no_spares(tmp_path):
    for number in range(3):
        write(tmp_path, {f"{number}.jpg": jpeg(scenery(number)), f"{number}.xmp": b"five stars"})
    assert found(tmp_path) == []


def test_identical_files_of_other_kinds(tmp_path):
    files = {"clip.mp4": made.video(0), "clip (1).mp4": made.video(0), "other.mp4": made.video(1)}
    files |= {
        "empty": b"",
        "empty too": b"",
        "bad.jpg": b"no picture",
        "bad too.jpg": b"no picture",
    }
    files |= {"a/film.mov": made.video(2), "b/film.mov": made.video(2), "b/film.srt": b"words"}
    groups = found(write(tmp_path, files))
    assert spares(groups, tmp_path) == ["a/film.mov", "bad too.jpg", "clip (1).mp4"]
    assert {size for group in groups for size in group.sizes} == {(0, 0)}


def test_a_raw_and_its_jpeg_are_both_kept_and_a_backup_of_both_is_spare(tmp_path):
    write(tmp_path, {"a/DSC.JPG": ORIGINAL})
    save_raw(tmp_path / "a" / "DSC.DNG", PICTURE)
    assert spares(found(tmp_path), tmp_path) == []
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert spares(found(tmp_path), tmp_path) == ["b/DSC.DNG", "b/DSC.JPG"]


def test_what_a_library_or_a_link_needs_is_kept(tmp_path):
    write(
        tmp_path,
        dict.fromkeys(["a.jpg", "Photos.photoslibrary/0/ABCD.jpg", "target.jpg"], ORIGINAL),
    )
    (tmp_path / "link.jpg").symlink_to("target.jpg")
    assert spares(found(tmp_path), tmp_path) == ["a.jpg"]


def test_a_file_managers_tags_are_held(tmp_path):
    write(
        tmp_path,
        {
            "a.jpg": ORIGINAL,
            "bb.jpg": ORIGINAL,
            "._bb.jpg": b"\0\5com.apple.metadata:_kMDItemUserTags",
        },
    )
    assert spares(found(tmp_path), tmp_path) == ["a.jpg"]


def test_against_lists_only_what_is_there_already(tmp_path):
    other, small = jpeg(scenery(1)), made.COPIES["small"]
    archive = {"0.jpg": ORIGINAL, "0 again.jpg": ORIGINAL, "1 small.jpg": small(decoded(other))}
    card = {
        "a.jpg": ORIGINAL,
        "b.jpg": small(PICTURE),
        "better.jpg": other,
        "clip.mp4": made.video(0),
    }
    card |= dict.fromkeys(["new.jpg", "new again.jpg"], jpeg(scenery(2)))
    write(tmp_path / "card", card)
    write(tmp_path / "card" / "archive", archive | {"film.mp4": made.video(0)})
    groups = found(tmp_path / "card", against=tmp_path / "card" / "archive")
    assert spares(groups, tmp_path / "card") == ["a.jpg", "b.jpg", "clip.mp4"]
    assert sorted(Path(p).name for g in groups for p in g.paths[1:]) == [
        "a.jpg",
        "b.jpg",
        "better.jpg",
        "clip.mp4",
    ]
    with pytest.raises(InputError, match="lie apart"):
        found(tmp_path / "card" / "archive", against=tmp_path / "card")


def test_a_link_into_the_reference_is_no_copy_of_it(tmp_path):
    write(tmp_path, {"archive/a.jpg": ORIGINAL, "card/other.jpg": jpeg(scenery(1))})
    (tmp_path / "card" / "linked").symlink_to(tmp_path / "archive")
    os.link(tmp_path / "archive" / "a.jpg", tmp_path / "card" / "hard.jpg")
    assert found(tmp_path / "card", against=tmp_path / "archive") == []


@pytest.mark.parametrize(("owner", "companion"), [("I.jpg", "I.DNG"), ("V.mov", "V.xmp")])
def test_a_pair_is_kept_in_one_folder(tmp_path, owner, companion):
    files = {owner: ORIGINAL if "jpg" in owner else made.video(0), companion: b"less"}
    for folder in "ab":
        write(tmp_path / folder, files)
    (tmp_path / f"link {owner}").symlink_to(f"b/{owner}")
    assert spares(found(tmp_path), tmp_path) == sorted([f"a/{owner}", f"a/{companion}"])


def test_a_link_to_a_file_elsewhere_neither_keeps_nor_goes(tmp_path):
    write(tmp_path, {"elsewhere.jpg": ORIGINAL, "photos/small.jpg": made.COPIES["small"](PICTURE)})
    (tmp_path / "photos" / "link.jpg").symlink_to("../elsewhere.jpg")
    assert found(tmp_path / "photos") == []


def test_the_parts_of_a_split_archive_are_no_spares(tmp_path):
    write(tmp_path, {f"{folder}/backup.{n:03}": b"%d" % n for folder in "ab" for n in range(60)})
    assert spares(found(tmp_path), tmp_path) == []


@pytest.mark.parametrize(
    ("photo", "sidecar"),
    [
        ("IMG_1.jpg", "IMG_1_01.jpg.xmp"),
        ("IMG_1.jpg", "IMG_1_HEVC.MOV"),
        ("IMG_E1.JPG", "IMG_1.AAE"),
        ("IMG(1).jpg", "IMG.jpg(1).json"),
        ("PXL_1.RAW-01.COVER.jpg", "PXL_1.RAW-02.ORIGINAL.dng"),
        ("IMG_1.jpg", ".picasa.ini"),
        ("IMG_1.jpg", "picasa.ini"),
        ("IMG_1.jpg", ".comments/IMG_1.jpg.xml"),
        ("IMG_1.jpg", "CaptureOne/Settings153/IMG_1.jpg.cos"),
    ],
)
def test_sidecars_as_programs_name_them(tmp_path, photo, sidecar):
    files = {
        f"a/{photo}": ORIGINAL,
        f"z/{photo}": ORIGINAL,
        f"z/{sidecar}": b"[IMG_1.jpg]\r\nstar=yes",
    }
    assert spares(found(write(tmp_path, files)), tmp_path) == [f"a/{photo}"]


def test_a_folders_list_stays_with_the_photo_that_is_kept(tmp_path):
    both = {"x.jpg": ORIGINAL, "Picasa.ini": b"[x.jpg]\r\nstar=yes"}
    files = {f"{folder}/{name}": data for folder in "ab" for name, data in both.items()}
    groups = found(write(tmp_path, files | {"b/x.xmp": b"notes"}))
    assert spares(groups, tmp_path) == ["a/x.jpg"]
