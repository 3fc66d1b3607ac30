"""Confirms a copy on its pixels, where even one changed digit of a bill must show."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from one_jax.pixels.borders import is_border
from one_jax.pixels.close_up import (
    COLOUR_SIDE,
    PATCH_SIDE,
    RIM,
    CloseUp,
    patches,
    spread_corners,
    without_rims,
)
from one_jax.pixels.overlay import interpolated, laid
from one_jax.pixels.placing import Laid, aligned, guesses, shared_corners, zoom
from one_jax.pixels.tones import Colours, Tones, as_colours, compare_tones, toned_alike
from one_jax.pixels.warps import Warp

_DISTANCE_SIDE, _TINT_SIDE = 64, 200
_HOPELESS = 0.3
# A spot must stand out by this many levels, plus this many times the noise along edges.
_SPOT_LEVELS, _SPOT_NOISE, _MOST_NOISE = 11.0, 5.0, 5.0
_COLOUR_SHARE, _COLOUR_WEIGHT = 0.4, 10
_SPECK_RATIO = 8
_WORST_PATCHES = 16
# Tones that differ by this many levels are evened out before a spot is looked for.
_EDITED = 3
# A strip that is narrower than this many pixels is an error of alignment.
_SLIVER = 1.5


class Comparison(NamedTuple):
    """Two pictures, laid over each other. `shared` and `padded` have a value for each.

    Attributes:
        distance: 0 for equal pictures, and about 1 where their edges have nothing in common.
        spot: the largest local difference, as a multiple of what compression would explain.
        warp: from fractions of the first picture to fractions of the second.
        shared: the share of each picture's area that the other shows too; exactly 1 for all.
        padded: whether all the rest of each is a plain border.
        tones: how their colours differ.
        gap: the most levels between two pixels, if each lies on one of the other; else infinity.
    """

    distance: float
    spot: float
    warp: Warp
    shared: tuple[float, ...]
    padded: tuple[bool, ...]
    tones: Tones
    gap: float

    def reversed(self) -> "Comparison":
        warp = np.linalg.inv(self.warp)
        return self._replace(warp=warp, shared=self.shared[::-1], padded=self.padded[::-1])

    def shows_all_of(self, side: int) -> bool:
        """Whether the other shows all that this one does."""
        return self.shared[side] == 1 or self.padded[side]


def compare(first: CloseUp, second: CloseUp, limit: float = 0) -> Comparison | None:
    """None if no turn and cut brings them near each other, or within the distance `limit`."""
    found = []
    for warp in guesses(first, second):
        if one := compare_at(first, second, warp, limit):
            found.append(one)
            if one.spot < 1 and one.distance < 0.02:
                break
    return min(found, key=lambda one: (one.spot > 1, one.distance), default=None)


def compare_at(first: CloseUp, second: CloseUp, warp: Warp, limit: float = 0) -> Comparison | None:
    """On the pixels of the coarser one, starting from that warp."""
    if zoom(first, second, warp).prod() < 0.98:
        found = compare_at(second, first, np.linalg.inv(warp), limit)
        return found and found.reversed()
    placed = aligned(first, second, warp, _DISTANCE_SIDE)
    if placed is None or 1 - _edge_correlation(*placed.greys) > max(_HOPELESS, 2 * limit):
        return None
    uncut = np.array_equal(placed.warp, np.rint(placed.warp))
    sides = [COLOUR_SIDE] * (max(first.size) > 2 * COLOUR_SIDE) + [math.inf]
    for longest in sides if uncut else [3 * _DISTANCE_SIDE, *sides]:
        if (placed := aligned(first, second, placed.warp, longest)) is None:
            return None
    return _measured(first, second, placed)


def _measured(first: CloseUp, second: CloseUp, placed: Laid) -> Comparison:
    warp, window, greys = placed
    scale = min(0.5, _TINT_SIDE / max(greys[0].shape))
    size = np.rint(np.multiply(greys[0].shape[::-1], scale)).clip(2 * RIM + 2)
    # The outermost pixels have some of a border's colour.
    a, b = (
        as_colours(laid(side.colour, own, size, Image.Resampling.BILINEAR)[2:-2, 2:-2])
        for side, own in ((first, window), (second, warp @ window))
    )
    tones, spot, distance = compare_tones(a, b, 16 * scale), _spot(*greys, a, b), _distance(a, b)
    if spot > 1 and distance < _HOPELESS / 3 and abs(zoom(first, second, warp) - 1).max() > 1e-9:
        # A quick resizer passes over pixels, which makes spots of fine patterns.
        for method in cv2.INTER_LINEAR, cv2.INTER_NEAREST:
            quick = interpolated(second.levels, warp @ window, greys[0].shape[::-1], method)
            spot = min(spot, _spot(greys[0], quick, a, b))
    if max(tones.trend) > _EDITED and (toned := toned_alike(a, b)):
        a, b = toned
        # What is left of a difference in colour is now no work of compression.
        spot = min(spot, _spot(a[..., 0], b[..., 0], a / _COLOUR_SHARE, b / _COLOUR_SHARE))
        # Two shots in different light come nearer too, and so must come much nearer.
        distance = min(distance, 2 * _distance(a, b))
    shared, padded, zooms = [], [], zoom(first, second, warp)
    for side, corners, pixel in zip(
        (first, second), shared_corners(warp), (1, zooms.max()), strict=True
    ):
        whole = (np.array([corners[0], 1 - corners[1]]) * side.size).max() < _SLIVER * pixel
        shared.append(1.0 if whole else float(np.prod(corners[1] - corners[0])))
        padded.append(not whole and is_border(side.levels, corners))
    gap = float(cv2.norm(*greys, cv2.NORM_INF)) if abs(zooms - 1).max() < 1e-9 else math.inf
    return Comparison(distance, spot, warp, tuple(shared), tuple(padded), tones, gap)


def _edge_correlation(first: np.ndarray, second: np.ndarray) -> float:
    a, b = (cv2.Laplacian(cv2.blur(side.astype("f4"), (3, 3)), -1) for side in (first, second))
    floor = a.size / 4
    return float(
        (np.vdot(a, b) + floor) / np.sqrt((np.vdot(a, a) + floor) * (np.vdot(b, b) + floor))
    )


def _distance(first: Colours, second: Colours) -> float:
    def edge_energy(picture: np.ndarray) -> float:
        return sum(float(np.square(np.diff(picture, axis=axis)).mean()) for axis in (0, 1))

    size = [int(np.clip(side / 2, 4, _DISTANCE_SIDE)) for side in first.shape[1::-1]]
    a, b = (cv2.resize(side, size, interpolation=cv2.INTER_AREA) for side in (first, second))
    lumas = a[..., 0], b[..., 0]
    edges = edge_energy(lumas[0] - lumas[1]) / (sum(map(edge_energy, lumas)) + 1)
    return edges + _COLOUR_WEIGHT * float(np.square((a - b) / 255).sum(axis=2).mean())


def _spot(first: np.ndarray, second: np.ndarray, *colours: Colours) -> float:
    """Compression leaves a little noise along every edge. An edit leaves much, in one place."""
    corners, shape = np.zeros((1, 2), int), first.shape
    if min(shape) >= 7 * PATCH_SIDE:
        corners = np.vstack([spread_corners(*shape), _worst_corners(first, second)])
        shape = PATCH_SIDE, PATCH_SIDE
    a, b = (patches(side, corners, shape) for side in (first, second))
    mean = cv2.GaussianBlur((a + b) / 2, (7, 7), 1)
    gap = without_rims(cv2.GaussianBlur(_without_specks(a - b), (7, 7), 1), shape).ravel()
    slopes = [cv2.Sobel(mean, -1, x, y, ksize=1) for x, y in ((1, 0), (0, 1), (2, 0), (0, 2))]
    # A slight shift, and a sharper or softer filter, explain some of the gap.
    causes = np.stack([without_rims(cause, shape) for cause in slopes]).reshape(len(slopes), -1)
    normal = (causes @ causes.T).astype(float) + np.eye(len(causes))
    gap = np.abs(gap - np.linalg.solve(normal, causes @ gap).astype("f4") @ causes)
    some, steepness = gap[::5], np.hypot(*causes[:2, ::5])
    along_edges = some[steepness >= _quantile(steepness, 0.99) / 3]
    noise = max(_quantile(along_edges, 0.5), _quantile(some, 0.5))
    allowed = _SPOT_LEVELS + _SPOT_NOISE * min(noise, _MOST_NOISE)
    tints = cv2.GaussianBlur(colours[0] - colours[1], (7, 7), 1.5)[1:-1, 1:-1, 1:]
    return float(max(gap.max(), _COLOUR_SHARE * np.abs(tints).max()) / allowed)


def _worst_corners(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of patches around the largest gaps. This is the one look at every pixel."""
    gaps = cv2.absdiff(*(cv2.GaussianBlur(side, (5, 5), 1) for side in (first, second)))
    # A patch's middle is half as wide as it is, so the peak of a cell is never on a rim.
    cell = PATCH_SIDE // 2
    peaks = np.array([gaps[top : top + cell].max(axis=0) for top in range(0, len(gaps), cell)])
    peaks = np.maximum.reduceat(peaks, np.arange(0, gaps.shape[1], cell), axis=1)
    worst = np.argpartition(peaks, -_WORST_PATCHES, axis=None)[-_WORST_PATCHES:]
    corners = np.column_stack(np.unravel_index(worst, peaks.shape)) * cell - cell // 2
    return corners.clip(0, np.subtract(gaps.shape, PATCH_SIDE))


def _without_specks(gap: np.ndarray) -> np.ndarray:
    """A lone hot or dead pixel is no edit. Even a full stop has a soft edge."""
    ring, size = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8), np.abs(gap)
    return gap * (size <= _SPECK_RATIO * (1 + cv2.dilate(size, ring)))


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])
