"""Guesses the warp from a query to a photo: by their keypoints, or by sliding it about."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from one_jax.pixels.blobs import product
from one_jax.pixels.keypoints import Keypoints
from one_jax.pixels.overlay import band_passed, scaled
from one_jax.pixels.warps import Points, Warp, mapped, scaling


class Guess(NamedTuple):
    """A warp, and where in the photo the keypoints lie that it explains."""

    warp: Warp
    inliers: Points


@dataclass(frozen=True)
class Matcher:
    """Pairs keypoints, and fits a warp to the most pairs that agree with one another.

    Attributes:
        ratio: of Lowe's test.
        max_matches: the most distinct are kept.
        frame_slack: by how much two pairs that agree may differ in log scale, and in angle.
        place_slack: how far one may lie from where the other puts it, as a share of their distance.
        min_support: pairs that must agree.
        homography_support: pairs from which perspective is allowed.
        inlier_pixels: how far from its partner a warp may put a keypoint.
    """

    ratio: float = 0.9
    max_matches: int = 256
    frame_slack: float = 0.5
    place_slack: float = 0.3
    min_support: int = 3
    homography_support: int = 10
    inlier_pixels: float = 4.0

    def __call__(self, query: Keypoints, photo: Keypoints) -> Guess | None:
        if min(len(query.places), len(photo.places)) < self.min_support:
            return None
        sides = [(side, *self._pairs(side, photo)) for side in (query, query.mirrored)]
        supported = [(self._support(photo, *side), *side) for side in sides]
        support, side, own, other = max(supported, key=lambda one: one[0].sum())
        if support.sum() < self.min_support:
            return None
        start, end = (_as_points(places) for places in (side.places[own], photo.places[other]))
        if (warp := self._fit(start[support], end[support])) is None:
            return None
        fits = np.linalg.norm(mapped(warp, start) - end, axis=1) < self.inlier_pixels
        if side is not query:
            warp = warp @ np.array([[-1, 0, query.size[0] - 1], [0, 1, 0], [0, 0, 1]])
        return Guess(warp, end[fits])

    def _pairs(self, query: Keypoints, photo: Keypoints) -> tuple[np.ndarray, np.ndarray]:
        """Mutual nearest neighbours that pass Lowe's ratio test, which a repeated letter fails."""
        products = product(query.descriptors, photo.descriptors.T)
        rows, nearest = np.arange(len(products)), products.argmax(axis=1)
        first, best_of_column = products[rows, nearest], products.max(axis=0)
        products[rows, nearest] = 0
        ratios = (1 - first).clip(0) / (1 - products.max(axis=1)).clip(1e-6)
        own = np.flatnonzero((ratios < self.ratio**2) & (first >= best_of_column[nearest]))
        own = own[np.argsort(ratios[own], kind="stable")]
        # SIFT gives one place several directions, and it should count once.
        distinct = np.sort(np.unique(query.places[own].round(), return_index=True)[1])
        own = own[distinct[: self.max_matches]]
        return own, nearest[own]

    def _support(
        self, photo: Keypoints, query: Keypoints, own: np.ndarray, other: np.ndarray
    ) -> np.ndarray:
        """Each pair implies a turn, a scale and a shift. These are the most that agree with one."""
        if not len(own):
            return np.zeros(0, bool)
        changes = photo.frames[other] / query.frames[own]
        start, end, logs, seeds = query.places[own], photo.places[other], np.log(changes), slice(48)
        angles = np.abs((logs.imag - logs.imag[seeds, None] + np.pi) % (2 * np.pi) - np.pi)
        alike = np.maximum(np.abs(logs.real - logs.real[seeds, None]), angles) < self.frame_slack
        expected = changes[seeds, None] * (start - start[seeds, None])
        errors = np.abs(end - end[seeds, None] - expected)
        agree = alike & (errors < self.place_slack * np.abs(expected) + self.inlier_pixels)
        return agree[agree.sum(axis=1).argmax()]

    def _fit(self, start: Points, end: Points) -> Warp | None:
        slack = self.inlier_pixels
        similar, near = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=slack)
        if len(start) >= self.homography_support:
            warp, fits = cv2.findHomography(start, end, cv2.USAC_MAGSAC, slack, maxIters=500)
            explained = 0 if warp is None else fits.sum()
            # Where a turn and a scale explain as much, they reach more safely beyond the keypoints.
            if explained >= self.homography_support and explained > 1.1 * near.sum():
                return np.asarray(warp * np.sign(warp[2] @ (*start.mean(axis=0), 1)))
        return None if similar is None else np.vstack([similar, (0, 0, 1)])


def by_template(query: Keypoints, photo: Keypoints) -> Guess | None:
    """For an upright crop with too little texture for keypoints."""
    scene = band_passed(scaled(photo.grey, 112 / max(photo.size)))
    largest, best = min(np.divide(scene.shape, query.grey.shape)), (0.0, np.eye(3))
    small = scaled(query.grey, min(1, 1.5 * largest))
    for scale in largest * np.geomspace(0.22, 1, 17):
        size = (np.array(query.size) * scale).astype(int).clip(4)
        patch = band_passed(cv2.resize(small, size.tolist(), interpolation=cv2.INTER_AREA))
        if (np.greater(patch.shape, scene.shape)).any():
            continue
        _, peak, _, corner = cv2.minMaxLoc(cv2.matchTemplate(scene, patch, cv2.TM_CCOEFF_NORMED))
        # A small patch fits somewhere by chance.
        if (merit := np.arctanh(min(peak, 0.98)) * size.prod() ** 0.25) > best[0]:
            placed = scaling(size / query.size, corner)
            best = merit, scaling(np.divide(photo.size, scene.shape[::-1])) @ placed
    return Guess(best[1], np.zeros((0, 2))) if best[0] else None


def _as_points(places: np.ndarray) -> Points:
    return np.column_stack([places.real, places.imag]).astype(np.float32)
