"""How the pixels of two pictures compare, once a warp lays one on the other."""

from contextlib import suppress
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from one_jax.model.keypoints import Keypoints

# Pixels are compared on a grid of about this many, in windows this wide.
_GRID_PIXELS, _WINDOW = 20_000, 15
_PLAIN_SHARE = 0.5


class Likeness(NamedTuple):
    """How the pixels of two pictures compare where they overlap.

    Attributes:
        correlation: of their fine detail, in the direction in which it is the least.
        agreement: the share of the textured part that is alike.
        closeness: how alike that share is. It tells a source from the next shot of a burst.
        cells: how many windows of the grid the overlap has.
        plain: whether both are mostly one flat colour, as pages and screens are.
        bounds: of what is alike, in the photo.
    """

    correlation: float
    agreement: float
    closeness: float
    cells: float
    plain: bool
    bounds: Float[np.ndarray, "2 2"]


def compare_pixels(
    query: Keypoints, photo: Keypoints, warp: np.ndarray, overlap: np.ndarray
) -> Likeness:
    *greys, mask, to_photo = _on_grid(query, photo, warp, overlap)
    slopes = [_slopes(grey) * mask for grey in greys]
    energies = [_windowed(np.square(slope).sum(axis=0)) for slope in slopes]
    alike = _windowed((slopes[0] * slopes[1]).sum(axis=0)) / np.sqrt(
        energies[0] * energies[1] + 1e-3
    )
    # Every window counts alike, so that one strong edge cannot decide.
    first, second = (
        slope / np.sqrt(energy + 1) for slope, energy in zip(slopes, energies, strict=True)
    )
    first, second = first.reshape(2, -1), second.reshape(2, -1)
    # Any two horizons correlate across their line, and not along it.
    ways = np.linalg.eigh(first @ first.T + second @ second.T)[1].T
    first, second = ways @ first, ways @ second
    lengths = np.sqrt(np.square(first).sum(axis=1) * np.square(second).sum(axis=1))
    correlation = float(((first * second).sum(axis=1) / (lengths + 1e-3)).min())
    textured, agrees = (np.maximum(*energies) > 4) & (mask > 0), alike > 0.5
    agreement = float((agrees & textured).sum() / max(textured.sum(), 1))
    spans = [_agreeing_span(agrees & textured, textured, axis) for axis in (0, 1)]
    bounds = mapped(to_photo, np.transpose(spans) - 0.5)
    levels = [grey[mask > 0] for grey in greys]
    plain = all(len(v) and (np.abs(v - np.median(v)) < 1.5).mean() > _PLAIN_SHARE for v in levels)
    closeness = float(np.median(alike[agrees & textured])) if agreement else 0.0
    return Likeness(
        correlation, agreement, closeness, float(mask.sum() / _WINDOW**2), plain, bounds
    )


def refined_warp(
    query: Keypoints, photo: Keypoints, warp: np.ndarray, overlap: np.ndarray
) -> np.ndarray | None:
    *greys, mask, to_photo = _on_grid(query, photo, warp, overlap)
    asked, stored = (band_passed(grey, 1.5, 6) for grey in greys)
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 1e-3
    with suppress(cv2.error):  # It does not converge.
        shift = cv2.findTransformECC(
            asked, stored, np.eye(2, 3, dtype="f4"), cv2.MOTION_AFFINE, stop, mask, 1
        )[1]
        return to_photo @ np.vstack([shift, (0, 0, 1)]) @ np.linalg.inv(to_photo) @ warp
    return None


def mapped(warp: np.ndarray, points: np.ndarray) -> np.ndarray:
    moved = np.column_stack([points, np.ones(len(points))]) @ warp.T
    return moved[:, :2] / np.where(moved[:, 2:] == 0, 1e-9, moved[:, 2:])


def band_passed(grey: np.ndarray, fine: float = 0.6, coarse: float = 3) -> np.ndarray:
    values = grey.astype(np.float32)
    return cv2.GaussianBlur(values, (0, 0), fine) - cv2.GaussianBlur(values, (0, 0), coarse)


def scaled(grey: np.ndarray, scale: float) -> np.ndarray:
    size = [max(1, round(side * scale)) for side in grey.shape[::-1]]
    return grey if scale == 1 else cv2.resize(grey, size, interpolation=cv2.INTER_AREA)


def scaling(factors: np.ndarray, shift: Any = (0, 0)) -> np.ndarray:
    """Between pixel grids whose coordinates count from a pixel's centre."""
    warp = np.diag([*factors, 1.0])
    warp[:2, 2] = np.add(shift, (factors - 1) / 2)
    return warp


def _on_grid(
    query: Keypoints, photo: Keypoints, warp: np.ndarray, overlap: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Both pictures over the overlap's bounds, a mask of the overlap, and the map to the photo."""
    near, extent, area = overlap.min(axis=0), np.ptp(overlap, axis=0), cv2.contourArea(overlap)
    zoom = (cv2.contourArea(mapped(np.linalg.inv(warp), overlap).astype(np.float32)) / area) ** 0.5
    scale = min(1, zoom, (_GRID_PIXELS / area) ** 0.5)
    size, to_photo = (
        (extent * scale).astype(int).clip(8).tolist(),
        scaling(np.full(2, 1 / scale), near + 0.5),
    )

    def sampled(grey: np.ndarray, reduction: float, to_grey: np.ndarray) -> np.ndarray:
        small = scaled(grey, min(1, reduction))
        to_small = scaling(np.divide(small.shape, grey.shape)[::-1]) @ to_grey
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(
            small.astype("f4"), to_small, size, None, flags, cv2.BORDER_REPLICATE
        )

    mask = np.zeros(size[::-1], np.uint8)
    cv2.fillConvexPoly(mask, np.rint(mapped(np.linalg.inv(to_photo), overlap)).astype(np.int32), 1)
    mask = cv2.erode(mask, np.ones((5, 5)), borderValue=0)
    asked = sampled(query.grey, 1.3 * scale / zoom, np.linalg.inv(warp) @ to_photo)
    return asked, sampled(photo.grey, 1.3 * scale, to_photo), mask, to_photo


def _agreeing_span(agrees: np.ndarray, textured: np.ndarray, axis: int) -> tuple[int, int]:
    """The run of lines that agree the most, which leaves out a frame or a bar of text."""
    gains = agrees.sum(axis) - 0.4 * agrees.sum() / max(textured.sum(), 1) * textured.sum(axis)
    totals = np.r_[0, np.cumsum(gains + 0.5)]
    stop = int((totals - np.minimum.accumulate(totals)).argmax())
    return int(totals[: stop + 1].argmin()), stop


def _slopes(grey: np.ndarray) -> np.ndarray:
    detail = band_passed(grey, 1.0, 4)
    return np.stack([cv2.Sobel(detail, -1, *order, ksize=1) for order in ((1, 0), (0, 1))])


def _windowed(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (_WINDOW, _WINDOW))
