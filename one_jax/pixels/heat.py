"""Turns a heat map into boxes."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

# A map is enlarged this many times, so that a box's edge can lie within a patch.
_ZOOM = 4
# In patches. A peak must be wider than one of them to come first.
_BLUR = 0.4
# The level of the background, which a large thing would raise if this were the median.
_FLOOR_QUANTILE = 0.3
_LARGE_PATCHES, _LARGE_EDGE = 18, 0.78
MAX_BOXES = 20


class Spots(NamedTuple):
    """Boxes as fractions (x0, y0, x1, y1), the hottest first, and their heat above the floor."""

    boxes: Float[np.ndarray, "spots 4"]
    heights: Float[np.ndarray, " spots"]


def hot_spots(heat: Float[np.ndarray, "rows columns"], edge: float, least: float) -> Spots:
    """The connected part around each peak, down to the share `edge` of its height.

    Peaks lower than the share `least` of the highest are left out.
    """
    fine = cv2.resize(np.asarray(heat, np.float32), None, None, _ZOOM, _ZOOM, cv2.INTER_LINEAR)
    fine -= np.quantile(heat, _FLOOR_QUANTILE)
    smooth = cv2.GaussianBlur(fine, (0, 0), _BLUR * _ZOOM)
    is_peak = (smooth == cv2.dilate(smooth, np.ones((3, 3)))) & (
        smooth >= min(least * smooth.max(), smooth.max())
    )
    taken, boxes, heights = np.zeros(fine.shape, bool), list[np.ndarray](), []
    for peak in sorted(map(tuple, np.argwhere(is_peak)), key=lambda own: -smooth[own]):
        if taken[peak] or len(boxes) == MAX_BOXES:
            continue
        # A large thing has cooler parts, while the blur of the patches swells a small one.
        part = _around(fine, peak, _LARGE_EDGE * edge * smooth[peak])
        if part.sum() < _LARGE_PATCHES * _ZOOM**2:
            part = _around(fine, peak, edge * smooth[peak])
        # A lesser peak that runs into a higher one is a part of the same thing.
        if not taken[part].any():
            x, y, width, height = cv2.boundingRect(part.view("u1"))
            boxes.append(np.divide((x, y, x + width, y + height), fine.shape[::-1] * 2))
            heights.append(max(float(smooth[peak]), 1e-6))
            taken |= part
    return Spots(np.array(boxes), np.array(heights))


def _around(heat: np.ndarray, peak: tuple[int, ...], level: float) -> np.ndarray:
    parts = cv2.connectedComponents((heat >= min(level, heat[peak])).view("u1"), None, 4)[1]
    return np.asarray(parts == parts[peak])


def overlaps(box: Float[np.ndarray, " 4"], others: Float[np.ndarray, "boxes 4"]) -> np.ndarray:
    """Intersection over union."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = np.prod(box[2:] - box[:2]) + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / np.maximum(areas - shared, 1e-12)
