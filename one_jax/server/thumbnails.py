"""Upright JPEGs of any picture that the index reads, for a browser that may not."""

import io
import math
import os
from contextlib import suppress

from one_jax.io.folders import Stamp
from one_jax.io.images import ImageSource, read_image
from one_jax.store.records import Entry
from one_jax.store.thumbnails import Thumbnails

SMALL, LARGE, FULL = 384, 1600, 8192
# Two copies are compared at full size, where our own compression must not show.
_QUALITY, _FULL_QUALITY = 82, 97


def as_jpeg(
    source: ImageSource, side: int, max_pixels: float = math.inf
) -> tuple[bytes, tuple[int, int]]:
    """And the picture's full size."""
    image, size, _ = read_image(source, at_least=side, max_pixels=max_pixels)
    image.thumbnail((side, side))
    fine = {"quality": _FULL_QUALITY, "subsampling": 0} if side == FULL else {"quality": _QUALITY}
    image.save(encoded := io.BytesIO(), "JPEG", **fine)
    return encoded.getvalue(), size


def thumbnail(
    kept: Thumbnails, file: ImageSource, entry: Entry, side: int
) -> tuple[bytes, tuple[int, int] | None]:
    """Small ones are kept, and stand in for large ones while a drive is away."""
    place = "".join(f"@{own}" for own in entry.place if own is not None)
    may_be_small = side == SMALL or (side == LARGE and not os.path.isfile(file))
    if may_be_small and (jpeg := kept.read(entry.content + place)):
        return jpeg, None
    jpeg, size = as_jpeg(file, side)
    with suppress(OSError):
        # A file that was edited since it was indexed no longer has that content.
        if side == SMALL and Stamp.of(os.stat(file)) == entry.stamp:
            kept.keep(entry.content + place, jpeg)
    return jpeg, size
