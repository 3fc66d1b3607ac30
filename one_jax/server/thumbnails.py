"""Upright JPEGs of any picture that the index reads, for a browser that may not."""

import io
import math
from contextlib import suppress
from pathlib import Path

import platformdirs

from one_jax.io.files import replacing
from one_jax.io.images import ImageSource, read_image
from one_jax.settings import READING_VERSION
from one_jax.store.catalog import Entry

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


def thumbnail(file: Path, entry: Entry, large: bool) -> bytes:
    """Small ones are kept by content, outside the index, and stand in while a drive is away."""
    folder = platformdirs.user_cache_path("one_jax") / "thumbnails" / entry.content[:2]
    kept = folder / f"{entry.content}-{READING_VERSION}.jpg"
    if kept.is_file() and not (large and file.is_file()):
        return kept.read_bytes()
    jpeg = as_jpeg(file, LARGE if large else SMALL)[0]
    with suppress(OSError):
        status = file.stat()
        # A file that was edited since it was indexed no longer has that content.
        if not large and (status.st_size, status.st_mtime_ns) == entry.stamp:
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(kept) as stream:
                stream.write(jpeg)
    return jpeg
