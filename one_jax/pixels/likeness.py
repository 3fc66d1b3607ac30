"""How alike two pictures' pixels are where they overlap, whatever light and lens did to them."""

from typing import NamedTuple

import cv2
import numpy as np
import scipy.fft
from jaxtyping import Float

from one_jax.pixels.overlay import Overlay, band_passed
from one_jax.pixels.warps import Points, Warp, area, mapped, scaling

# Pixels are compared on a grid of about this many, in windows this wide.
_GRID_PIXELS, _WINDOW = 20_000, 15
_AMPLE_SLOPE, _MOST_GAIN = 3, 5
_PLAIN_SHARE, _PLAIN_COLOURS = 0.55, 2


class Likeness(NamedTuple):
    """How the pixels of two pictures compare where they overlap.

    Attributes:
        correlation: of their fine detail, in the direction in which it is the least.
        agreement: the share of the textured part that is alike.
        closeness: how alike that share is. It tells a source from the next shot of a burst.
        cells: how many windows of the grid the overlap has.
        plain: whether both are flat colours with sharp marks, as pages and screens are.
        detail: the photo's slopes along its two principal directions, with every window alike.
        bounds: of what is alike, in the photo.
    """

    correlation: float
    agreement: float
    closeness: float
    cells: float
    plain: bool
    detail: Float[np.ndarray, "2 height width"]
    bounds: Float[np.ndarray, "2 2"]


def compare_pixels(query: np.ndarray, photo: np.ndarray, warp: Warp, shared: Points) -> Likeness:
    overlay, mask = _overlay(query, photo, warp, shared)
    greys = overlay.sampled()
    slopes = [_slopes(grey) * mask for grey in greys]
    # A part of a sky or a shadow has only faint detail, which is no less its own.
    usual = np.sqrt(sum(np.square(own).sum() for own in slopes) / max(2 * mask.sum(), 1))
    gain = _AMPLE_SLOPE / np.clip(usual, _AMPLE_SLOPE / _MOST_GAIN, _AMPLE_SLOPE)
    slopes = [own * np.float32(gain) for own in slopes]
    energies = [_windowed(np.square(slope).sum(axis=0)) for slope in slopes]
    products = _windowed((slopes[0] * slopes[1]).sum(axis=0))
    alike = products / np.sqrt(energies[0] * energies[1] + 1e-3)
    # Every window counts alike, so that one strong edge cannot decide.
    first, second = (slopes[n] / np.sqrt(energies[n] + 1) for n in range(2))
    first, second = first.reshape(2, -1), second.reshape(2, -1)
    # Any two horizons correlate across their line, and not along it.
    ways = np.linalg.eigh(first @ first.T + second @ second.T)[1].T
    first, second = ways @ first, ways @ second
    lengths = np.sqrt(np.square(first).sum(axis=1) * np.square(second).sum(axis=1))
    correlation = float(((first * second).sum(axis=1) / (lengths + 1e-3)).min())
    textured, agrees = (np.maximum(*energies) > 4) & (mask > 0), alike > 0.5
    agreement = float((agrees & textured).sum() / max(textured.sum(), 1))
    spans = [_agreeing_span(agrees & textured, textured, axis) for axis in (0, 1)]
    bounds = mapped(overlay.to_second, np.transpose(spans) - 0.5)
    plain = bool(gain == 1) and all(_flat_share(grey[mask > 0]) > _PLAIN_SHARE for grey in greys)
    closeness = float(np.median(alike[agrees & textured])) if agreement else 0.0
    cells = float(mask.sum() / _WINDOW**2)
    return Likeness(
        correlation, agreement, closeness, cells, plain, second.reshape(2, *mask.shape), bounds
    )


def repetition(detail: Float[np.ndarray, "2 height width"]) -> float:
    """How well the detail correlates with itself at some shift, as bricks and lines of text do.

    Another wall, or another page, correlates about as well.
    """
    shape = [cv2.getOptimalDFTSize(side * 3 // 2) for side in detail.shape[1:]]
    products = scipy.fft.irfft2(np.abs(scipy.fft.rfft2(detail, shape)) ** 2, shape)
    shifts = [np.abs(np.fft.fftfreq(own, 1 / own)) for own in shape]
    shared = np.outer(*(1 - own / side for own, side in zip(shifts, detail.shape[1:], strict=True)))
    near = np.outer(*(own < side / 2 for own, side in zip(shifts, detail.shape[1:], strict=True)))
    alike = (products / products[:, :1, :1].clip(1e-6)).min(axis=0) * near / shared.clip(0.25)
    alike = np.fft.fftshift(alike).astype(np.float32)
    peaks = np.sort(alike[alike == cv2.dilate(alike, np.ones((5, 5)))])
    return float(peaks[-2]) if len(peaks) > 1 else 0.0


def refined_warp(
    query: np.ndarray, photo: np.ndarray, warp: Warp, shared: Points, perspective: bool
) -> Warp | None:
    overlay, mask = _overlay(query, photo, warp, shared)
    details = [band_passed(grey, 1.5, 6) for grey in overlay.sampled()]
    return overlay.refined(details, mask, perspective)


def _overlay(
    query: np.ndarray, photo: np.ndarray, warp: Warp, shared: Points
) -> tuple[Overlay, np.ndarray]:
    """Over the bounds of the shared part, with a mask of that part."""
    zoom = (area(mapped(np.linalg.inv(warp), shared)) / area(shared)) ** 0.5
    scale = min(1, zoom, (_GRID_PIXELS / area(shared)) ** 0.5)
    size = (np.ptp(shared, axis=0) * scale).astype(int).clip(8).tolist()
    to_photo = scaling(np.full(2, 1 / scale), shared.min(axis=0) + 0.5)
    mask = np.zeros(size[::-1], np.uint8)
    cv2.fillConvexPoly(mask, np.rint(mapped(np.linalg.inv(to_photo), shared)).astype(np.int32), 1)
    overlay = Overlay((query, photo), warp, to_photo, size, [1.3 * scale / zoom, 1.3 * scale])
    return overlay, cv2.erode(mask, np.ones((5, 5)), borderValue=0)


def _agreeing_span(agrees: np.ndarray, textured: np.ndarray, axis: int) -> tuple[int, int]:
    """The run of lines that agree the most, which leaves out a frame or a bar of text."""
    gains = agrees.sum(axis) - 0.4 * agrees.sum() / max(textured.sum(), 1) * textured.sum(axis)
    totals = np.r_[0, np.cumsum(gains + 0.5)]
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return int(totals[: stop + 1].argmin()), stop


def _flat_share(levels: np.ndarray) -> float:
    """The share that is within a level of one of the commonest."""
    counts, total = np.bincount(np.rint(levels).astype(int), minlength=256), 0
    for _ in range(_PLAIN_COLOURS):
        run = slice(max((commonest := int(counts.argmax())) - 1, 0), commonest + 2)
        total += counts[run].sum()
        counts[run] = 0
    return float(total / max(len(levels), 1))


def _slopes(grey: np.ndarray) -> np.ndarray:
    detail = band_passed(grey, 1.0, 4)
    return np.stack([cv2.Sobel(detail, -1, *order, ksize=1) for order in ((1, 0), (0, 1))])


def _windowed(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (_WINDOW, _WINDOW))
