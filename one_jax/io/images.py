"""Turns files, Pillow images and arrays into upright RGB pictures."""

import hashlib
import io
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any, TypeAlias

import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError

from one_jax.errors import InputError
from one_jax.io import decoders, decoding, tiff
from one_jax.io.decoding import Colour, Notes, Picture, Place
from one_jax.io.kinds import TIFF, Kind, kind_by_mark, kind_by_name
from one_jax.io.raw import RAW_SUFFIXES, is_raw_tiff
from one_jax.settings import MAX_PIXELS

# A path, a file's bytes, a Pillow image, or a NumPy or JAX array.
ImageSource: TypeAlias = Any
Box: TypeAlias = tuple[float, float, float, float]

# Enough to decode a few camera photos at once, and too little to load a decoder.
_AMPLE_BYTES, _SCANT_BYTES = 2**29, 2**25


class UnreadableImageError(InputError):
    """An image that cannot be decoded; `reason` says why without naming it."""

    def __init__(self, name: str, reason: str) -> None:
        remedy = "" if "pip install" in reason else "; replace the image or leave it out"
        super().__init__(f"cannot read {name}: {reason}{remedy}")
        self.reason = reason

    @property
    def is_lasting(self) -> bool:
        """Whether the file's bytes are known to be at fault, so that another try cannot help."""
        return isinstance(self.__cause__, decoders.UndecodableError)


def is_path(source: ImageSource) -> bool:
    return isinstance(source, str | os.PathLike)


def is_picture(source: object) -> bool:
    """Whether it is plainly one picture, and not several. An array could be either."""
    return isinstance(source, str | os.PathLike | bytes | bytearray | Image.Image)


def read_image(
    source: ImageSource,
    *,
    at_least: int | None = None,
    max_pixels: float = MAX_PIXELS,
    backdrop: Colour | None = None,
) -> Picture:
    """Decode an image to sRGB, turned as its EXIF orientation says.

    Of a video it gives the middle frame, and of a document the first page.

    Args:
        source: a path, a file's bytes, a Pillow image, or an array `[height, width]` or
            `[height, width, 1 to 4]` of uint8, uint16 or floats from 0 to 1.
        at_least: lets a JPEG be decoded at a reduced size that keeps this many pixels a side.
        max_pixels: larger pictures are refused from their headers.
        backdrop: what shows through transparency. By default white, or grey under a white design.
    """
    if is_path(source) or isinstance(source, bytes | bytearray | memoryview):
        place, kind = getattr(source, "place", Place()), kind_of(source)
        with opened(source) as file:
            if kind and (kind is not TIFF or place.page):
                with closing(kind.pictures(file, [place], at_least, max_pixels)) as pictures:
                    return next(pictures)[1]
            raw = _has_raw_suffix(source)
            return decoding.decode_file(file, raw, at_least, max_pixels, backdrop)
    image = source if isinstance(source, Image.Image) else _from_array(source)
    with _as_unreadable("a Pillow image"):
        decoding.check_size(image.size, max_pixels)
        image.load()
        tags, notes = decoding.exif_tags(image), Notes(image.format or "")
        return decoding.finished(image, image.size, tags, notes, backdrop)


def kind_of(source: ImageSource) -> Kind | None:
    """None for a photo, whatever its name."""
    if isinstance(source, bytes | bytearray | memoryview):
        kind = kind_by_mark(bytes(source[:16]))
    elif (kind := kind_by_name(source) if is_path(source) else None) is TIFF:
        with opened(source) as file:
            return kind if file.read(4) in tiff.MAGIC else None
    return None if kind and has_image_header(source) else kind


def read_notes(path: str | os.PathLike[str]) -> Notes:
    """From the header alone, where that is enough."""
    with opened(path) as file, suppress(UnidentifiedImageError):
        image = decoding.open_header(file, math.inf)
        plain = image.mode in ("1", "L", "P", "RGB", "CMYK") and not decoding.is_streamed(image)
        if plain and not (image.has_transparency_data or _has_raw_suffix(path)):
            tiff.refuse_unfilled(file)
            revised_in = max(decoding.colours_revised_in(image), 2 * is_raw_tiff(image))
            taken = decoding.date_taken(decoding.exif_tags(image, False))
            return Notes(image.format or "", taken, False, revised_in)
    return read_image(path, at_least=1, max_pixels=math.inf).notes


def is_jpeg_or_raw(path: str | os.PathLike[str]) -> bool:
    with opened(path) as file:
        return _has_raw_suffix(path) or file.read(2) == b"\xff\xd8"


def later_frames(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    """An animation's frames, or a document's pages, after the first. A frame has its `duration`."""
    with opened(path) as file:
        if file.read(4) in tiff.MAGIC and not _has_raw_suffix(path):
            pages = decoding.tiff_pages(file, math.inf, None, itertools.count(1))
            yield from (page.image for page in pages)
            return
        with suppress(UnidentifiedImageError):
            image = decoding.open_header(file, math.inf)
            # A JPEG's further pictures are previews and depth maps.
            if image.format not in ("MPO", "TIFF"):
                for frame in itertools.islice(ImageSequence.Iterator(image), 1, None):
                    tags = decoding.exif_tags(frame)
                    shown = decoding.finished(frame, frame.size, tags, Notes(), None).image
                    shown.info["duration"] = frame.info.get("duration")
                    yield shown


def has_image_header(source: ImageSource) -> bool:
    try:
        with opened(source) as file:
            # Two bytes, or a TIFF's mark, say too little of a file with some other suffix.
            every = *decoders.JXL_MAGIC, *tiff.MAGIC
            marks = decoders.JXL_MAGIC[1:] if is_path(source) else every
            return file.read(12).startswith(marks) or bool(decoding.open_header(file, math.inf))
    except UnreadableImageError:
        return False


def as_drafted(picture: Picture, at_least: int) -> Image.Image:
    """Nearly as `read_image` would give it for a lower `at_least`, without another decode."""
    image, factor = picture.image, 1
    if picture.notes.format not in ("JPEG", "MPO", "RAW"):
        return image
    most = 8 / round(picture.full_size[0] / image.width)
    while 2 * factor <= min(most, min(image.size) // at_least):
        factor *= 2
    return image.reduce(factor)


def cut_box(picture: Picture, box: Box) -> Image.Image:
    """The part of a picture within (x0, y0, x1, y1), in pixels of its full upright size."""
    (width, height), (x0, y0, x1, y1) = picture.full_size, box
    if not (0 <= x0 <= x1 - 1 and x1 <= width and 0 <= y0 <= y1 - 1 and y1 <= height):
        raise InputError(
            f"the box {x0:g},{y0:g},{x1:g},{y1:g} does not fit the {width} x {height} picture; "
            f"give pixels with 0 <= X0 < X1 <= {width} and 0 <= Y0 < Y1 <= {height}"
        )
    reduced = np.array(picture.image.size)
    near, far = np.rint(np.reshape(box, (2, 2)) * reduced / picture.full_size)
    # In a reduced picture, a small box may round to nothing.
    near = np.minimum(near, reduced - 1)
    return picture.image.crop((*near, *np.maximum(far, near + 1)))


def content_hash(source: ImageSource) -> str:
    """SHA-256 of a file's bytes, or of the pixels of an image in memory."""
    if is_path(source):
        with _as_unreadable(os.fspath(source)), open(source, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    image = read_image(source).image
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()


def pixels_key(source: ImageSource) -> str:
    """What names a picture in a cache: it changes with the content, and with how that is read."""
    revised_in = is_path(source) and read_notes(source).revised_in
    return content_hash(source) + (f"-{revised_in}" if revised_in else "")


@contextmanager
def opened(source: ImageSource) -> Iterator[IO[bytes]]:
    with _as_unreadable(os.fspath(source) if is_path(source) else "the picture's bytes"):
        if not is_path(source):
            yield io.BytesIO(source)
            return
        with open(source, "rb") as file:
            yield file


@contextmanager
def _as_unreadable(name: str) -> Iterator[None]:
    try:
        yield
    except UnreadableImageError:  # Of another file that is open at the same time.
        raise
    except UnidentifiedImageError as error:
        reason = "it is not an image in a supported format, or it is cut short"
        raise UnreadableImageError(name, reason) from error
    except Exception as error:  # Decoders raise errors of every kind on damaged files.
        # They do that when memory runs out too, and then the file is not to blame.
        said = getattr(error, "strerror", None) or str(error) or type(error).__name__
        refused = isinstance(error, MemoryError) or "memory" in said.lower()
        if not _has_memory(_AMPLE_BYTES if refused else _SCANT_BYTES):
            raise InputError(
                f"cannot read {name}, and memory is nearly used up; free some or raise its limit"
            ) from error
        reason = "it asks for more memory than there is" if isinstance(error, MemoryError) else said
        raise UnreadableImageError(name, " ".join(reason.split())) from error


def _has_memory(size: int) -> bool:
    try:
        np.empty(size, np.uint8)  # Its pages are never touched.
    except MemoryError:
        return False
    return True


def _has_raw_suffix(source: ImageSource) -> bool:
    return is_path(source) and os.path.splitext(source)[1].lower() in RAW_SUFFIXES


def _from_array(source: ImageSource) -> Image.Image:
    pixels = np.asarray(source)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise InputError(
            f"an image array has shape {pixels.shape}; give [height, width] or "
            "[height, width, channels], with the channels last"
        )
    white = {"f": 1, "b": 1}.get(pixels.dtype.kind, 65535 if pixels.dtype == np.uint16 else 255)
    if pixels.dtype.kind not in "fbiu" or not 0 <= pixels.min() <= pixels.max() <= white * 1.001:
        raise InputError(
            f"an image array of {pixels.dtype} has values outside 0 to {white}; "
            "give uint8 from 0 to 255 or floats from 0 to 1"
        )
    if pixels.dtype != np.uint8:
        pixels = np.rint(pixels * np.float32(255 / white)).astype(np.uint8)
    return Image.fromarray(pixels)
