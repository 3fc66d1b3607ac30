"""A picture's details: its local features, as codes of 64 bits with their places.

A code is the sides of RootSIFT on its first 64 principal axes. These are fixed, so that every
index's codes agree and no refit reads a photo again. `python -m benchmarks.detail_axes` made them.
Places and scales are in units of the picture's longer side.
"""

import functools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Complex, Float, UInt32, UInt64
from PIL import Image

from one_jax.engine.postings import binary_codes
from one_jax.pixels.blobs import MIRRORED, Blobs, ScaleSpace, product

# A 12-megapixel JPEG decodes to this at a quarter of its size.
SIDE, _STORED_PIXELS = 720, 900_000
# At 14.25 bytes each, so many stay under 32 kB.
MAX_FEATURES, _PIXELS_A_FEATURE = 2200, 300
# The pixels across a cell of the finest octave, and how that grows with each further one.
_CELL, _CELL_GROWTH = 30, (1.15, 1.8)
_QUERY_PIXELS, _SMALL_QUERY_PIXELS, _ENLARGEMENT = 400_000, 100_000, 1.5
_ASKED_AN_OCTAVE, _RUNNER_UP = 200, 0.8
# A blob this strong, in grey levels, is found again as surely as a stronger one.
_AMPLE_STRENGTH = 4
_LEAST_PIXELS, _LEAST_BLOBS, _FAINT_STRENGTH = 20_000, 12, 0.7
# A frame has 10 bits for x and for y, and 6 for its scale and for its angle.
PLACE_STEPS, _ANGLE_STEPS, _STEPS_AN_OCTAVE, _LEAST_SCALE = 1024, 64, 6, 2**-12

_SCALE_SPACE = ScaleSpace()


class Features(NamedTuple):
    """A frame is a scale times e^(i angle)."""

    places: Complex[np.ndarray, " features"]
    frames: Complex[np.ndarray, " features"]
    descriptors: Float[np.ndarray, "features 128"]

    def mirrored(self) -> "Features":
        """As they would be found with x negated."""
        return Features(-self.places.conj(), -self.frames.conj(), self.descriptors[:, MIRRORED])

    def sides(self) -> Float[np.ndarray, "features 64"]:
        axes = _axes()
        return product(self.descriptors - axes[:, 0], axes[:, 1:])


def stored_features(picture: Image.Image) -> Features:
    """Spread over the picture, so that any part of it has some."""
    grey = _grey(picture, _STORED_PIXELS)
    blobs, pyramid = _SCALE_SPACE.detect(grey)
    count = min(MAX_FEATURES, grey.size // _PIXELS_A_FEATURE)
    # A large photo is sought by its parts, which only fine blobs fit into. A small one is not.
    growth = np.interp(count, (0, MAX_FEATURES), _CELL_GROWTH)
    chosen = _spread(blobs, _CELL * growth ** (blobs.levels // 2))[:count]
    return _features(blobs.take(chosen), pyramid, max(grey.shape), 1)


def asked_features(picture: Image.Image) -> Features:
    """As many in each octave, since a query may be of any size in its source."""
    small = picture.width * picture.height < _SMALL_QUERY_PIXELS
    grey = _grey(picture, _QUERY_PIXELS, _ENLARGEMENT if small else 1)
    blobs, pyramid = _SCALE_SPACE.detect(grey)
    order = _spread(blobs, max(grey.shape) / 6)
    chosen = [
        order[blobs.levels[order] // 2 == n][:_ASKED_AN_OCTAVE] for n in range(len(pyramid) + 1)
    ]
    return _features(blobs.take(np.concatenate(chosen)), pyramid, max(grey.shape), _RUNNER_UP)


def is_featureless(picture: Image.Image) -> bool:
    """As a part of a clear sky is, or of the dark."""
    blobs, _ = _SCALE_SPACE.detect(_grey(picture, _LEAST_PIXELS))
    return bool(np.count_nonzero(blobs.strengths > _FAINT_STRENGTH) < _LEAST_BLOBS)


def packed_details(found: Features) -> UInt64[np.ndarray, "2200 2"]:
    """Each feature's code and frame, and then zeros."""
    places, frames = found.places[:MAX_FEATURES] * PLACE_STEPS, found.frames[:MAX_FEATURES]
    x, y = (part.clip(0, PLACE_STEPS - 1).astype(int) for part in (places.real, places.imag))
    scales = np.rint(np.log2(np.abs(frames) / _LEAST_SCALE) * _STEPS_AN_OCTAVE).clip(1, 63)
    angles = np.rint(np.angle(frames) * _ANGLE_STEPS / (2 * np.pi)).astype(int) % _ANGLE_STEPS
    packed = np.zeros((MAX_FEATURES, 2), np.uint64)
    packed[: len(x), 0] = binary_codes(found.sides()[:MAX_FEATURES])
    packed[: len(x), 1] = x << 22 | y << 12 | scales.astype(int) << 6 | angles
    return packed


def unpacked_frames(packed: UInt32[np.ndarray, " features"]) -> tuple[np.ndarray, np.ndarray]:
    """Their places and their frames."""
    x, y, steps = packed >> 22, packed >> 12 & 1023, np.arange(64)
    sizes = _LEAST_SCALE * 2 ** (steps / _STEPS_AN_OCTAVE)
    frames = np.outer(sizes, np.exp(2j * np.pi * steps / _ANGLE_STEPS)).ravel()
    return (x + 0.5 + 1j * (y + 0.5)) / PLACE_STEPS, frames[packed & 4095]


def _grey(picture: Image.Image, pixels: int, most: float = 1) -> np.ndarray:
    scale = min(most, (pixels / (picture.width * picture.height)) ** 0.5)
    size = [max(1, round(side * scale)) for side in picture.size]
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(np.asarray(picture.convert("L")), size, interpolation=method)


def _spread(blobs: Blobs, cell: float | np.ndarray) -> np.ndarray:
    """An order that takes each octave's cells in turn, and more often from a busy one."""
    cells = (blobs.places.imag // cell * 2**20 + blobs.places.real // cell) * 16 + blobs.levels // 2
    order = np.lexsort((-blobs.strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    merits = np.minimum(blobs.strengths[order], _AMPLE_STRENGTH) ** 0.4 / (ranks + 0.5)
    return order[np.argsort(-merits, kind="stable")]


def _features(blobs: Blobs, pyramid: list[np.ndarray], unit: int, runner_up: float) -> Features:
    blobs, frames = _SCALE_SPACE.orient(blobs, pyramid, runner_up)
    descriptors = _SCALE_SPACE.describe(blobs, frames, pyramid)
    return Features((blobs.places + 0.5 + 0.5j) / unit, frames / unit, descriptors)


@functools.cache
def _axes() -> Float[np.ndarray, "128 65"]:
    """The mean, and then the axes."""
    return np.load(Path(__file__).with_name("detail_axes.npy")).astype(np.float32)
