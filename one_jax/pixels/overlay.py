"""Lays one picture on another. Every comparison of pixels starts from here."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from one_jax.pixels.warps import Warp, scaling


class Overlay(NamedTuple):
    """Two pictures, and the grid of pixels on which they are compared.

    Attributes:
        pictures: grey or RGB.
        warp: from the first one's pixels to the second's.
        to_second: from the grid's pixels to the second's.
        size: the grid's width and height.
        reductions: each picture is first scaled by this, so that the grid does not alias it.
        cubic: whether to resample by the slower filter, which keeps a thin stroke sharp.
    """

    pictures: tuple[np.ndarray, np.ndarray]
    warp: Warp
    to_second: Warp
    size: list[int]
    reductions: list[float]
    cubic: bool = False

    def sampled(self) -> list[np.ndarray]:
        warps = np.linalg.inv(self.warp) @ self.to_second, self.to_second
        return list(map(self._on_grid, self.pictures, self.reductions, warps))

    def refined(
        self,
        greys: list[np.ndarray],
        steps: int,
        gain: float,
        mask: Any = None,
        blur: int = 5,
        perspective: bool = False,
    ) -> Warp | None:
        """The warp under which `greys`, the samples or their detail, correlate the most."""
        stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, steps, gain
        motion = cv2.MOTION_HOMOGRAPHY if perspective else cv2.MOTION_AFFINE
        start = np.eye(2 + perspective, 3, dtype="f4")
        try:
            shift = cv2.findTransformECC(*greys, start, motion, stop, mask, blur)[1]
        except cv2.error:  # It does not converge, as on a blank picture.
            return None
        moved = self.to_second @ np.vstack([shift, (0, 0, 1)])[:3]
        return moved @ np.linalg.inv(self.to_second) @ self.warp

    def _on_grid(self, pixels: np.ndarray, reduction: float, to_pixels: Warp) -> np.ndarray:
        small = scaled(pixels, min(1, reduction), self.cubic)
        to_small = scaling(np.divide(small.shape, pixels.shape)[1::-1]) @ to_pixels
        flags = (cv2.INTER_CUBIC if self.cubic else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP
        source = small if self.cubic else small.astype(np.float32)
        return cv2.warpPerspective(source, to_small, self.size, None, flags, cv2.BORDER_REPLICATE)


def scaled(pixels: np.ndarray, scale: float, cubic: bool = False) -> np.ndarray:
    if scale == 1:
        return pixels
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    if cubic:  # OpenCV's cubic filter does not widen as it reduces.
        return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.BICUBIC))
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def band_passed(grey: np.ndarray, fine: float = 0.6, coarse: float = 3) -> np.ndarray:
    values = grey.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), fine) - cv2.GaussianBlur(values, (0, 0), coarse)
