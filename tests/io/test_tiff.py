"""Whatever tifffile writes is read as the picture that went in, or is refused."""

import io
import itertools

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from one_jax.io import decoding
from one_jax.io.images import UnreadableImageError, later_frames, read_image, read_notes
from tests.io.pictures import PHOTO, gap, pixels

COLOUR = np.array(PHOTO)
COLOUR[0, :2] = [[0], [255]]  # So that the range of the values is plain.
GREY = COLOUR[..., 1]
WHITES = [
    *[("u1", 255), ("u2", 65535), ("u2", 4095), ("i1", 127), ("i2", 32767), ("u4", 2**32 - 1)],
    *[("f2", 1), ("f4", 1), ("f8", 1)],
]
LAYOUTS = {"rowsperstrip": 16}, {"tile": (32, 32)}
COMPRESSIONS = None, "lzw", "zlib", "lzma", "zstd"


def written(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def scaled(values, dtype, white):
    return (values / 255 * white + ("f" not in dtype) / 2).astype(dtype)


@pytest.fixture(params=[False, True], ids=["small", "large"])
def size(request, monkeypatch):
    """A large picture takes another decoder."""
    if request.param:
        monkeypatch.setattr(decoding, "_LARGE_PIXELS", 100)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize(("dtype", "white"), WHITES)
@pytest.mark.parametrize("photometric", ["rgb", "minisblack", "miniswhite"])
def test_every_kind_is_right_upright_and_dated_or_else_refused(photometric, dtype, white):
    stored = {"rgb": COLOUR, "minisblack": GREY, "miniswhite": 255 - GREY}[photometric]
    expected = np.rot90(COLOUR if photometric == "rgb" else np.dstack([GREY] * 3), -1)
    tags = {"extratags": [(274, "H", 1, 6, True)], "datetime": "2001:02:03 04:05:06"}
    orders = itertools.cycle("<><")
    for case in itertools.product(COMPRESSIONS, LAYOUTS):
        options = {"compression": case[0], "byteorder": next(orders), **case[1], **tags}
        file = written(scaled(stored, dtype, white), photometric=photometric, **options)
        picture = read_image(file)
        assert gap(picture.image, expected) < 0.5 + (dtype == "i1"), case
        assert (picture.full_size, picture.notes.taken) == ((64, 96), "2001-02-03 04:05:06"), case
        with pytest.raises(UnreadableImageError, match="cut short"):
            read_image(file[: len(file) * 2 // 3])


@pytest.mark.parametrize("compression", ["lzma", "zstd"])
def test_later_pages_of_every_colour_model(tmp_path, compression):
    palette = np.tile(np.arange(255, -1, -1, dtype="u2") * 257, (3, 1))
    pages = [
        (COLOUR, COLOUR, {"photometric": "rgb"}),
        (np.moveaxis(COLOUR, 2, 0), COLOUR, {"photometric": "rgb", "planarconfig": "separate"}),
        (255 - GREY, GREY[..., None], {"photometric": "palette", "colormap": palette}),
        (GREY < 99, 255 * (GREY >= 99)[..., None], {"photometric": "miniswhite"}),
        (np.dstack([COLOUR, 0 * GREY]), 255, {"photometric": "rgb", "extrasamples": [2]}),
    ]
    with tifffile.TiffWriter(path := tmp_path / "document.tif") as document:
        for values, _, options in pages[0], *pages:
            document.write(values, compression=compression, **options)
    for found, (_, expected, options) in zip(later_frames(path), pages, strict=True):
        assert gap(found, np.broadcast_to(expected, COLOUR.shape)) == 0, options


@pytest.mark.parametrize("layout", LAYOUTS, ids=["strips", "tiles"])
@pytest.mark.parametrize("compression", COMPRESSIONS[2:])
def test_a_strip_that_cannot_be_decoded_is_never_black(compression, layout):
    file = written(COLOUR * np.uint16(257), photometric="rgb", compression=compression, **layout)
    start = tifffile.TiffFile(io.BytesIO(file)).pages[0].dataoffsets[2]
    with pytest.raises(UnreadableImageError, match="cannot be decoded"):
        read_image(file[:start] + b"\xff" * 40 + file[start + 40 :])


@pytest.mark.parametrize("compression", ["lzw", "zlib", "jpeg", "packbits", "zstd"])
@pytest.mark.parametrize("rows", [16, 64])
def test_an_interrupted_copy_is_refused_wherever_it_stopped(compression, rows):
    noise = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype="u1")
    for values in noise, *[noise * np.uint16(257)] * (compression != "jpeg"):
        file = written(values, photometric="rgb", compression=compression, rowsperstrip=rows)
        for end in range(400, len(file) - 1024, len(file) // 9):
            for rest in b"", bytes(len(file) - end):
                with pytest.raises(UnreadableImageError):
                    read_image(file[:end] + rest)


@pytest.mark.usefixtures("size")
@pytest.mark.parametrize("compression", [None, "lzma"])
@pytest.mark.parametrize(
    ("colours", "extras"), [(3, [0]), (3, [0, 0]), (3, [0, 2]), (3, [2, 0]), (1, [0]), (1, [0, 2])]
)
def test_only_a_channel_that_is_named_so_is_transparency(colours, extras, compression):
    clear = np.arange(96) < 20
    channels = [np.broadcast_to(255 * ~clear * (kind == 2), GREY.shape) for kind in extras]
    own = COLOUR if colours == 3 else GREY[..., None]
    file = written(
        np.dstack([own, *channels]).astype("u2") * np.uint16(257),
        photometric="rgb" if colours == 3 else "minisblack",
        planarconfig="contig",
        extrasamples=extras,
        compression=compression,
    )
    expected = np.where((clear & (2 in extras))[:, None], 255, np.broadcast_to(own, COLOUR.shape))
    assert (gap(pixels(file), expected), read_image(file).notes.revised_in) == (0, 3)


@pytest.mark.parametrize("layout", LAYOUTS, ids=["strips", "tiles"])
@pytest.mark.parametrize("compression", ["lzw", "packbits"])
def test_a_strip_that_decodes_to_too_little_is_not_filled_up(compression, layout):
    file = io.BytesIO(written(COLOUR, photometric="rgb", compression=compression, **layout))
    with tifffile.TiffFile(file, mode="r+b") as document:
        counts = document.pages[0].tags["TileByteCounts" if "tile" in layout else "StripByteCounts"]
        counts.overwrite([count // (2 if n == 1 else 1) for n, count in enumerate(counts.value)])
    with pytest.raises(UnreadableImageError, match="cannot be decoded"):
        read_image(file.getvalue())


@pytest.mark.parametrize(
    ("dtype", "gain", "offset", "odd"),
    [("u2", 1, 32768, 32768), ("u2", 1, 0, 65535), ("i2", 4, 0, -32768), ("f4", 1, 0, -9999)],
)
def test_measurements_show_beside_a_hot_spot_or_a_gap(dtype, gain, offset, odd):
    values = GREY.astype(dtype) * gain + offset
    values[-9:, -30:] = odd
    picture = read_image(written(values))
    shown = np.asarray(picture.image)[:-9, :, 0]
    assert np.corrcoef(shown.ravel(), GREY[:-9].ravel())[0, 1] > 0.999
    assert (np.ptp(shown), picture.notes.revised_in) == (255, 3)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib"])
def test_a_strip_whose_length_is_overstated_is_whole(compression):
    file = io.BytesIO(written(COLOUR * np.uint16(257), photometric="rgb", compression=compression))
    with tifffile.TiffFile(file, mode="r+b") as document:
        document.pages[0].tags["StripByteCounts"].overwrite(COLOUR.size * 3)
    assert gap(pixels(file.getvalue()), COLOUR) == 0


def test_a_harmless_fault_in_the_tags_refuses_nothing():
    deep = COLOUR * np.uint16(257)
    no_orientation = written(deep, photometric="rgb", extratags=[(274, "H", 1, 0, True)])
    opaque = np.dstack([deep[..., ::-1], np.full_like(deep[..., 0], 65535)])
    unnamed_alpha = cv2.imencode(".tif", opaque)[1].tobytes()
    for file in no_orientation, unnamed_alpha:
        assert gap(pixels(file), COLOUR) == 0
    # The tag that says which value is black becomes another.
    unsaid = written(deep[..., 1]).replace(b"\x06\x01\x03\0", b"\x07\x01\x03\0", 1)
    assert gap(pixels(unsaid), np.dstack([GREY] * 3)) == 0


def test_the_date_of_the_shot_comes_before_that_of_the_file(tmp_path):
    (tags := Image.Exif())[ExifTags.Base.DateTime] = "2020:01:01 00:00:00"
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2001:02:03 04:05:06"}
    Image.fromarray(GREY / np.float32(255)).save(tmp_path / "a.tif", exif=tags.tobytes())
    assert read_notes(tmp_path / "a.tif").taken == "2001-02-03 04:05:06"
