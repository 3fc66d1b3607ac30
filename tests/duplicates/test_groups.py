import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks.lookalikes import FAMILIES, with_moved_part
from one_jax import InputError
from tests.collection.albums import Album
from tests.tiny import photo, scenery


def test_copies_are_grouped_and_other_scenes_are_not(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    originals = [photo(scene, size=(320, 240)) for scene in range(8)]
    for scene, picture in enumerate(originals):
        picture.save(album.photos / f"{scene}.png")
    shutil.copy(album.photos / "0.png", album.photos / "0-same.png")
    originals[1].resize((160, 120)).save(album.photos / "1-resized.png")
    originals[2].save(album.photos / "2-recompressed.jpg", quality=30)
    originals[3].transpose(Image.Transpose.ROTATE_90).save(album.photos / "3-turned.png")
    originals[4].crop((20, 8, 305, 222)).save(album.photos / "4-cropped.png")
    album.update()
    groups = [sorted(map(album.relative, group.paths)) for group in album.open().duplicates()]
    assert [[name[0] for name in group] for group in groups] == [[n, n] for n in "01234"]
    assert len(list(album.photos.iterdir())) == 13
    assert len(album.open().duplicates(threshold=0)) < 5


def test_a_hot_pixel_is_no_edit_and_overlapping_cuts_are_no_copies(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    (picture := photo(0, size=(320, 240))).save(album.photos / "clean.png")
    picture.putpixel((100, 100), (255, 255, 255))
    picture.save(album.photos / "hot.png")
    for left in 0, 20:
        scenery(1).crop((left, 0, left + 380, 300)).save(album.photos / f"cut{left}.png")
    album.update()
    [group] = album.open().duplicates()
    assert sorted(map(album.relative, group.paths)) == ["clean.png", "hot.png"]
    assert "preferred" not in group.reason


def test_a_crushed_copy_does_not_pass_for_the_original_by_its_last_quality(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    scenery(0).save(album.photos / "original.jpg", quality=75)
    Image.open(album.photos / "original.jpg").save(tmp_path / "sent.jpg", quality=30)
    Image.open(tmp_path / "sent.jpg").save(album.photos / "copy.jpg", quality=95)
    album.update()
    [group] = album.open().duplicates()
    assert list(map(album.relative, group.paths)) == ["original.jpg", "copy.jpg"]


def test_one_photo_has_no_copies(tmp_path):
    album = Album.under(tmp_path, scenes=1, views=1)
    album.update()
    assert album.open().duplicates() == []
    with pytest.raises(InputError, match="use 0 to 1"):
        album.open().duplicates(threshold=2)


def test_two_shots_from_one_spot_are_not_copies(data, tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    for number in (100301, 100302, 110900, 110901):
        shutil.copy(data / "holidays" / "jpg" / f"{number}.jpg", album.photos)
    album.update()
    assert album.open().duplicates() == []
    assert len(album.open().duplicates(threshold=0.15)) == 2


@pytest.fixture
def folder(tmp_path):
    album = Album.under(tmp_path, scenes=0)
    album.photos.mkdir()
    return album


def groups(album, **options):
    album.update()
    found = album.open().duplicates(**options)
    return [[Path(path).stem for path in group.paths] for group in found]


def textured(scene):
    grain = np.random.default_rng(scene).normal(0, 25, (60, 80, 1)).repeat(4, 0).repeat(4, 1)
    return Image.fromarray((photo(scene, size=(320, 240)) + grain).clip(0, 255).astype(np.uint8))


@pytest.mark.parametrize("family", FAMILIES)
def test_lookalikes_are_not_copies(folder, family):
    for seed, variant in np.ndindex(2, 3):
        first, *later = FAMILIES[family](seed, variant)
        first.save(folder.photos / f"{seed}{variant}.png", save_all=True, append_images=later)
    first.save(folder.photos / "again.tif", save_all=True, append_images=later)
    assert list(map(sorted, groups(folder))) == [["12", "again"]]


def test_a_thumbnail_does_not_join_two_bills(folder):
    for variant in range(2):
        (page := FAMILIES["bill"](0, variant)[0]).save(folder.photos / f"{variant}.png")
    page.reduce(page.width // 80).save(folder.photos / "small.png")
    assert not any({"0", "1"} <= set(group) for group in groups(folder))


def test_links_and_changed_files_are_not_copies(folder, caplog):
    for scene in range(3):
        textured(scene).save(folder.photos / f"real{scene}.bmp")
    (folder.photos / "a.bmp").symlink_to("real0.bmp")
    os.link(folder.photos / "real0.bmp", folder.photos / "hard-link.bmp")
    assert groups(folder) == []
    for scene in range(3):
        shutil.copy(folder.photos / f"real{scene}.bmp", folder.photos / f"second copy {scene}.bmp")
    folder.update()
    (folder.photos / "real1.bmp").unlink()
    status = (edited := folder.photos / "real2.bmp").stat()
    textured(9).save(edited)
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    [group] = folder.open().duplicates()
    assert [Path(path).stem for path in group.paths] == ["real0", "second copy 0"]
    assert (group.kind, group.spares) == ("identical", group.paths[1:])
    assert "left out 2 that have changed or gone" in caplog.text


@pytest.mark.parametrize(
    ("change", "quality", "reason"),
    [
        (lambda image: image.reduce(2), 95, "highest resolution"),
        (lambda image: image.crop((20, 10, 300, 230)), 95, "highest resolution"),
        (lambda image: ImageOps.expand(image, (0, 200)), 95, "not padded"),
        (lambda image: ImageOps.expand(image, 12, "white"), 95, "not padded"),
        (lambda image: image.resize(image.size, box=(16, 12, 304, 228)), 95, "not cropped"),
        (lambda image: image, 40, "least compressed"),
        (lambda image: image.transpose(Image.Transpose.ROTATE_90), 95, "saved from it"),
    ],
)
def test_the_original_is_kept_and_a_preference_overrides_that(folder, change, quality, reason):
    textured(0).save(original := folder.photos / "original.jpg", quality=80)
    (folder.photos / "backup").mkdir()
    change(Image.open(original)).save(folder.photos / "backup" / "a.jpg", quality=quality)
    assert groups(folder) == [["original", "a"]]
    [group] = folder.open().duplicates()
    assert (group.kinds, reason in group.reason) == (["keep", "copy"], True)
    assert groups(folder, prefer=folder.photos / "backup") == [["a", "original"]]
    assert groups(folder, under="backup") == []


def test_many_copies_make_one_group(folder):
    for number in range(16):
        textured(0).reduce(1 + number // 8).save(
            folder.photos / f"{number}.jpg", quality=95 - number
        )
    [group] = groups(folder)
    assert (len(group), group[0]) == (16, "0")


def test_bursts_and_crops_are_similar_and_never_spare(folder):
    for seed in range(3):
        scenery(seed).save(folder.photos / f"{seed}.png")
    with_moved_part(scenery(0), np.random.default_rng(0)).save(folder.photos / "burst.jpg")
    scenery(1).crop((100, 80, 300, 230)).resize((800, 600)).save(folder.photos / "crop.jpg")
    assert groups(folder) == []
    assert groups(folder, similar=True) == [["0", "burst"], ["1", "crop"]]
    found = folder.open().duplicates(similar=True)
    assert [(group.kind, group.spares) for group in found] == [("similar", []), ("crop", [])]
