"""A picture's local features: RootSIFT keypoints, and the grey pixels that they were found in."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from one_jax.io.images import Box

# Pictures are reduced to this many pixels. A query gets more, since its subject may be small.
STORED_PIXELS, QUERY_PIXELS, FINE_QUERY_PIXELS = 60_000, 120_000, 400_000
_MAX_KEYPOINTS, _SCALES_AN_OCTAVE = 500, 2
# Contrast is evened out, so that a sky gets keypoints beside a forest. Fainter than this is noise.
_FAINT_LEVELS, _EVEN_LEVELS = 6, 48
_MIN_CONTRAST = 0.03
# Where each of SIFT's 4 x 4 cells and 8 directions goes in a mirror image.
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Keypoints(NamedTuple):
    """Places and frames are complex: x + iy in pixels of `grey`, and size times e^(i angle)."""

    grey: UInt8[np.ndarray, "height width"]
    places: np.ndarray
    frames: np.ndarray
    descriptors: Float[np.ndarray, "keypoints 128"]

    @property
    def size(self) -> tuple[int, int]:
        return self.grey.shape[1], self.grey.shape[0]

    def mirrored(self) -> "Keypoints":
        """As they would be found in the mirror image, without finding them again."""
        places, frames = self.size[0] - 1 - self.places.conj(), -self.frames.conj()
        return Keypoints(self.grey[:, ::-1].copy(), places, frames, self.descriptors[:, _MIRRORED])


def find_keypoints(
    image: Image.Image, pixels: int = STORED_PIXELS, within: Sequence[Box] = ()
) -> Keypoints:
    """`within` are the only parts to look in, as fractions; by default, everywhere."""
    scale = min(1, (pixels / (image.width * image.height)) ** 0.5)
    width, height = (max(1, round(side * scale)) for side in image.size)
    grey = np.asarray(image.convert("L").resize((width, height), Image.Resampling.BICUBIC))
    count = _MAX_KEYPOINTS * max(1, pixels // QUERY_PIXELS)
    sift = cv2.SIFT.create(count, _SCALES_AN_OCTAVE, _MIN_CONTRAST)
    mask = np.full(grey.shape, not within, np.uint8)
    for x0, y0, x1, y1 in (np.reshape(within, (-1, 4)) * (width, height, width, height)).astype(
        int
    ):
        mask[y0:y1, x0:x1] = 1
    # OpenCV keeps the strongest before it applies a mask, so the rest is made blank instead.
    found, histograms = sift.detectAndCompute(np.where(mask, _evened(grey), np.uint8(128)), mask)
    x, y, size, angle = np.reshape([(*k.pt, k.size, k.angle) for k in found], (-1, 4)).T
    histograms = np.zeros((0, 128), np.float32) if histograms is None else histograms
    descriptors = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
    return Keypoints(grey, x + 1j * y, size * np.exp(1j * np.radians(angle)), descriptors)


def _evened(grey: np.ndarray) -> np.ndarray:
    def smooth(values: np.ndarray) -> np.ndarray:
        return cv2.blur(cv2.blur(values, (33, 33)), (33, 33))

    detail = grey - smooth(grey.astype(np.float32))
    gain = _EVEN_LEVELS / (np.sqrt(smooth(detail**2).clip(0)) + _FAINT_LEVELS)
    return (128 + detail * gain).clip(0, 255).astype(np.uint8)
