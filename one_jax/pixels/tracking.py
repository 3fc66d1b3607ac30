"""Follows a picture through a video's frames, and says how alike it is in each."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from one_jax.pixels.overlay import band_passed, scaled
from one_jax.pixels.warps import Points, Warp, area, in_pixels, mapped, onto_box

Grey: TypeAlias = UInt8[np.ndarray, "height width"]

UNIT_SQUARE = np.array([(0, 0), (1, 0), (1, 1), (0, 1)], float)
# The pixels of the grid on which a picture is aligned, and of that on which it is compared.
_COARSE_PIXELS, _FINE_PIXELS = 6000, 40_000
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 5e-4
# In grey levels. Two blank pictures, whose detail is less, are alike.
_NOISE = 0.25
_LOST, _EXACT = 0.25, 0.98
# A still is seldom turned, so a frame in which it lies at 45 degrees scores this much less.
_FOR_A_TURN = 0.03


def warp_between(first: Points, second: Points) -> Warp:
    """From four points to four others."""
    return cv2.getPerspectiveTransform(*np.array([first, second], np.float32))


class Grid:
    """About so many pixels over a box of a picture. Warps start from that picture's fractions."""

    def __init__(self, shape: Any, box: Any, pixels: int) -> None:
        sides = np.subtract(box[2:], box[:2]) * shape[::-1]
        scale = min(1, np.sqrt(pixels / max(sides.prod(), 1)))
        self.size = np.rint(sides * scale).astype(int).clip(12).tolist()
        self.to_picture = onto_box(box) @ np.linalg.inv(in_pixels(self.size))
        self._corners = mapped(onto_box(box), UNIT_SQUARE)

    def reduced(self, grey: Grey, warp: Warp) -> Grey:
        """So that the grid does not alias it."""
        covered = area(mapped(warp, self._corners) * grey.shape[::-1])
        return scaled(grey, min(1, 1.2 * np.sqrt(np.prod(self.size) / max(covered, 1))))

    def sampled(self, grey: Grey, warp: Warp) -> Grey:
        grey = self.reduced(grey, warp)
        to_grey = in_pixels(grey.shape[::-1]) @ warp @ self.to_picture
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpPerspective(grey, to_grey, self.size, None, flags, cv2.BORDER_REPLICATE)

    def detail(self, grey: Grey, warp: Warp) -> Float[np.ndarray, " pixels"]:
        """A unit vector of the fine detail that the grid sees."""
        seen = self.sampled(grey, warp)
        vector = np.append(band_passed(seen, 0.8, 3), np.float32(_NOISE * np.sqrt(seen.size)))
        return vector / np.linalg.norm(vector)


class Tracker:
    """Of the part of a query within an outline, in fractions."""

    def __init__(self, query: Grey, outline: Points) -> None:
        box = np.r_[outline.min(axis=0), outline.max(axis=0)].clip(0, 1)
        self._coarse, self._fine = (
            Grid(query.shape, box, n) for n in (_COARSE_PIXELS, _FINE_PIXELS)
        )
        self._units = 1 / np.array(query.shape[::-1])
        self._detail = self._fine.detail(query, np.eye(3))
        self._template = band_passed(self._coarse.sampled(query, np.eye(3)), 1, 5)

    def follow(self, frames: Iterable[Grey], warp: Warp) -> Iterator[tuple[float, Warp]]:
        """For each frame, a score of up to 1 and the warp. `warp` is near the first one's."""
        for frame in frames:
            found = self._aligned(frame, warp)
            score = float(self._fine.detail(frame, found) @ self._detail)
            # A thing that moves within the picture may have drawn it away.
            if (
                score < _EXACT
                and (still := float(self._fine.detail(frame, warp) @ self._detail)) > score
            ):
                score, found = still, warp
            (a, b), (c, d) = found[:2, :2] * np.outer(frame.shape[::-1], self._units)
            turn = np.arctan2(c - b, a + d) if a * d > b * c else np.arctan2(c + b, a - d)
            yield score - _FOR_A_TURN * abs((turn / (np.pi / 4) + 1) % 2 - 1), found
            warp = found if score > _LOST else warp

    def _aligned(self, frame: Grey, warp: Warp) -> Warp:
        small = self._coarse.reduced(frame, warp)
        to_small = in_pixels(small.shape[::-1])
        start = to_small @ warp @ self._coarse.to_picture
        start, detail = (start / start[2, 2]).astype(np.float32), band_passed(small, 1.2, 6)
        is_askew = np.abs(start[2, :2]).max() * max(self._coarse.size) > 0.03
        motion = cv2.MOTION_HOMOGRAPHY if is_askew else cv2.MOTION_AFFINE
        try:
            start = start[: 2 + is_askew].copy()
            moved = cv2.findTransformECC(self._template, detail, start, motion, _STOP, None, 1)[1]
        except cv2.error:  # It does not converge, as after a cut.
            return warp
        moved = np.vstack([moved, (0, 0, 1)])[:3]
        return np.linalg.inv(to_small) @ moved @ np.linalg.inv(self._coarse.to_picture)
