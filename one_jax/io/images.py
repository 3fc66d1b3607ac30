"""Turns files, Pillow images and arrays into upright RGB pictures."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from one_jax.errors import InputError

MAX_PIXELS = 300_000_000

# A path, a file's bytes, a Pillow image, or a NumPy or JAX array.
ImageSource: TypeAlias = Any
Box: TypeAlias = tuple[float, float, float, float]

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

pillow_heif.register_heif_opener()
# Pillow has one limit for the process, and its own is below a large panorama.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


class UnreadableImageError(InputError):
    """An image that cannot be decoded; `reason` says why without naming it."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(f"cannot read {name}: {reason}; replace the image or leave it out")
        self.reason = reason


class Picture(NamedTuple):
    """Upright RGB pixels, perhaps reduced, and the (width, height) that they have in full."""

    image: Image.Image
    full_size: tuple[int, int]


def is_path(source: ImageSource) -> bool:
    return isinstance(source, str | os.PathLike)


def is_picture(source: object) -> bool:
    """Whether it is plainly one picture, and not several. An array could be either."""
    return isinstance(source, str | os.PathLike | bytes | bytearray | Image.Image)


def read_image(source: ImageSource, *, at_least: int | None = None) -> Picture:
    """Decode an image, turned as its EXIF orientation says, with transparency over white.

    Args:
        source: a path, a Pillow image, or an array `[height, width]` or `[height, width, 1 to 4]`
            of uint8, uint16 or floats from 0 to 1.
        at_least: lets a JPEG be decoded at a reduced size that keeps this many pixels a side.
    """
    if isinstance(source, bytes | bytearray | memoryview):
        with _decoding("those bytes"), Image.open(io.BytesIO(source), formats=_FORMATS) as image:
            return _upright_rgb(image, at_least)
    if not is_path(source):
        given = source if isinstance(source, Image.Image) else _from_array(source)
        with _decoding("a Pillow image"):
            return _upright_rgb(given, at_least=None)
    with _decoding(os.fspath(source)), Image.open(source, formats=_FORMATS) as image:
        return _upright_rgb(image, at_least)


def has_image_header(path: str) -> bool:
    try:
        with _decoding(path), Image.open(path, formats=_FORMATS):
            return True
    except UnreadableImageError:
        return False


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
        with _decoding(os.fspath(source)), open(source, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    image = read_image(source).image
    return hashlib.sha256(repr(image.size).encode() + image.tobytes()).hexdigest()


@contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableImageError(name, "it is not an image in a supported format") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        reason = f"it has more pixels than the limit of {MAX_PIXELS // 10**6} million"
        raise UnreadableImageError(name, reason) from error
    except Exception as error:  # Decoders raise errors of every kind on damaged files.
        reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise UnreadableImageError(name, reason.strip()) from error


def _upright_rgb(image: Image.Image, at_least: int | None) -> Picture:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    stored_size = image.size
    if at_least:
        image.draft(None, (at_least, at_least))
    reduced = image.size != stored_size
    # Loading comes first, since the TIFF decoder turns the picture and drops the tag itself.
    image.load()
    width, height = stored_size if reduced else image.size
    orientation, rgb = _orientation(image), _rgb(image)
    if orientation in _UPRIGHT:
        rgb = rgb.transpose(_UPRIGHT[orientation])
    # Without its metadata, a picture that is read again is not turned again.
    rgb.info = {}
    return Picture(rgb, (height, width) if orientation in _SIDEWAYS else (width, height))


def _orientation(image: Image.Image) -> Any:
    # Not `exif_transpose`: it writes the other tags back, which fails on junk among them.
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except Exception:  # Unreadable metadata does not make the pixels unreadable.
        return None


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        image = _eight_bit_grey(image)
    if not image.has_transparency_data:
        return image.convert("RGB")
    translucent = image.convert("RGBA")
    white = Image.new("RGB", image.size, "white")
    white.paste(translucent, mask=translucent)
    return white


def _eight_bit_grey(image: Image.Image) -> Image.Image:
    """Scale deep grey, which Pillow's `convert` would clip at 255."""
    values = np.nan_to_num(np.asarray(image, np.float32))
    # 32-bit files state no range, so white is the first usual one that holds their values.
    peak = float(values.max())
    ranges = (65535,) if image.mode.startswith("I;16") else (1, 255, 65535, peak)
    white = next(top for top in ranges if peak <= top)
    grey = np.rint(values.clip(0) * (255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Image.fromarray(grey)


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
