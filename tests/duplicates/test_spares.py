"""A file is a spare only if the kept file holds everything that it holds."""

import io
import os
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageDraw, ImageEnhance, ImageOps, PngImagePlugin

from one_jax import InputError
from one_jax.collection.duplicates import comparisons
from one_jax.pixels.borders import is_border
from tests.duplicates import families as made
from tests.duplicates.families import decoded, exif, found, jpeg, keywords, scaled, spares, write
from tests.io.test_colour import PROPHOTO, rgb_profile
from tests.io.test_raw import save_raw
from tests.tiny import scenery

SOURCE = scenery(0)
ORIGINAL = jpeg(SOURCE)
PICTURE = decoded(ORIGINAL)


def saved(image, format, **options):
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def pair(folder, first, second, **options):
    """The one group of two files, and the names of its spares."""
    [group] = found(write(folder, dict([first, second])), **options)
    assert sorted(Path(path).name for path in group.paths) == sorted([first[0], second[0]])
    return group, spares([group], folder)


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


IPTC = b"\x1c\x02\x78\x00\x05Hello\0\0"
CARRIERS = {
    "date": (jpeg(SOURCE, exif=exif()), ["camera settings", "date"]),
    "place": (jpeg(SOURCE, exif=exif(place=True)), ["camera settings", "date", "place"]),
    "keywords": (jpeg(SOURCE, xmp=keywords("trip")), ["keywords"]),
    "rating": (jpeg(SOURCE, xmp=made.xmp("<xmp:Rating>5</xmp:Rating>")), ["rating"]),
    "comment": (jpeg(SOURCE, comment="Gran"), ["caption"]),
    "iptc": (
        made.with_segment(ORIGINAL, 0xED, b"Photoshop 3.0\08BIM\4\4\0\0\0\0\0\x0a" + IPTC),
        ["caption"],
    ),
    "motion": (ORIGINAL + made.video(0), ["video"]),
    "gain map": (ORIGINAL + jpeg(SOURCE.convert("L")), ["further pictures"]),
    "unknown segment": (made.with_segment(ORIGINAL, 0xEB, b"JP signed"), ["other metadata"]),
    "broken XMP": (jpeg(SOURCE, xmp=b"<x:xmpmeta"), ["data that cannot be compared"]),
}


@pytest.mark.parametrize("kind", CARRIERS)
def test_the_file_with_more_is_kept(tmp_path, kind):
    data, holds = CARRIERS[kind]
    group, listed = pair(tmp_path, ("a.jpg", ORIGINAL), ("with more.jpg", data))
    assert (listed, group.lacks[1]) == (["a.jpg"], holds)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
def test_a_small_copy_with_the_only_date_is_kept(tmp_path, format):
    name, small = f"small.{format.lower()}", scaled(PICTURE, 0.5)
    if format == "TIFF":
        data = saved(small, format, tiffinfo={306: "2019:07:06 10:20:30"})
    else:
        data = saved(small, format, exif=exif())
    group, listed = pair(tmp_path, ("large.jpg", ORIGINAL), (name, data))
    assert (listed, "date" in group.has[1], "detail" in group.lacks[1]) == ([], True, True)


def test_each_is_told_what_it_alone_has(tmp_path):
    located, tagged = (
        jpeg(SOURCE, exif=exif(place=True)),
        jpeg(SOURCE, exif=exif(), xmp=keywords("a")),
    )
    group, listed = pair(tmp_path, ("a.jpg", located), ("tagged.jpg", tagged))
    assert (listed, group.remarks[1]) == ([], "has keywords; lacks place")


def test_what_an_editor_notes_of_itself_is_no_holding(tmp_path):
    stamp = exif(Software="GIMP", DateTime="2024:01:01 00:00:00", XResolution=96)
    tool = made.xmp("<xmp:CreatorTool>GIMP</xmp:CreatorTool>")
    copy = jpeg(scaled(PICTURE, 0.5), exif=stamp, xmp=tool, comment="Created with GIMP")
    assert pair(tmp_path, ("original.jpg", jpeg(SOURCE, exif=exif())), ("a.jpg", copy))[1] == [
        "a.jpg"
    ]


def test_a_pngs_text_is_held(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("parameters", "a prompt", zip=True)
    plain, noted = saved(SOURCE, "PNG"), saved(SOURCE, "PNG", pnginfo=text)
    assert pair(tmp_path, ("a.png", plain), ("noted.png", noted))[1] == ["a.png"]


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


def animation(count, **options):
    first, *later = (SOURCE.crop((n % 90, 0, n % 90 + 64, 48)).quantize(64) for n in range(count))
    return saved(first, "GIF", save_all=True, append_images=later, **options)


def test_an_animations_comment_and_timing_are_held(tmp_path):
    plain, noted = animation(5, duration=50), animation(5, duration=50, comment="Gran")
    assert pair(tmp_path / "1", ("a.gif", plain), ("noted.gif", noted))[1] == ["a.gif"]
    group, listed = pair(tmp_path / "2", ("a.gif", plain), ("b.gif", animation(5, duration=90)))
    assert (listed, group.remarks[1]) == ([], "differs in timing")


def test_frames_past_the_limit_make_no_spare(tmp_path, monkeypatch):
    monkeypatch.setattr(comparisons, "_FRAMES", 3)
    group, listed = pair(tmp_path, ("a.gif", animation(9)), ("b.gif", animation(9, comment="Gran")))
    assert (listed, comparisons.UNCOMPARED in group.has[1]) == ([], True)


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


@pytest.mark.parametrize("options", [{"duration": [5000, 50, 50]}, {"duration": 50, "loop": 3}])
def test_the_first_delay_and_the_loops_are_held(tmp_path, options):
    files = ("a.gif", animation(3, duration=50)), ("b.gif", animation(3, **options))
    assert pair(tmp_path, *files)[0].remarks[1] == "differs in timing"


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
