"""A file is no spare if it alone has some metadata, or some frames."""

import pytest
from PIL import PngImagePlugin

from one_jax.collection.duplicates import comparisons
from tests.duplicates import families as made
from tests.duplicates.families import (
    ORIGINAL,
    PICTURE,
    SOURCE,
    exif,
    jpeg,
    keywords,
    pair,
    saved,
    scaled,
)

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


@pytest.mark.parametrize("options", [{"duration": [5000, 50, 50]}, {"duration": 50, "loop": 3}])
def test_the_first_delay_and_the_loops_are_held(tmp_path, options):
    files = ("a.gif", animation(3, duration=50)), ("b.gif", animation(3, **options))
    assert pair(tmp_path, *files)[0].remarks[1] == "differs in timing"
