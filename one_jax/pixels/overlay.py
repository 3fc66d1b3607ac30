"""Lays one picture on another. Every comparison of pixels starts from here."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from one_jax.pixels.warps import Warp, in_pixels, scaling

_STEPS, _LEAST_GAIN = 12, 1e-3


class Overlay(NamedTuple):
    """Two pictures, and the grid of pixels on which they are compared.

    Attributes:
        pictures: grey or RGB.
        warp: from the first one's pixels to the second's.
        to_second: from the grid's pixels to the second's.
        size: the grid's width and height.
        reductions: each picture is first scaled by this, so that the grid does not alias it.
    """

    pictures: tuple[np.ndarray, np.ndarray]
    warp: Warp
    to_second: Warp
    size: list[int]
    reductions: list[float]

    def sampled(self) -> list[np.ndarray]:
        warps = np.linalg.inv(self.warp) @ self.to_second, self.to_second
        return list(map(self._on_grid, self.pictures, self.reductions, warps))

    def refined(self, greys: list[np.ndarray], mask: np.ndarray, perspective: bool) -> Warp | None:
        """The warp under which `greys`, the samples or their detail, correlate the most."""
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, _STEPS, _LEAST_GAIN
        motion = cv2.MOTION_HOMOGRAPHY if perspective else cv2.MOTION_AFFINE
        start = np.eye(2 + perspective, 3, dtype="f4")
        try:
            shift = cv2.findTransformECC(*greys, start, motion, stop, mask, 1)[1]
        except cv2.error:  # It does not converge, as on a blank picture.
            return None
        moved = self.to_second @ np.vstack([shift, (0, 0, 1)])[:3]
        return moved @ np.linalg.inv(self.to_second) @ self.warp

    def _on_grid(self, pixels: np.ndarray, reduction: float, to_pixels: Warp) -> np.ndarray:
        small = scaled(pixels, min(1, reduction)).astype(np.float32)
        to_small = scaling(np.divide(small.shape, pixels.shape)[1::-1]) @ to_pixels
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(small, to_small, self.size, None, flags, cv2.BORDER_REPLICATE)


def laid(
    picture: Image.Image, warp: Warp, size: Any, resample: int = Image.Resampling.LANCZOS
) -> np.ndarray:
    """A picture on a grid of that size, as an editor would turn, cut and resize it.

    `warp` takes fractions of the grid to fractions of the picture, and keeps to the axes.
    """
    (a, b, x), (c, d, y), _ = warp.tolist()
    across, down = (abs(a) + abs(b)) * picture.width, (abs(c) + abs(d)) * picture.height
    left, top = (
        max(0, min(x, x + a + b)) * picture.width,
        max(0, min(y, y + c + d)) * picture.height,
    )
    box = left, top, min(left + across, picture.width), min(top + down, picture.height)
    own = tuple(map(int, size[:: -1 if abs(b) > abs(a) else 1]))
    whole = round(left), round(top), round(left) + own[0], round(top) + own[1]
    if max(abs(edge - near) for edge, near in zip(box, whole, strict=True)) > 1e-3:
        picture = picture.resize((own[0], own[1]), resample, box)
    elif own != picture.size:
        picture = picture.crop(whole)
    pixels = np.asarray(picture)[:: 1 if c + d > 0 else -1, :: 1 if a + b > 0 else -1]
    return cv2.transpose(pixels) if abs(b) > abs(a) else np.ascontiguousarray(pixels)


def interpolated(
    pixels: np.ndarray, warp: Warp, size: Any, method: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """As `laid`, but from the nearest pixels alone, as quick resizers do."""
    between = in_pixels(pixels.shape[1::-1]) @ warp @ np.linalg.inv(in_pixels(size))
    flags = method | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        pixels, between[:2], list(map(int, size)), None, flags, cv2.BORDER_REPLICATE
    )


def scaled(pixels: np.ndarray, scale: float) -> np.ndarray:
    if scale == 1:
        return pixels
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def band_passed(grey: np.ndarray, fine: float = 0.6, coarse: float = 3) -> np.ndarray:
    values = grey.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), fine) - cv2.GaussianBlur(values, (0, 0), coarse)
