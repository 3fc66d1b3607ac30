"""What a file's pixels hold that their picture in eight bits of sRGB does not show."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
import pillow_heif
from PIL import UnidentifiedImageError

from one_jax.io import colour
from one_jax.io.containers import parts
from one_jax.io.decoding import open_header
from one_jax.io.metadata import Fact, digest

DEPTH = "bit depth"


class Depth(NamedTuple):
    """`values` is a hash of the deep samples. Eight bits that were only widened count as eight."""

    bits: int = 8
    values: str = ""


def read_depth(file: IO[bytes], format: str) -> Depth:
    """Of a picture that has been decoded as that `Notes.format`."""
    file.seek(0)
    if format in ("JPEG", "MPO", "WEBP", "GIF", "BMP"):
        return Depth()
    data, bits, hashed = file.read(), 8, hashlib.sha256()
    try:
        for values in _deep_pages(file, data, format):
            if values.dtype.kind != "u" or values.itemsize > 2 or (values % 257).any():
                bits = max(bits, 10 if format in ("HEIF", "AVIF") else 8 * values.itemsize)
            hashed.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")).data)
    except Exception:  # Whatever it holds, only the same bytes are then known to hold it too.
        return Depth(16, digest(data))
    return Depth(bits, hashed.hexdigest()) if bits > 8 else Depth()


def colour_facts(file: IO[bytes]) -> tuple[set[Fact], Fact | None]:
    """Colours that sRGB cannot show, if it has any, and those that its own space could hold."""
    try:
        image = open_header(file, math.inf)
        room = Fact("wide colours", None, colour.colour_space(image))
        if image.mode in ("CMYK", "LAB"):
            return {Fact(f"{image.mode} colours", None, room.value)}, None
        return {room} if colour.beyond_srgb(image) else set(), room
    except UnidentifiedImageError:  # Such a TIFF is deep, so its values are compared.
        return set(), None


def _deep_pages(file: IO[bytes], data: bytes, format: str) -> Iterator[np.ndarray]:
    import imagecodecs
    import tifffile

    file.seek(0)
    if format == "TIFF":
        with tifffile.TiffFile(file, name="picture") as document:
            pages: Any = (page.aspage() for page in document.pages)
            yield from (page.asarray() for page in pages if np.max(page.bitspersample) > 8)
    elif format == "PNG" and data[24] > 8:
        yield imagecodecs.png_decode(data)
    elif format == "HEIF":
        pictures = pillow_heif.open_heif(file, convert_hdr_to_8bit=False)
        yield from (np.asarray(own) for own in pictures if own.info["bit_depth"] > 8)
    elif format == "AVIF":
        # The third byte of AV1's settings has a flag for ten bits or more.
        meta = b"".join(part.data for part in parts(data, format) if part.name == "meta")
        if any(found[1][0] & 0x40 for found in re.finditer(rb"av1C..(.)", meta, re.S)):
            yield imagecodecs.avif_decode(data)
    elif format == "PPM" and not re.match(rb"P[14]|P[2356]\s+\d+\s+\d+\s+255\s", data):
        raise ValueError("its samples are not read at their own depth")
