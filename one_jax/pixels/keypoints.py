"""A picture's local features: RootSIFT keypoints, and the grey pixels that they were found in."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from one_jax.io.images import Box
from one_jax.pixels.blobs import MIRRORED, ScaleSpace

# Contrast is evened out, so that a sky gets keypoints beside a forest. Fainter than this is noise.
_FAINT_LEVELS, _EVEN_LEVELS = 6, 48


@dataclass(frozen=True)
class Keypoints:
    """Places and frames are complex: x + iy in pixels of `grey`, and size times e^(i angle)."""

    grey: UInt8[np.ndarray, "height width"]
    places: np.ndarray
    frames: np.ndarray
    descriptors: Float[np.ndarray, "keypoints 128"]

    @property
    def size(self) -> tuple[int, int]:
        return self.grey.shape[1], self.grey.shape[0]

    @functools.cached_property
    def mirrored(self) -> "Keypoints":
        """As they would be found in the mirror image, without finding them again."""
        places, frames = self.size[0] - 1 - self.places.conj(), -self.frames.conj()
        return Keypoints(self.grey[:, ::-1].copy(), places, frames, self.descriptors[:, MIRRORED])


@dataclass(frozen=True)
class Sift:
    """Finds up to `keypoints` in a picture that has been reduced to `pixels`.

    It looks at that picture `enlarged`, which finds finer blobs.
    """

    pixels: int = 60_000
    keypoints: int = 500
    enlarged: float = 1.3
    min_contrast: float = 1.5

    def __call__(self, grey: UInt8[np.ndarray, "height width"], within: Sequence[Box]) -> Keypoints:
        """`within` are the only parts to look in, as fractions; without any, everywhere."""
        zoom, space = self.enlarged, ScaleSpace(min_contrast=self.min_contrast)
        large = cv2.resize(_evened(grey), None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        blobs, pyramid = space.detect(large)
        points = np.column_stack([blobs.places.real, blobs.places.imag]) / large.shape[::-1]
        boxes = np.reshape(within or (0, 0, 1, 1), (-1, 1, 2, 2))
        inside = ((points >= boxes[..., 0, :]) & (points <= boxes[..., 1, :])).all(2).any(0)
        order = np.argsort(-blobs.strengths, kind="stable")
        blobs, frames = space.orient(
            blobs.take(order[inside[order]][: self.keypoints]), pyramid, 0.8
        )
        places = (blobs.places + 0.5 + 0.5j) / zoom - 0.5 - 0.5j
        return Keypoints(grey, places, 2 * frames / zoom, space.describe(blobs, frames, pyramid))


class Look:
    """A picture in grey. Its keypoints are found once they are needed, which is often never."""

    def __init__(self, picture: Image.Image, detector: Sift, within: Sequence[Box] = ()) -> None:
        scale = min(1, (detector.pixels / (picture.width * picture.height)) ** 0.5)
        width, height = (max(1, round(side * scale)) for side in picture.size)
        grey = np.asarray(picture.convert("L").resize((width, height), Image.Resampling.BICUBIC))
        self.grey, self.size, self._turn = grey, (width, height), threading.Lock()
        self._find = functools.cache(lambda: detector(grey, within))

    @property
    def keypoints(self) -> Keypoints:
        with self._turn:
            return self._find()


def _evened(grey: np.ndarray) -> np.ndarray:
    def smooth(values: np.ndarray) -> np.ndarray:
        return cv2.blur(cv2.blur(values, (33, 33)), (33, 33))

    detail = grey - smooth(grey.astype(np.float32))
    gain = _EVEN_LEVELS / (np.sqrt(smooth(detail**2).clip(0)) + _FAINT_LEVELS)
    return (128 + detail * gain).clip(0, 255).astype(np.uint8)
