import io
import struct
import zlib

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageOps

from one_jax.errors import InputError
from one_jax.io import decoding
from one_jax.io.decoders import jxl_size
from one_jax.io.images import (
    UnreadableImageError,
    content_hash,
    cut_box,
    later_frames,
    opened,
    read_image,
)
from tests.io.pictures import PHOTO, exif, gap, pixels


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("MPO", "RGB", {"save_all": True, "append_images": [ImageOps.invert(PHOTO)]}),
        ("PNG", "P", {}),
        ("PNG", "RGBA", {}),
        ("TIFF", "RGB", {"compression": "tiff_lzw"}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "LAB", {}),
        ("GIF", "P", {"save_all": True, "append_images": [ImageOps.invert(PHOTO)]}),
        *((kind, "RGB", {}) for kind in ("WEBP", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")),
    ],
)
def test_each_format_is_read_whatever_its_suffix(tmp_path, kind, mode, options):
    converted = PHOTO.quantize() if mode == "P" else PHOTO.convert(mode)
    converted.save(tmp_path / "photo.JPG", kind, **options)
    assert gap(pixels(tmp_path / "photo.JPG"), PHOTO) < 6


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_every_orientation_comes_out_upright_and_is_turned_once(tmp_path, kind):
    path = tmp_path / "photo"
    for orientation in range(1, 9):
        PHOTO.save(path, kind, exif=exif(orientation))
        tagged = PHOTO.copy()
        tagged.info["exif"] = exif(orientation)
        expected, picture = ImageOps.exif_transpose(tagged), read_image(path)
        assert picture.full_size == expected.size
        assert gap(picture.image, expected) < 6
        assert gap(pixels(picture.image), picture.image) == 0


def test_orientation_is_read_beside_junk(tmp_path):
    # The resolution is text where a fraction belongs, so the tags cannot be written back.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x112, 3, 1, 6, 0x11A, 2, 4, b"abc\0", 0)
    PHOTO.save(tmp_path / "junk.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags)
    assert gap(pixels(tmp_path / "junk.jpg"), np.rot90(PHOTO, -1)) < 6
    PHOTO.save(tmp_path / "noise.jpg", exif=b"Exif\0\0" + bytes(range(60)))
    assert gap(pixels(tmp_path / "noise.jpg"), PHOTO) < 6


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [("png", "u2", 65535), ("tif", "u2", 65535), ("tif", ">u2", 65535), ("tif", "f4", 1)],
)
def test_deep_grey_is_scaled_and_not_clipped(tmp_path, suffix, dtype, white):
    ramp = np.linspace(0, 0.5, 64).reshape(8, 8)
    Image.fromarray((ramp * white).astype(dtype)).save(tmp_path / f"ramp.{suffix}")
    assert gap(pixels(tmp_path / f"ramp.{suffix}")[..., 0], ramp * 255) < 0.5


def test_transparency_is_laid_over_white():
    assert pixels(np.uint8([[[0, 0, 0, 0], [0, 100, 0, 102]]])).tolist() == [
        [[255, 255, 255], [153, 193, 153]]
    ]


@pytest.mark.parametrize("size", [(1, 1), (30000, 2), (3, 5000)])
def test_icons_and_panoramas(tmp_path, size):
    Image.new("RGB", size, "teal").save(tmp_path / "odd.jpg")
    assert read_image(tmp_path / "odd.jpg", at_least=224).full_size == size


def test_a_reduced_decode_keeps_enough_pixels_and_boxes_in_full_size(tmp_path):
    large = PHOTO.resize((960, 640))
    large.save(tmp_path / "large.jpg", exif=exif(8))
    picture = read_image(tmp_path / "large.jpg", at_least=150)
    assert (picture.image.size, picture.full_size) == ((160, 240), (640, 960))
    expected = large.rotate(90, expand=True).crop((40, 400, 440, 600)).reduce(4)
    assert gap(cut_box(picture, (40, 400, 440, 600)), expected) < 3


def test_the_smallest_box_of_a_reduced_picture_has_a_pixel(tmp_path):
    PHOTO.resize((960, 640)).save(tmp_path / "large.jpg")
    picture = read_image(tmp_path / "large.jpg", at_least=1)
    for corner in ((8, 8), (959, 639)):
        assert cut_box(picture, (*corner, corner[0] + 1, corner[1] + 1)).size == (1, 1)


@pytest.mark.parametrize("box", [(0, 0, 97, 10), (5, 5, 5, 9), (-1, 0, 9, 9), (0, 0, np.nan, 9)])
def test_a_box_outside_the_picture_is_refused(box):
    with pytest.raises(InputError, match="96 x 64"):
        cut_box(read_image(PHOTO), box)


def test_arrays_of_each_type_are_the_same_picture():
    whole = np.asarray(PHOTO)
    for same in (PHOTO, whole / 255, whole * np.uint16(257), whole.astype(int), jnp.asarray(whole)):
        assert gap(pixels(same), whole) == 0
        assert content_hash(same) == content_hash(whole)
    assert gap(pixels(whole[..., :1]), whole[..., [0, 0, 0]]) == 0
    assert content_hash(whole.reshape(96, 64, 3)) != content_hash(whole)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 20, 20)), "channels last"),
        (np.zeros((0, 4, 3)), "shape"),
        (np.full((4, 4, 3), 200.0), "floats from 0 to 1"),
        (np.full((4, 4), np.nan), "outside"),
    ],
)
def test_bad_arrays(array, cause):
    with pytest.raises(InputError, match=cause):
        read_image(array)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "HEIF"])
def test_a_file_cut_short_is_named_with_its_reason(tmp_path, kind):
    PHOTO.save(whole := io.BytesIO(), kind)
    for length in (0, 20, whole.tell() // 2):
        (tmp_path / "cut.jpg").write_bytes(whole.getvalue()[:length])
        with pytest.raises(UnreadableImageError, match=r"cut\.jpg: \w"):
            read_image(tmp_path / "cut.jpg")


def test_a_missing_file_is_named(tmp_path):
    for read in (read_image, content_hash):
        with pytest.raises(UnreadableImageError, match=r"gone\.jpg: No such file"):
            read(tmp_path / "gone.jpg")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("side", [18_000, 60_000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    PHOTO.save(file := io.BytesIO(), "PNG")
    png = bytearray(file.getvalue())
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (tmp_path / "huge.png").write_bytes(png)
    with pytest.raises(UnreadableImageError, match="limit of 300 million"):
        read_image(tmp_path / "huge.png")


def test_real_files_of_every_kind_hold_a_picture(data):
    paths = [path for path in (data / "formats").glob("*/*") if "LICENSE" not in path.name]
    assert len(paths) >= 40
    for path in paths:
        assert np.ptp(pixels(path)) > 0, path


@pytest.mark.parametrize(
    ("first", "second"),
    [
        *((f"exif/Portrait_{n}.jpg", "exif/Portrait_1.jpg") for n in (3, 5, 6)),
        *((f"mixed/hopper.{suffix}", "mixed/hopper.jpg") for suffix in ("avif", "gif", "webp")),
        ("mixed/pil_sample_cmyk.jpg", "mixed/pil_sample_rgb.jpg"),
        ("pngsuite/tbbn0g04.png", "pngsuite/tbwn0g16.png"),
        *(
            (f"pngsuite/{name}.png", "pngsuite/tbwn3p08.png")
            for name in ("tbbn2c16", "tbgn2c16", "tbrn2c08", "tbbn3p08", "tbyn3p08")
        ),
    ],
)
def test_real_twins_look_alike(data, first, second):
    assert gap(pixels(data / "formats" / first), pixels(data / "formats" / second)) < 8


def test_ten_bit_heif_is_scaled(data):
    """The two files hold one gradient, transposed."""
    deep, plain = (pixels(data / f"formats/heif/RGB_{bits}__128x128.heif") for bits in (10, 8))
    assert gap(deep.swapaxes(0, 1), plain) < 8


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_and_nothing_more(progressive):
    PHOTO.save(file := io.BytesIO(), "JPEG", progressive=progressive)
    for missing in 1, 2:
        assert gap(pixels(file.getvalue()[:-missing]), pixels(file.getvalue())) == 0
    with pytest.raises(UnreadableImageError, match="truncated"):
        read_image(file.getvalue()[:-60])


@pytest.mark.parametrize("size", [(96, 64), (64, 64), (1001, 13)])
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl(tmp_path, size, container):
    pytest.importorskip("pillow_jxl")
    picture = PHOTO.resize(size)
    picture.save(path := tmp_path / "a.jxl", lossless=True, use_container=container)
    assert gap(pixels(path), picture) == 0
    assert jxl_size(path.read_bytes()) == size


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg", "bmp", "webp"])
def test_a_large_picture_is_reduced_as_it_is_read(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(decoding, "_LARGE_PIXELS", 100_000)
    monkeypatch.setattr(decoding, "_REDUCED_PIXELS", 40_000)
    PHOTO.resize((960, 640)).save(path := tmp_path / f"large.{suffix}", exif=exif(6))
    turns = -1 if suffix != "bmp" else 0
    picture, expected = read_image(path), np.rot90(PHOTO.resize((240, 160)), turns)
    assert picture.full_size == tuple(4 * side for side in expected.shape[1::-1])
    assert gap(picture.image, expected) < 3
    with pytest.raises(UnreadableImageError, match=r"limit of 0\.5 million.*max_pixels="):
        read_image(path, max_pixels=500_000)


@pytest.mark.parametrize("suffix", ["gif", "tif", "webp", "png"])
def test_later_frames(tmp_path, suffix):
    frames = [PHOTO, ImageOps.mirror(PHOTO), ImageOps.invert(PHOTO)]
    PHOTO.save(path := tmp_path / f"a.{suffix}", save_all=True, append_images=frames[1:])
    assert max(gap(*pair) for pair in zip(later_frames(path), frames[1:], strict=True)) < 6


def test_of_two_open_files_only_the_unreadable_one_is_named(tmp_path):
    (sound := tmp_path / "sound.jpg").touch()
    with pytest.raises(UnreadableImageError) as raised, opened(sound):
        read_image(tmp_path / "absent.jpg")
    assert "absent.jpg" in str(raised.value)
    assert "sound.jpg" not in str(raised.value)
