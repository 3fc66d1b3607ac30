"""A file is a spare only if the kept file holds all of its picture."""

import io
import os
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, ImageEnhance, ImageOps

from one_jax.pixels import losses
from one_jax.pixels.borders import is_border
from one_jax.pixels.derivation import Fit
from tests.duplicates import families as made
from tests.duplicates.families import (
    ORIGINAL,
    PICTURE,
    SOURCE,
    decoded,
    exif,
    found,
    jpeg,
    pair,
    saved,
    scaled,
    spares,
    write,
)
from tests.io.test_colour import PROPHOTO, rgb_profile
from tests.tiny import scenery


@pytest.mark.parametrize("seed", range(6))
def test_every_piece_outlasts_the_spares(tmp_path, seed):
    photos, families = tmp_path / "photos", [made.family(10 * seed + n) for n in range(4)]
    for files, _ in families:
        write(photos, files)
    before = made.contents(photos)
    done = found(photos).move_spares(tmp_path / "spares")
    left = made.contents(photos)
    assert done.left == {}
    assert 0 < len(done.moved) == len(before) - len(left)
    for files, pieces in families:
        kept = {path: data for path, data in files.items() if path in left}
        assert all(any(piece in data for data in kept.values()) for piece in pieces)
        # A companion stays with its photo, and a photo with its companion.
        assert all(os.path.splitext(path)[0] + ".jpg" in kept for path in kept if "tif" not in path)
        assert {os.path.dirname(p) for p in kept}.isdisjoint(
            os.path.dirname(p) for p in files.keys() - kept.keys()
        )
    assert spares(found(photos), photos) == []


@pytest.mark.parametrize("kind", made.COPIES)
def test_a_plain_copy_is_a_spare(tmp_path, kind):
    group, listed = pair(
        tmp_path, ("original.jpg", ORIGINAL), ("a.jpg", made.COPIES[kind](PICTURE))
    )
    assert (listed, group.kinds, group.has) == (["a.jpg"], ["keep", "copy"], [[], []])


@pytest.mark.parametrize(
    ("format", "options"),
    [("PNG", {}), ("TIFF", {}), ("BMP", {}), ("PPM", {}), ("WEBP", {"quality": 60})],
)
def test_so_is_one_in_another_format(tmp_path, format, options):
    name = f"a.{format.lower()}"
    assert pair(tmp_path, ("original.jpg", ORIGINAL), (name, saved(PICTURE, format, **options)))[
        1
    ] == [name]


@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
@pytest.mark.parametrize(("factor", "quality"), [(1.03, 35), (1.03, 97), (2, 90)])
@pytest.mark.parametrize("tags", [b"", exif()], ids=["bare", "dated"])
def test_an_enlargement_never_replaces_its_original(tmp_path, factor, quality, resample, tags):
    larger = jpeg(scaled(PICTURE, factor, resample), quality, exif=tags)
    group, listed = pair(tmp_path, ("original.jpg", ORIGINAL), ("a.jpg", larger))
    assert (Path(group.paths[0]).name, listed) == ("original.jpg", [] if tags else ["a.jpg"])


@pytest.mark.parametrize("edit", made.EDITS)
def test_an_edit_and_its_original_are_both_kept(tmp_path, edit):
    edited = jpeg(made.EDITS[edit](PICTURE), 95)
    group, listed = pair(tmp_path, ("original.jpg", ORIGINAL), ("a.jpg", edited))
    assert (listed, group.kind) == ([], "variant")
    assert ("detail" if edit == "grainy" else "colours") in group.has[1]


def test_a_muted_photo_comes_before_its_black_and_white_version(tmp_path):
    muted = jpeg(ImageEnhance.Color(SOURCE).enhance(0.06))
    group, listed = pair(
        tmp_path, ("muted.jpg", muted), ("a.jpg", jpeg(decoded(muted).convert("L"), 97))
    )
    assert (listed, Path(group.paths[0]).name) == ([], "muted.jpg")


@pytest.mark.parametrize(
    "tags", [(exif(), exif("2019:07:06 10:21:30")), (b"", b"")], ids=["dated", "bare"]
)
def test_exposures_from_a_tripod_are_both_kept(tmp_path, tags):
    first, second = (jpeg(made.grainy(SOURCE, n, 2), 92, exif=tags[n]) for n in (0, 1))
    group, listed = pair(tmp_path, ("0.jpg", first), ("1.jpg", second))
    assert (listed, group.remarks[1]) == ([], f"differs in {'date, ' * bool(tags[0])}detail")


def test_a_deep_master_is_kept(tmp_path):
    master = made.deep(SOURCE)
    export = saved(scaled(SOURCE, 1.05), "JPEG", quality=90)
    assert pair(tmp_path / "1", ("master.tif", master), ("a.jpg", export))[1] == ["a.jpg"]
    assert pair(tmp_path / "2", ("master.tif", master), ("a.png", saved(SOURCE, "PNG")))[1] == [
        "a.png"
    ]
    group, listed = pair(
        tmp_path / "3", ("master.tif", master), ("a.tif", made.deep(SOURCE, seed=1))
    )
    assert (listed, group.remarks[1]) == ([], "differs in bit depth")


def test_a_float_tiff_above_one_is_grouped_and_kept(tmp_path):
    tifffile.imwrite(file := io.BytesIO(), np.asarray(PICTURE, "f4") / 255 * 3, photometric="rgb")
    group, listed = pair(tmp_path, ("a.jpg", ORIGINAL), ("float.tif", file.getvalue()))
    assert "float.tif" not in listed
    assert "bit depth" in (*group.has[1], *group.lacks[1])


def test_wide_colours_are_held_only_if_they_are_used(tmp_path):
    profile, srgb = rgb_profile(PROPHOTO, 1.8), ImageCms.createProfile("sRGB")
    export = jpeg(
        ImageCms.profileToProfile(PICTURE, srgb, io.BytesIO(profile)), 80, icc_profile=profile
    )
    group, listed = pair(tmp_path / "1", ("original.jpg", ORIGINAL), ("a.jpg", export))
    assert "original.jpg" not in listed
    assert "wide colours" not in (*group.has[1], *group.lacks[1])
    wide = ImageEnhance.Color(SOURCE).enhance(2)
    narrowed = saved(ImageCms.profileToProfile(wide, io.BytesIO(profile), srgb), "PNG")
    group, listed = pair(
        tmp_path / "2", ("wide.png", saved(wide, "PNG", icc_profile=profile)), ("a.png", narrowed)
    )
    assert (listed, group.lacks[1]) == (["a.png"], ["wide colours"])


def test_transparency_is_held(tmp_path):
    (cut_out := SOURCE.convert("RGBA")).paste((0, 0, 0, 0), (100, 100, 200, 200))
    (flat := SOURCE.copy()).paste("white", (100, 100, 200, 200))
    assert pair(tmp_path, ("cut out.png", saved(cut_out, "PNG")), ("a.png", saved(flat, "PNG")))[
        1
    ] == ["a.png"]


def test_a_caption_in_a_border_is_held(tmp_path):
    framed = ImageOps.expand(PICTURE, (0, 60), "white")
    ImageDraw.Draw(framed).text((150, 390), "1", "black")
    write(tmp_path, {"original.jpg": ORIGINAL, "a.jpg": jpeg(framed)})
    assert "a.jpg" not in spares(found(tmp_path), tmp_path)


def test_a_tight_crop_is_no_copy(tmp_path):
    write(tmp_path, {"original.jpg": ORIGINAL, "a.jpg": jpeg(PICTURE.crop((66, 50, 334, 250)))})
    assert found(tmp_path) == []


def test_a_small_change_in_a_large_photo_is_seen(tmp_path):
    large = made.grainy(scaled(SOURCE, 7), level=3)
    (marked := large.copy()).paste("black", (1500, 900, 1505, 905))
    write(tmp_path, {"a.jpg": jpeg(large, 95), "b.jpg": jpeg(marked, 85), "c.jpg": jpeg(large, 85)})
    assert spares(found(tmp_path), tmp_path) == ["c.jpg"]


def test_lossless_files_that_differ_only_at_an_edge_are_both_kept(tmp_path):
    (first := np.array(SOURCE))[0] = 0
    assert (
        pair(
            tmp_path,
            ("a.png", saved(SOURCE, "PNG")),
            ("b.png", saved(Image.fromarray(first), "PNG")),
        )[1]
        == []
    )


def test_no_threshold_lets_spares_chain(tmp_path):
    picture = SOURCE.copy()
    for number in range(5):
        picture.paste(
            tuple(np.add(picture.getpixel((60 * number + 30, 150)), 40)),
            (60 * number + 20, 140, 60 * number + 40, 160),
        )
        write(tmp_path, {f"{number}.jpg": jpeg(picture, 95 - 5 * number)})
    write(tmp_path, {"small.jpg": jpeg(scaled(picture, 0.5))})
    for threshold in 0.05, 0.3, 1:
        groups = found(tmp_path, threshold=threshold)
        assert [(Path(g.paths[0]).name, Path(p).name) for g in groups for p in g.spares] == [
            ("4.jpg", "small.jpg")
        ]
    assert max(len(group.paths) for group in groups) > 2


@pytest.mark.parametrize("method", [cv2.INTER_CUBIC, cv2.INTER_LANCZOS4, cv2.INTER_NEAREST])
@pytest.mark.parametrize(("own", "other"), [("PNG", "PNG"), ("PNG", "JPEG"), ("JPEG", "JPEG")])
def test_nor_does_an_enlargement_replace_a_fine_original(tmp_path, method, own, other):
    original = saved(scaled(SOURCE, 0.7), own, quality=98)
    larger = cv2.resize(np.asarray(decoded(original)), None, fx=2, fy=2, interpolation=method)
    files = {
        f"original.{own}": original,
        f"a.{other}": saved(Image.fromarray(larger), other, quality=95),
    }
    assert f"original.{own}" not in spares(found(write(tmp_path, files)), tmp_path)


def test_finer_chroma_is_held(tmp_path):
    master = jpeg(SOURCE, 95, subsampling=0)
    assert pair(tmp_path, ("master.jpg", master), ("a.jpg", jpeg(decoded(master), 95)))[1] != [
        "master.jpg"
    ]


def test_a_dot_of_another_hue_in_a_lossless_file_is_held(tmp_path):
    for name, colour in ("a.png", (255, 0, 0)), ("b.png", (0, 130, 0)):
        (picture := SOURCE.copy()).paste(colour, (200, 100, 202, 102))
        picture.save(tmp_path / name)
    [group] = found(tmp_path)
    assert group.spares == []


def test_a_deep_master_is_no_spare_of_a_larger_deep_file(tmp_path):
    files = ("master.tif", made.deep(scaled(SOURCE, 0.5))), ("a.tif", made.deep(SOURCE))
    assert pair(tmp_path, *files)[1] == []


def test_a_mark_in_a_frames_corner_is_no_border():
    framed = ImageOps.expand(ImageOps.expand(SOURCE, 20, "white"), 40, "black").convert("L")
    inner = np.array([(60, 60), (460, 360)]) / framed.size
    assert is_border(np.asarray(framed), inner)
    ImageDraw.Draw(framed).text((485, 395), "1962", "white")
    assert not is_border(np.asarray(framed), inner)


def test_a_turn_alone_may_be_a_fix(tmp_path):
    files = ("a.jpg", jpeg(SOURCE, exif=exif())), ("b.jpg", jpeg(SOURCE, exif=exif(Orientation=6)))
    assert pair(tmp_path, *files)[0].remarks[1] == "differs in orientation"


def test_a_copy_by_a_quick_resizer_is_a_spare(tmp_path):
    large = jpeg(made.grainy(scaled(SOURCE, 4), level=20), 92)
    small = Image.fromarray(cv2.resize(np.asarray(decoded(large)), (420, 315)))
    assert pair(tmp_path, ("original.jpg", large), ("a.jpg", jpeg(small)))[1] == ["a.jpg"]


@pytest.mark.parametrize("own", [75, 80, 85, 90])
@pytest.mark.parametrize("seed", range(3))
def test_a_finer_save_is_the_spare_of_its_original(tmp_path, own, seed):
    original = jpeg(scenery(seed), own)
    files = {f"a{step}.jpg": jpeg(decoded(original), own + step) for step in (-10, 5, 10)}
    listed = spares(found(write(tmp_path, files | {"original.jpg": original})), tmp_path)
    assert "original.jpg" not in listed
    assert "a10.jpg" in listed


@pytest.mark.parametrize("quality", [60, 75])
@pytest.mark.parametrize("names", ["az", "za"])
def test_a_faint_cast_saved_with_the_same_steps_is_an_edit(tmp_path, quality, names):
    original = jpeg(SOURCE, quality)
    warmer = (np.asarray(decoded(original)) + np.array([2, 0, -2])).clip(0, 255).astype(np.uint8)
    edit = jpeg(Image.fromarray(warmer), quality)
    assert pair(tmp_path, (f"{names[0]}.jpg", original), (f"{names[1]}.jpg", edit))[1] == []


@pytest.mark.parametrize(("rounding", "strays", "derived"), [(0.56, 0.15, False), (1, 0.02, True)])
def test_a_lossless_file_is_a_copy_by_an_earlier_jpeg_only_if_that_fits(rounding, strays, derived):
    plain = Fit(6.2, 0.58, 0.3, 0.8, 30, 1, (1.5, 1))
    earlier = Fit(rounding, strays, 0.9, 0.3, 30, 1, (4, 4))
    side = SimpleNamespace(
        compression=SimpleNamespace(is_lossless=True, bytes=0),
        picture=SimpleNamespace(levels=np.arange(16).reshape(4, 4)),
    )
    way = losses._Way(side, side, 1, plain, earlier)
    assert losses._stands_alone(way, earlier, None) == derived
