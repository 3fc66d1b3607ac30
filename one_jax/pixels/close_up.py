"""A picture as it is held for comparing with its copies."""

import functools
from typing import Any

import cv2
import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from one_jax.pixels import sketches
from one_jax.pixels.borders import inside_border
from one_jax.pixels.overlay import interpolated
from one_jax.pixels.warps import Warp

# Colours are compared at up to this many pixels along the longer side.
COLOUR_SIDE = 512
# Filters spoil this many pixels at each edge.
RIM = 3
PATCH_SIDE = 32
_BLANK_LEVELS = 2
_PATCHES_A_SIDE = 8
# Interpolation passes over no pixel, up to about this reduction.
_UNALIASED = 1.2


class Pyramid:
    """A picture, and its halvings as they are needed."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._halvings = [pixels]

    def laid(self, warp: Warp, size: Any) -> np.ndarray:
        """As `overlay.laid`, but quickly and less finely."""
        spans = np.abs(warp[:2, :2]).T @ self._halvings[0].shape[1::-1]
        if (ratio := (spans / size).min()) < _UNALIASED:
            return interpolated(self._halvings[0], warp, size)
        doubled = self.halved(max(0, int(np.log2(ratio / 2 / _UNALIASED) + 1)))
        return cv2.resize(interpolated(doubled, warp, np.multiply(size, 2)), list(map(int, size)))

    def halved(self, times: int) -> np.ndarray:
        while len(self._halvings) <= times:
            last = self._halvings[-1]
            self._halvings.append(cv2.resize(last, [-(-side // 2) for side in last.shape[1::-1]]))
        return self._halvings[times]

    def within(self, longest: int) -> np.ndarray:
        excess = max(self._halvings[0].shape[:2]) / longest
        return self.halved(max(0, int(np.ceil(np.log2(excess)))))


class CloseUp:
    """Its lightness in full, and its colours reduced.

    Attributes:
        views: the corners, in fractions, of the whole and of what is inside any bars or border.
    """

    def __init__(self, image: Image.Image) -> None:
        self.size, self.levels = image.size, np.asarray(image.convert("L"))
        self.grey = Image.fromarray(self.levels)  # It shares their memory.
        if (factor := max(image.size) // COLOUR_SIDE) > 1:
            width, height = (max(1, side // factor) for side in image.size)
            image = image.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
        self._pixels = np.asarray(image)
        self.greys, self.colour = Pyramid(self.levels), image
        self._boxes = list(dict.fromkeys([(0, 0, *image.size), inside_border(self._pixels)]))
        self.views = np.divide(self._boxes, image.size * 2)

    @functools.cached_property
    def sketches(self) -> UInt8[np.ndarray, "views 16 16"]:
        grey = Image.fromarray(cv2.cvtColor(self._pixels, cv2.COLOR_RGB2GRAY))
        return np.array([sketches.sketch(grey.crop(box)) for box in self._boxes])

    @functools.cached_property
    def cut_glances(self) -> Float[np.ndarray, "views cuts 64"]:
        return sketches.glances(self.sketches, cut=True)

    @functools.cached_property
    def turned(self) -> tuple[UInt8[np.ndarray, "turns 16 16"], Float[np.ndarray, "turns 64"]]:
        """The eight turns of each view's sketch, and their glances."""
        turned = sketches.turns(self.sketches)
        return turned, sketches.glances(turned)[:, 0]

    @functools.cached_property
    def is_blank(self) -> bool:
        inner = self._pixels[RIM:-RIM, RIM:-RIM]
        plain = np.ptp(self.sketches[0][1:-1, 1:-1]) <= _BLANK_LEVELS
        return not inner.size or bool(plain and np.ptp(inner, axis=(0, 1)).max() <= _BLANK_LEVELS)

    @property
    def is_grey(self) -> bool:
        some = self._pixels[::8, ::8].astype(np.int16)
        return bool(np.abs(np.diff(some)).max() <= _BLANK_LEVELS)

    @property
    def footprint(self) -> int:
        """About the bytes that it takes."""
        return self.levels.size * 4 // 3 + self._pixels.size * 7 // 3


@functools.lru_cache(256)
def spread_corners(height: int, width: int) -> Int[np.ndarray, "patches 2"]:
    """The tops and lefts of patches that sample a picture evenly."""
    counts = (min(_PATCHES_A_SIDE, side // PATCH_SIDE) for side in (height, width))
    lines = map(np.linspace, (0, 0), (height - PATCH_SIDE, width - PATCH_SIDE), counts)
    return np.stack(np.meshgrid(*lines), axis=-1).reshape(-1, 2).astype(int)


def patches(
    pixels: np.ndarray, corners: Int[np.ndarray, "patches 2"], shape: tuple[int, ...]
) -> np.ndarray:
    """Side by side, so that a filter takes them in one call."""
    if shape == pixels.shape:
        return pixels.astype(np.float32)
    found = np.lib.stride_tricks.sliding_window_view(pixels, shape)[tuple(corners.T)]
    return found.swapaxes(0, 1).astype(np.float32, order="C").reshape(shape[0], -1)


def without_rims(row: np.ndarray, shape: tuple[int, ...]) -> Float[np.ndarray, "y patches x"]:
    return row.reshape(shape[0], -1, shape[1])[RIM:-RIM, :, RIM:-RIM]
