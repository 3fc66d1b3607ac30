"""Decoders for what Pillow cannot read, or cannot read in little memory."""

import importlib
import io
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from one_jax.errors import import_extra

JXL_MAGIC = b"\xff\x0a", b"\0\0\0\x0cJXL \r\n\x87\n"
_TRIAL_SIDE = 1024
_JXL_RATIOS = (1, 1), (12, 10), (4, 3), (3, 2), (16, 9), (5, 4), (2, 1)


class UndecodableError(OSError):
    """The fault is in the file's bytes, and not in this machine or its libraries."""


class Streamed(NamedTuple):
    """libvips's view of a file. No pixel is read until `pixels` is called."""

    image: Any

    @property
    def size(self) -> tuple[int, int]:
        return self.image.width, self.image.height

    def field(self, name: str) -> Any:
        return self.image.get(name) if self.image.get_typeof(name) else None

    def pixels(self, reduction: int) -> np.ndarray:
        """`[height, width, channels]` at the file's own depth, reduced as they are decoded."""
        image = self.image
        with _streaming():
            if reduction > 1:
                image = image.shrink(*(min(reduction, side) for side in self.size))
            if image.interpretation in ("cmyk", "lab", "labs", "labq"):
                image = image.colourspace("srgb")
            return np.atleast_3d(image.numpy()).reshape(image.height, image.width, -1)


def open_streamed(file: IO[bytes], page: int | None = None) -> Streamed:
    """A PNG, or that `page` of a TIFF."""
    vips = _libvips()
    file.seek(0)
    source = vips.SourceCustom()
    source.on_read(file.read)
    source.on_seek(file.seek)
    options: dict[str, Any] = {"fail_on": "truncated"}
    if page is not None:
        # Scanners write a TIFF as one strip, which libvips would otherwise refuse as too large.
        # If it failed only on errors, it would still give black for a tile that it cannot decode.
        options = {"page": page, "unlimited": True, "fail_on": "warning"}
    with _streaming():
        return Streamed(vips.Image.new_from_source(source, "", access="sequential", **options))


@contextmanager
def _streaming() -> Iterator[None]:
    try:
        yield
    except _libvips().Error as error:
        # Its own words come from one buffer for the process, and may be about another file.
        raise UndecodableError(
            "it is cut short or damaged, or its pixels are of an unknown kind"
        ) from error


def with_end_marker(jpeg: bytes) -> bytes | None:
    """The file, mended, if that is all that it lacks: then it cannot matter what comes next."""
    body = jpeg.removesuffix(b"\xff")
    endings = [body + filler * 64 + b"\xff\xd9" for filler in (b"\0", b"\xaa")]
    trials = [Image.open(io.BytesIO(data), formats=["JPEG"]) for data in endings]
    for trial in trials:
        trial.draft(None, (_TRIAL_SIDE, _TRIAL_SIDE))
    return endings[0] if trials[0].tobytes() == trials[1].tobytes() else None


def jxl_size(head: bytes) -> tuple[int, int]:
    """From the size header of ISO 18181-1, since the decoder tells it only after decoding."""
    boxes = ((head.find(name), skipped) for name, skipped in ((b"jxlc", 4), (b"jxlp", 8)))
    start = 0 if head.startswith(JXL_MAGIC[0]) else next((n + k for n, k in boxes if n >= 0), None)
    if start is None or not head.startswith(JXL_MAGIC[0], start):
        return 0, 0
    bits = int.from_bytes(head[start + 2 : start + 12], "little")

    def take(count: int) -> int:
        nonlocal bits
        bits, value = divmod(bits, 1 << count)
        return value

    in_eights = take(1)

    def side() -> int:
        return 8 * (1 + take(5)) if in_eights else 1 + take((9, 13, 18, 30)[take(2)])

    height, ratio = side(), take(3)
    across, down = _JXL_RATIOS[ratio - 1]
    return height * across // down if ratio else side(), height


def open_jxl(file: IO[bytes]) -> Image.Image:
    import_extra("pillow_jxl", extra="jxl")
    file.seek(0)
    return Image.open(file, formats=["JXL"])


def _libvips() -> ModuleType:
    vips = importlib.import_module("pyvips")
    vips.cache_set_max(0)  # It would keep whole pictures, and files open.
    return vips
