"""Geometric verification: whether two pictures show one thing, and where.

Keypoints propose a homography, and the pixels then have to agree under it. That second test lets
a handful of keypoints suffice, and turns down a shared caption or logo, which has many.
"""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from one_jax.model.keypoints import Keypoints
from one_jax.model.likeness import (
    Likeness,
    band_passed,
    compare_pixels,
    mapped,
    refined_warp,
    scaled,
    scaling,
)
from one_jax.model.stages import Verification

# With fewer keypoints than this, a query is also tried as a template.
_FEW_KEYPOINTS = 150
_RATIO = 0.9
_MAX_MATCHES = 256
# A match supports another if their frames differ by less than these, and it lies within this
# share of their distance from where the other's frame puts it.
_SCALE_SLACK, _ANGLE_SLACK, _PLACE_SLACK = 0.5, 0.5, 0.3
_MIN_SUPPORT, _HOMOGRAPHY_SUPPORT = 3, 10
_INLIER_PIXELS = 4.0
_MIN_SIDE = 24
_MAX_STRETCH = 4
_HOPEFUL, _EXACT = 0.08, 0.99
_AMPLE_CELLS, _TEMPLATE_CAUTION = 16, 1.4
_MIN_SPREAD, _MIN_AGREEMENT = 0.2, 0.12
# Two pages of one form, or two screens of one program, agree in most places but not in all.
# Noise lowers closeness along with correlation, and other words lower only the correlation.
_PLAIN_AGREEMENT, _PLAIN_SLACK, _PLAIN_NOISE = 0.9, 0.06, 4


class Evidence(NamedTuple):
    """What a warp from the query to a photo has in its favour.

    Attributes:
        warp: the homography between their grey pictures' pixels.
        inliers: keypoints that it explains.
        spread: their extent across its narrower direction, as a share of the overlap's.
        pixels: how they compare under it.
        outline: the corners of the part that is alike, in the photo.
        size: the photo's width and height, in those pixels.
    """

    warp: Float[np.ndarray, "3 3"]
    inliers: int
    spread: float
    pixels: Likeness
    outline: Float[np.ndarray, "4 2"]
    size: tuple[int, int]


def verify(
    stage: Verification, query: Keypoints, mirrored: Keypoints, photo: Keypoints
) -> Evidence | None:
    """None unless the pictures share a part."""
    found = by_keypoints(query, mirrored, photo)
    if not (found and accepts(stage, found)) and len(query.places) < _FEW_KEYPOINTS:
        found = by_template(query, photo)
    return found if found and accepts(stage, found) else None


def accepts(stage: Verification, found: Evidence) -> bool:
    pixels = found.pixels
    if pixels.plain:
        needed = max(stage.correlation, 1 - _PLAIN_SLACK - _PLAIN_NOISE * (1 - pixels.closeness))
        return pixels.agreement >= _PLAIN_AGREEMENT and pixels.correlation >= needed
    # A small overlap, and a template that was tried everywhere, correlate more by chance.
    needed = stage.correlation * max(1, (_AMPLE_CELLS / max(pixels.cells, 1)) ** 0.5)
    if pixels.correlation >= needed * (1 if found.inliers else _TEMPLATE_CAUTION):
        return True
    spread_out = found.spread >= _MIN_SPREAD and pixels.agreement >= _MIN_AGREEMENT
    return spread_out and found.inliers >= stage.inliers


def by_keypoints(query: Keypoints, mirrored: Keypoints, photo: Keypoints) -> Evidence | None:
    if min(len(query.places), len(photo.places)) < _MIN_SUPPORT:
        return None
    sides = [(side, *_matches(side, photo)) for side in (query, mirrored)]
    supported = [
        (_support(side, photo, own, other), side, own, other) for side, own, other in sides
    ]
    support, side, own, other = max(supported, key=lambda one: one[0].sum())
    if support.sum() < _MIN_SUPPORT:
        return None
    start, end = (_as_points(places) for places in (side.places[own], photo.places[other]))
    if (warp := _fit(start[support], end[support])) is None:
        return None
    fits = np.linalg.norm(mapped(warp, start) - end, axis=1) < _INLIER_PIXELS
    if side is mirrored:
        warp = warp @ np.array([[-1, 0, query.size[0] - 1], [0, 1, 0], [0, 0, 1]])
    return _weigh(query, photo, warp, end[fits])


def by_template(query: Keypoints, photo: Keypoints) -> Evidence | None:
    """For an upright crop with too little texture for keypoints: slide it over the photo."""
    reduction = 112 / max(photo.size)
    scene = band_passed(scaled(photo.grey, reduction))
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
    return _weigh(query, photo, best[1], np.zeros((0, 2))) if best[0] else None


def _matches(query: Keypoints, photo: Keypoints) -> tuple[np.ndarray, np.ndarray]:
    """Mutual nearest neighbours that pass Lowe's ratio test, which a repeated letter fails."""
    # NumPy's threads would go on spinning, and slow the backbone's next pass by half.
    products = cv2.gemm(query.descriptors, photo.descriptors, 1, None, 0, flags=cv2.GEMM_2_T)
    rows, nearest, best_of_column = (
        np.arange(len(products)),
        products.argmax(axis=1),
        products.max(axis=0),
    )
    first = products[rows, nearest]
    products[rows, nearest] = 0
    ratios = (1 - first).clip(0) / (1 - products.max(axis=1)).clip(1e-6)
    own = np.flatnonzero((ratios < _RATIO**2) & (first >= best_of_column[nearest]))
    own = own[np.argsort(ratios[own], kind="stable")]
    # SIFT gives one place several directions, and it should count once.
    own = own[np.sort(np.unique(query.places[own].round(), return_index=True)[1])][:_MAX_MATCHES]
    return own, nearest[own]


def _support(query: Keypoints, photo: Keypoints, own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Each match implies a turn, a scale and a shift. These are the most that agree with one."""
    if not len(own):
        return np.zeros(0, bool)
    changes, start, end = (
        photo.frames[other] / query.frames[own],
        query.places[own],
        photo.places[other],
    )
    logs, seeds = np.log(changes), slice(48)
    angles = np.abs((logs.imag - logs.imag[seeds, None] + np.pi) % (2 * np.pi) - np.pi)
    alike = (np.abs(logs.real - logs.real[seeds, None]) < _SCALE_SLACK) & (angles < _ANGLE_SLACK)
    expected = changes[seeds, None] * (start - start[seeds, None])
    errors = np.abs(end - end[seeds, None] - expected)
    agree = alike & (errors < _PLACE_SLACK * np.abs(expected) + _INLIER_PIXELS)
    return agree[agree.sum(axis=1).argmax()]


def _fit(start: np.ndarray, end: np.ndarray) -> np.ndarray | None:
    if len(start) >= _HOMOGRAPHY_SUPPORT:
        warp, fits = cv2.findHomography(start, end, cv2.USAC_MAGSAC, _INLIER_PIXELS, maxIters=500)
        similar, near = cv2.estimateAffinePartial2D(
            start, end, ransacReprojThreshold=_INLIER_PIXELS
        )
        # Where a turn and a scale explain as much, they reach more safely beyond the keypoints.
        if warp is not None and fits.sum() >= _HOMOGRAPHY_SUPPORT and fits.sum() > 1.1 * near.sum():
            return np.asarray(warp * np.sign(warp[2] @ (*start.mean(axis=0), 1)))
    else:
        similar, _ = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=_INLIER_PIXELS)
    return None if similar is None else np.vstack([similar, (0, 0, 1)])


def _weigh(
    query: Keypoints, photo: Keypoints, warp: np.ndarray, inliers: np.ndarray
) -> Evidence | None:
    if (overlap := _overlap(query, photo, warp)) is None:
        return None
    found = compare_pixels(query, photo, warp, overlap)
    # Keypoints give a rough warp, which the pixels themselves can mend.
    better = (
        refined_warp(query, photo, warp, overlap) if _HOPEFUL < found.correlation < _EXACT else None
    )
    part = None if better is None else _overlap(query, photo, better)
    if better is not None and part is not None:
        again = compare_pixels(query, photo, better, part)
        if again.correlation > found.correlation:
            warp, overlap, found = better, part, again
    spread = 0.0
    if len(inliers) > 2:
        narrow = np.linalg.eigvalsh(np.cov(inliers.T))[0].clip(0) ** 0.5
        spread = float(narrow * 12**0.5 / cv2.contourArea(overlap) ** 0.5)
    outline = _four_corners(overlap, found.bounds, mapped(warp, _corners(query.size)))
    return Evidence(warp, len(inliers), spread, found, outline, photo.size)


def _overlap(query: Keypoints, photo: Keypoints, warp: np.ndarray) -> np.ndarray | None:
    """The query's outline within the photo; None if the warp folds, crushes or misses it."""
    if not np.isfinite(warp).all() or abs(np.linalg.det(warp)) < 1e-9:
        return None
    polygon, back = _corners(photo.size), np.linalg.inv(warp)
    # Cutting by each of the query's edges in turn also copes with a horizon inside the query.
    for edge in (
        (1, 0, 0.5),
        (0, 1, 0.5),
        (-1, 0, query.size[0] - 0.5),
        (0, -1, query.size[1] - 0.5),
    ):
        polygon = _cut(polygon, np.array(edge) @ back)
    if len(polygon) < 3:
        return None
    polygon = polygon.astype(np.float32)
    own, centre = mapped(back, polygon).astype(np.float32), polygon.mean(axis=0)
    steps = mapped(back, centre + np.array([(0, 0), (1, 0), (0, 1)]))
    longer, shorter = np.linalg.svd(steps[1:] - steps[0], compute_uv=False)
    narrowest = min(*cv2.minAreaRect(polygon)[1], *cv2.minAreaRect(own)[1])
    return polygon if narrowest >= _MIN_SIDE and longer < _MAX_STRETCH * shorter else None


def _cut(polygon: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The part of a convex polygon on the positive side of a line."""
    sides, kept = polygon @ line[:2] + line[2], []
    for this in range(len(polygon)):
        if sides[this - 1] * sides[this] < 0:
            share = sides[this - 1] / (sides[this - 1] - sides[this])
            kept.append(polygon[this - 1] + share * (polygon[this] - polygon[this - 1]))
        if sides[this] >= 0:
            kept.append(polygon[this])
    return np.reshape(kept, (-1, 2))


def _four_corners(overlap: np.ndarray, bounds: np.ndarray, query_corners: np.ndarray) -> np.ndarray:
    """The query's corners or those of the bounds, whichever is nearer to the overlap's shape."""
    for axis, line in np.ndindex(2, 2):
        sign = 1 - 2 * line
        overlap = _cut(overlap, sign * np.r_[np.eye(2)[axis], -bounds[line, axis]])
    if len(overlap) < 3:
        overlap = bounds
    near, far = overlap.min(axis=0), overlap.max(axis=0)
    choices = near + (_corners((1, 1)) + 0.5) * (far - near), query_corners.clip(near, far)
    area = cv2.contourArea(overlap.astype("f4"))
    fitting = [c for c in choices if np.allclose(np.ptp(c, axis=0), far - near)]
    return min(fitting, key=lambda corners: abs(cv2.contourArea(corners.astype("f4")) - area))


def _corners(size: tuple[int, int]) -> np.ndarray:
    return np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * np.array(size) - 0.5


def _as_points(places: np.ndarray) -> np.ndarray:
    return np.column_stack([places.real, places.imag]).astype(np.float32)
