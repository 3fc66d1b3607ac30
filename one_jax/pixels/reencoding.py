"""Tells a re-encoding of a video from an edit of it, and says which of the two has more detail."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import cv2
import numpy as np
import scipy.fft
from jaxtyping import UInt8

Planes: TypeAlias = UInt8[np.ndarray, "3 height width"]

# A spot must stand out by this many levels, plus this many times its frame's usual noise.
_SPOT_LEVELS, _SPOT_NOISE, _MOST_NOISE = 9.0, 5.0, 4.0
# The same for one that stays through the video, and for a change of light or colour all over.
_LASTING_LEVELS, _TINT_LEVELS = 5.0, 1.6
_TONES = 4


class FrameGaps:
    """Gathers the differences of pairs of frames, in YUV.

    Attributes:
        spot: the largest in one place, as a multiple of what compression would explain.
        is_whole: whether every frame was compared.
    """

    def __init__(self) -> None:
        self.spot, self._count, self._squares, self._sum = 0.0, 0, 0.0, np.zeros((), np.float32)
        self._tones, self._toned, self._products = (
            np.zeros((3, _TONES)),
            np.zeros((3, _TONES)),
            np.zeros((2, 2)),
        )
        self._bands, self.is_whole = np.zeros(2), True

    def add(self, first: Planes, candidates: Sequence[Planes]) -> int:
        """With the likest of the other video's frames at about that time. Returns which it is."""
        costs = [cv2.norm(first[0], own[0]) for own in candidates]
        second = candidates[chosen := int(np.argmin(costs))]
        pairs = zip(first, second, strict=True)
        gaps = np.array(
            [cv2.GaussianBlur(cv2.subtract(a, b, dtype=cv2.CV_32F), (0, 0), 1.5) for a, b in pairs]
        )
        self.spot = max(self.spot, _spot(gaps, _SPOT_LEVELS))
        self._count, self._sum = self._count + 1, self._sum + gaps
        self._squares += min(costs) ** 2 / first[0].size
        for plane in range(3):
            levels = (first[plane, ::4, ::4].astype(int) + second[plane, ::4, ::4]).ravel()
            tones = ((levels - 256) // (110, 24, 24)[plane] + _TONES // 2).clip(0, _TONES - 1)
            self._tones[plane] += np.bincount(tones, gaps[plane, ::4, ::4].ravel(), _TONES)
            self._toned[plane] += np.bincount(tones, minlength=_TONES)
        return chosen

    def add_detail(self, greys: Iterable[np.ndarray]) -> None:
        """Of a pair at the full size of the smaller video."""
        floats = (own.astype(np.float32) for own in greys)
        fine = np.array([(own - cv2.GaussianBlur(own, (0, 0), 1)).ravel() for own in floats])
        self._products += fine @ fine.T / fine.shape[1] + 1e-3

    def add_spectrum(self, grey: np.ndarray, share: float) -> None:
        """Of a frame of the larger video, of whose sides the smaller has that `share`."""
        window = cv2.createHanningWindow(grey.shape[::-1], cv2.CV_32F)
        power = np.abs(scipy.fft.rfft2((grey - np.float32(grey.mean())) * window)) ** 2
        pitches = np.abs(np.fft.fftfreq(grey.shape[0]))[:, None], np.fft.rfftfreq(grey.shape[1])
        pitch = 2 * np.maximum(*pitches) / share
        for band, (low, high) in enumerate(((0.6, 0.85), (1.1, 1.35))):
            self._bands[band] += power[(pitch > low) & (pitch < high)].sum() / (high**2 - low**2)

    @property
    def beyond(self) -> float:
        """The larger video's power just above what the smaller can show, over that just below."""
        return float(self._bands[1] / (self._bands[0] + 1e-9))

    @property
    def edit(self) -> float:
        """Above 1, they differ by more than compression is known to explain."""
        common = self._toned > 0.05 * self._toned.sum(axis=1, keepdims=True)
        tint = np.abs(self._tones[common] / self._toned[common]).max() / _TINT_LEVELS
        return float(max(self.spot, tint, _spot(self._sum / self._count, _LASTING_LEVELS)))

    @property
    def noise(self) -> float:
        """In levels."""
        return float(np.sqrt(self._squares / self._count))

    def detail(self, side: int) -> tuple[float, float]:
        """One's finest detail over the other's: all of it, and the part that they share."""
        own, other = self._products[side, side], self._products[1 - side, 1 - side]
        return float(own / other), float(self._products[0, 1] / other)


def _spot(gaps: np.ndarray, levels: float) -> float:
    sizes = np.abs(gaps)
    noise = np.quantile(sizes[0, ::4, ::4], 0.98)
    return float(sizes.max() / (levels + _SPOT_NOISE * min(noise, _MOST_NOISE)))
