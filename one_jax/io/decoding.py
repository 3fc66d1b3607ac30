"""Decodes a file with the decoder that suits it, in bounded memory."""

import datetime
import io
import math
import re
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import nullcontext, suppress
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from one_jax.errors import option
from one_jax.io import colour, decoders, nclx, tiff
from one_jax.io.raw import is_raw_tiff, open_raw
from one_jax.settings import MAX_PIXELS

Colour: TypeAlias = tuple[int, int, int]

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "GIF", "BMP", "AVIF", "HEIF", "PPM", "JPEG2000")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_SIDEWAYS = (5, 6, 7, 8)

# Larger pictures are decoded one at a time, and are reduced to about the second number at once.
_LARGE_PIXELS, _REDUCED_PIXELS = 50_000_000, 16_000_000
_ONE_LARGE_PICTURE = threading.RLock()
# These decoders hold a whole picture in up to this many bytes a pixel, where a JPEG takes six.
_BYTES_A_PIXEL = {"WEBP": 16, "AVIF": 12, "HEIF": 9, "JPEG2000": 20, "JXL": 24}

pillow_heif.register_heif_opener()


class Notes(NamedTuple):
    """What a file says besides its pixels.

    Attributes:
        format: Pillow's name for it, or `RAW`.
        taken: its EXIF date as `YYYY-MM-DD HH:MM:SS`, if it has one.
        translucent: whether it has an alpha channel or a transparent colour.
        revised_in: the last `READING_VERSION` that changed its pixels, or 0.
        length: a video's seconds, or a document's pages.
    """

    format: str = ""
    taken: str | None = None
    translucent: bool = False
    revised_in: int = 0
    length: float | None = None


class Place(NamedTuple):
    """Where a picture is in its file: a time in seconds, or a page from 1. A photo has neither."""

    time: float | None = None
    page: int | None = None


class Picture(NamedTuple):
    """Upright RGB pixels, perhaps reduced, and the (width, height) that they have in full."""

    image: Image.Image
    full_size: tuple[int, int]
    notes: Notes = Notes()


Pictures: TypeAlias = Generator[tuple[Place, Picture], None, None]


def open_header(file: IO[bytes], max_pixels: float) -> Image.Image:
    limit = max_pixels if max_pixels < math.inf else MAX_PIXELS
    # Pillow has one limit for the process, and its own is below a large panorama.
    if Image.MAX_IMAGE_PIXELS is not None:
        Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS, int(limit))
    file.seek(0)
    try:
        image = Image.open(file, formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(limit) from None
    if image.format == "AVIF":
        image.info["nclx_profile"] = nclx.read_nclx(file)
    return image


def decode_file(
    file: IO[bytes], raw: bool, at_least: int | None, limit: float, backdrop: Colour | None
) -> Picture:
    head, image = file.read(2**16), None
    if head.startswith(decoders.JXL_MAGIC):
        check_size(decoders.jxl_size(head), limit, "JXL")
        image = decoders.open_jxl(file)
    elif not raw:
        try:
            image = open_header(file, limit)
        except UnidentifiedImageError:
            if not head.startswith(tiff.MAGIC):
                raise
    if raw or (image and is_raw_tiff(image)):
        file.seek(0)
        image, tags = open_raw(file.read())
        check_size(image.size, limit)
        return _loaded(image, tags, Notes("RAW", revised_in=2), at_least, backdrop)
    tiff.refuse_unfilled(file)
    if image is None:  # A TIFF that Pillow has no mode for, such as float RGB.
        return next(tiff_pages(file, limit, backdrop))
    notes = Notes(image.format or "")
    check_size(image.size, limit, notes.format)
    if is_streamed(image):
        if notes.format == "TIFF":
            return next(tiff_pages(file, limit, backdrop))
        return _streamed_png(file, exif_tags(image, False), backdrop)
    try:
        return _loaded(image, None, notes, at_least, backdrop)
    except OSError:
        if notes.format == "TIFF":  # Which compressions Pillow knows depends on its release.
            return next(tiff_pages(file, limit, backdrop))
        file.seek(0)
        if notes.format != "JPEG" or not (ended := decoders.with_end_marker(file.read())):
            raise
        return _loaded(open_header(io.BytesIO(ended), limit), None, notes, at_least, backdrop)


def _loaded(
    image: Image.Image, tags: Any, notes: Notes, at_least: int | None, backdrop: Colour | None
) -> Picture:
    stored_size, reduction = image.size, _reduction(image.size)
    if at_least:
        image.draft(None, (at_least, at_least))
    elif reduction > 1 and notes.format != "HEIF":  # A HEIF's draft is its thumbnail.
        image.draft(None, (image.width // reduction, image.height // reduction))
    drafted = image.size != stored_size
    with _ONE_LARGE_PICTURE if reduction > 1 else nullcontext():
        # Loading comes first, since the TIFF decoder turns the picture and drops the tag itself.
        image.load()
        size = stored_size if drafted else image.size
        tags = exif_tags(image) if tags is None else tags
        if (reduction := _reduction(image.size)) > 1:
            small = max(1, image.width // reduction), max(1, image.height // reduction)
            whole, image = image, image.resize(small, Image.Resampling.BOX)
            whole.close()
    if notes.format == "JXL" and not getattr(image, "jpeg", False):
        tags.pop(ExifTags.Base.Orientation, None)  # Its decoder has turned it already.
    return finished(image, size, tags, notes, backdrop)


def tiff_pages(
    file: IO[bytes], limit: float, backdrop: Colour | None, numbers: Iterable[int] = (0,)
) -> Iterator[Picture]:
    """By libvips, which needs little memory. What it refuses is decoded whole, or is an error.

    The `numbers` rise, and count every picture of the file from 0.
    """
    with tiff.pages(file) as pages:
        numbered = enumerate(pages)
        for number in numbers:
            if not (page := next((own for n, own in numbered if n == number), None)):
                return
            check_size(page.size, limit)
            image, revised_in = None, 0
            if not page.needs_rewriting:
                with suppress(decoders.UndecodableError):
                    image, revised_in = _from_stream(decoders.open_streamed(file, number), page)
            if image is None:
                with _ONE_LARGE_PICTURE if _reduction(page.size) > 1 else nullcontext():
                    plain = decoders.open_streamed(page.rewritten(), 0)
                    image, revised_in = _from_stream(plain, page)[0], 3
            if page.is_negative:
                image = colour.inverted(image)
            notes = Notes("TIFF", revised_in=3 if page.was_misread else revised_in)
            yield finished(image, page.size, page.tags(), notes, backdrop)


def _streamed_png(file: IO[bytes], tags: Any, backdrop: Colour | None) -> Picture:
    image, revised_in = _from_stream(streamed := decoders.open_streamed(file))
    notes = Notes("PNG", date_taken(tags), revised_in=revised_in)
    turn = {ExifTags.Base.Orientation: streamed.field("orientation")}
    return finished(image, streamed.size, turn, notes, backdrop)


def _from_stream(
    streamed: decoders.Streamed, page: tiff.Page | None = None
) -> tuple[Image.Image, int]:
    """And its `Notes.revised_in`."""
    reduction = _reduction(streamed.size)
    with _ONE_LARGE_PICTURE if reduction > 1 else nullcontext():
        values = streamed.pixels(reduction)
        pixels, revised_in = colour.as_eight_bits(page.visible(values) if page else values)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :4])
    image.info["icc_profile"] = streamed.field("icc-profile-data")
    return image, revised_in


def finished(
    image: Image.Image, size: tuple[int, int], tags: Any, notes: Notes, backdrop: Colour | None
) -> Picture:
    revised_in = max(notes.revised_in, colours_revised_in(image))
    if image.mode.startswith(("I", "F")):
        image, range_revised_in = _eight_bit_grey(image)
        revised_in = max(revised_in, range_revised_in)
    rgb = colour.in_srgb(image)
    if translucent := rgb.mode == "RGBA":
        backdrop = backdrop or colour.backdrop_for(rgb)
        rgb = colour.flattened(rgb, backdrop)
        revised_in = max(revised_in, 2 * (backdrop != colour.WHITE))
    if (orientation := tags.get(ExifTags.Base.Orientation)) in _UPRIGHT:
        rgb = rgb.transpose(_UPRIGHT[orientation])
    # Without its metadata, a picture that is read again is not turned again.
    rgb.info = {}
    taken = notes.taken or date_taken(tags)
    notes = Notes(notes.format, taken, translucent, revised_in, notes.length)
    return Picture(rgb, size[::-1] if orientation in _SIDEWAYS else size, notes)


def colours_revised_in(image: Image.Image) -> int:
    """Reading 2 brought ICC profiles, and reading 3 the colours that `nclx` names."""
    if not colour.has_own_colours(image):
        return 0
    return 2 if image.info.get("icc_profile") else 3


def _eight_bit_grey(image: Image.Image) -> tuple[Image.Image, int]:
    """Pillow's `convert` would clip deep grey at 255."""
    values = np.asarray(image)
    pixels, revised_in = colour.as_eight_bits(values[..., None])
    grey = Image.fromarray(pixels[..., 0])
    grey.info = {name: image.info.get(name) for name in ("icc_profile", "nclx_profile")}
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray(values != image.info["transparency"]))
    return grey, revised_in


def is_streamed(image: Any) -> bool:
    """Whether it is too large or too deep for Pillow.

    Pillow keeps only the high byte of deep colour, which is nearly empty in 10-bit data, and it
    mistakes the sign, the byte order or the polarity of some grey TIFFs.
    """
    if image.format not in ("PNG", "TIFF"):
        return False
    # Pillow's libtiff has no WebP, and would say so on standard error.
    if image.width * image.height > _LARGE_PIXELS or image.info.get("compression") == "webp":
        return True
    if image.format == "TIFF":
        signed = tiff.SIGNED in image.tag_v2.get(ExifTags.Base.SampleFormat, ())
        return signed or max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (8,))) > 8
    return not image.mode.startswith("I") and any(";16" in str(tile.args) for tile in image.tile)


def _reduction(size: tuple[int, int]) -> int:
    pixels = size[0] * size[1]
    return math.ceil((pixels / _REDUCED_PIXELS) ** 0.5) if pixels > _LARGE_PIXELS else 1


def check_size(size: tuple[int, int], limit: float, kind: str = "") -> None:
    share = 6 / _BYTES_A_PIXEL.get(kind, 6)
    if size[0] * size[1] > limit:
        raise _too_large(limit)
    # The limit is there to bound memory, so it is lower where a pixel takes more.
    if size[0] * size[1] > max(limit * share, _LARGE_PIXELS):
        raise _too_large(limit * share, f" for {kind} files")


def _too_large(limit: float, scope: str = "") -> OSError:
    return OSError(
        f"it has more pixels than the limit of {limit / 1e6:g} million{scope}, "
        f"which {option('max_pixels')} raises"
    )


def exif_tags(image: Image.Image, may_decode: bool = True) -> Any:
    # A PNG's tags may follow its pixels.
    if not may_decode and image.format == "PNG" and "exif" not in image.info:
        return {}
    # Not `exif_transpose`: it writes the other tags back, which fails on junk among them.
    try:
        return image.getexif()
    except Exception:  # Unreadable metadata does not make the pixels unreadable.
        return {}


def date_taken(tags: Any) -> str | None:
    of_the_shot = ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized
    written = list(map(tags.get, (*of_the_shot, ExifTags.Base.DateTime)))
    with suppress(Exception):
        written[:0] = map(tags.get_ifd(ExifTags.IFD.Exif).get, of_the_shot)
    for text in written:
        with suppress(ValueError, TypeError):  # A camera whose clock was never set writes zeros.
            parts: list[Any] = list(map(int, re.findall(r"\d+", text)[:6]))
            return str(datetime.datetime(*parts))
    return None
