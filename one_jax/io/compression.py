"""How coarsely a file stores its picture, as far as its header says."""

import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import ExifTags, UnidentifiedImageError

from one_jax.io.containers import parts
from one_jax.io.decoding import exif_tags, open_header
from one_jax.io.images import opened

# The EXIF orientations that put the stored picture's first pixel on the right, and at the bottom.
_FROM_RIGHT, _FROM_BOTTOM = (2, 3, 6, 7), (3, 4, 7, 8)


class Compression(NamedTuple):
    """With no field set, it loses nothing.

    Attributes:
        steps: a JPEG's steps of quantisation for luma, as the picture lies upright.
        chroma_step: its step for the mean chroma of a block.
        chroma: how many pixels share a value of chroma, and the sum of its steps for that.
        origin: where its grid of blocks starts in the upright picture, as (x, y).
        bytes: the file's size, if it is lossy in a way that has no such steps.
        is_a_cameras: whether phones keep their originals so, with a loss that cannot be checked.
    """

    steps: Float[np.ndarray, "8 8"] | None = None
    chroma_step: float = 1
    chroma: tuple[float, float] | None = None
    origin: tuple[int, int] = (0, 0)
    bytes: int = 0
    is_a_cameras: bool = False

    @property
    def is_lossless(self) -> bool:
        return self.steps is None and not self.bytes

    def has_finer_chroma(self, other: "Compression") -> bool:
        return bool(self.chroma and other.chroma and np.less(self.chroma, other.chroma).any())


def read_compression(path: Path, format: str) -> Compression:
    """Of a picture that has been decoded as that `Notes.format`."""
    with opened(path) as file:
        if format in ("JPEG", "MPO"):
            return _of_jpeg(open_header(file, math.inf))
        if format == "WEBP":
            names = {part.name for part in parts(file.read(), format)}
            lossy = "VP8L" not in names
        elif format == "TIFF":
            try:
                lossy = "jpeg" in open_header(file, math.inf).info["compression"]
            except UnidentifiedImageError:
                lossy = False
        else:
            lossy = format in ("HEIF", "AVIF", "JXL", "JPEG2000")
        size = os.fstat(file.fileno()).st_size
        return Compression(bytes=size * lossy, is_a_cameras=format == "HEIF")


def _of_jpeg(image: Any) -> Compression:
    tables = [image.quantization[layer[3]] for layer in image.layer]
    steps = np.reshape(tables[0], (8, 8)).astype(np.float32).clip(1)
    orientation, (width, height) = exif_tags(image).get(ExifTags.Base.Orientation), image.size
    if orientation in (5, 6, 7, 8):
        steps, width, height = steps.T, height, width
    origin = width % 8 * (orientation in _FROM_RIGHT), height % 8 * (orientation in _FROM_BOTTOM)
    samples = [across * down for _, across, down, _ in image.layer]
    chroma = (samples[0] / samples[-1], sum(tables[-1])) if len(tables) > 1 else None
    return Compression(steps, tables[-1][0], chroma, origin)
