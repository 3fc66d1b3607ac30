"""Upright JPEGs of any picture that the index reads, for a browser that may not."""

import io
import math
from contextlib import suppress
from pathlib import Path

from one_jax.io.folders import Stamp
from one_jax.io.images import ImageSource, read_image
from one_jax.store.records import Entry
from one_jax.store.thumbnails import Thumbnails

SMALL, LARGE = 384, 1600
_QUALITY = 82


def as_jpeg(
    source: ImageSource, side: int, max_pixels: float = math.inf
) -> tuple[bytes, tuple[int, int]]:
    """And the picture's full size."""
    image, size, _ = read_image(source, at_least=side, max_pixels=max_pixels)
    image.thumbnail((side, side))
    image.save(encoded := io.BytesIO(), "JPEG", quality=_QUALITY)
    return encoded.getvalue(), size


def thumbnail(kept: Thumbnails, file: Path, entry: Entry, large: bool) -> bytes:
    """Small ones are kept, and stand in while a drive is away."""
    if not (large and file.is_file()) and (jpeg := kept.read(entry.content)):
        return jpeg
    jpeg = as_jpeg(file, LARGE if large else SMALL)[0]
    with suppress(OSError):
        # A file that was edited since it was indexed no longer has that content.
        if not large and Stamp.of(file.stat()) == entry.stamp:
            kept.keep(entry.content, jpeg)
    return jpeg
