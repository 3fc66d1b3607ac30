"""Warps as 3 x 3 matrices, and the polygons that they move. Pixels count from their centres."""

from typing import Any, TypeAlias

import cv2
import numpy as np
from jaxtyping import Float

Warp: TypeAlias = Float[np.ndarray, "3 3"]
Points: TypeAlias = Float[np.ndarray, "points 2"]


def mapped(warp: Warp, points: Points) -> Points:
    moved = np.column_stack([points, np.ones(len(points))]) @ warp.T
    return moved[:, :2] / np.where(moved[:, 2:] == 0, 1e-9, moved[:, 2:])


def onto_box(box: Any) -> Warp:
    """Maps the unit square onto (x0, y0, x1, y1)."""
    x0, y0, x1, y1 = box
    return np.array([[x1 - x0, 0, x0], [0, y1 - y0, y0], [0, 0, 1]], float)


def in_pixels(size: Any) -> Warp:
    """From fractions of a picture to its pixels."""
    return onto_box(np.array([0, 0, *size]) - 0.5)


def scaling(factors: np.ndarray, shift: Any = (0, 0)) -> Warp:
    """From one grid of pixels to a finer or coarser one."""
    warp = np.diag([*factors, 1.0])
    warp[:2, 2] = np.add(shift, (factors - 1) / 2)
    return warp


def corners(size: tuple[int, int]) -> Points:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.array(size) - 0.5


def area(polygon: Points) -> float:
    return float(cv2.contourArea(polygon.astype(np.float32)))


def cut(polygon: Points, line: np.ndarray) -> Points:
    """The part of a convex polygon on the positive side of a line."""
    sides, kept = polygon @ line[:2] + line[2], []
    for this in range(len(polygon)):
        if sides[this - 1] * sides[this] < 0:
            share = sides[this - 1] / (sides[this - 1] - sides[this])
            kept.append(polygon[this - 1] + share * (polygon[this] - polygon[this - 1]))
        if sides[this] >= 0:
            kept.append(polygon[this])
    return np.reshape(kept, (-1, 2))


def overlap(warp: Warp, first: tuple[int, int], second: tuple[int, int]) -> Points:
    """The outline of a picture of the first size within one of the second."""
    polygon, back, (width, height) = corners(second), np.linalg.inv(warp), first
    # Cutting by each edge in turn also copes with a horizon inside the first picture.
    for edge in (1, 0, 0.5), (0, 1, 0.5), (-1, 0, width - 0.5), (0, -1, height - 0.5):
        polygon = cut(polygon, np.array(edge) @ back)
    return polygon.astype(np.float32)
