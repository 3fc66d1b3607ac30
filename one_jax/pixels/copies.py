"""Confirms a copy on its pixels, where even one changed digit of a bill must show."""

import functools
import itertools
from typing import NamedTuple

import cv2
import jax
import numpy as np
from PIL import Image

from one_jax.engine.blocks import pad_rows
from one_jax.pixels import sketches
from one_jax.pixels.overlay import Overlay
from one_jax.pixels.warps import Warp, in_pixels, mapped, onto_box

# Pictures are compared at up to this many pixels along their longer side.
SIDE = 1400
Corners = tuple[int, int, int, int]

# Levels by which a border's pixels may stray, and the share of them that may stray further.
_FLAT, _STRAY = 14, 0.02
_LEAST_CONTENT = 0.1
_TRIED_PLACEMENTS, _ROUGH_LIMIT, _HOPELESS = 2, 0.4, 0.3
_ALIGNED_SIDE = 400
# A spot must stand out by this many levels, plus this many times the noise along edges.
_SPOT_LEVELS, _SPOT_NOISE, _MOST_NOISE = 11.0, 5.0, 5.0
_COLOUR_SHARE = 0.4
_SPECK_RATIO = 8
# Filters spoil this many pixels at each edge. A picture with no more levels within them is blank.
_INNER, _BLANK_LEVELS = (slice(3, -3),) * 2, 2
# Strips narrower than this share of a picture are an error of alignment.
_NARROW = 0.008


class Comparison(NamedTuple):
    """Two pictures, laid over each other. The last three fields have a value for each.

    Attributes:
        distance: 0 for equal pictures, and about 1 where their edges have nothing in common.
        spot: the largest local difference, as a multiple of what compression would explain.
        warp: from fractions of the first picture to fractions of the second.
        shared: the share of each picture's area that the other shows too.
        padded: whether all the rest of each is a plain border.
    """

    distance: float
    spot: float
    warp: Warp
    shared: tuple[float, ...]
    padded: tuple[bool, ...]

    @property
    def nested(self) -> bool:
        """Whether one shows all of the other, so that nothing is lost with that other."""
        return any(self.padded) or max(self.shared) > 1 - 2 * _NARROW


class CloseUp:
    """A picture, and its views: the whole of it and, if it has bars or a border, what is inside."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image.copy()
        self.image.thumbnail((SIDE, SIDE), Image.Resampling.LANCZOS)
        self.pixels = np.asarray(self.image)
        self.views = list(dict.fromkeys([(0, 0, *self.image.size), _inside_border(self.pixels)]))
        self._squares: dict[tuple[int, int], np.ndarray] = {}

    @functools.cached_property
    def is_blank(self) -> bool:
        inner = self.pixels[_INNER]
        return not inner.size or np.ptp(inner, axis=(0, 1)).max() <= _BLANK_LEVELS

    @functools.cached_property
    def sketches(self) -> list[np.ndarray]:
        return [sketches.sketch(self.image.crop(view)) for view in self.views]

    def square(self, view: int, sharpness: int) -> np.ndarray:
        """A view at the size of a close-up, with the detail of that many pixels a side."""
        if (view, sharpness) not in self._squares:
            small = _square(self.image.crop(self.views[view]), sharpness)
            self._squares[view, sharpness] = np.asarray(_square(small, sketches.CLOSE_UP_SIDE))
        return self._squares[view, sharpness]


def compare(first: CloseUp, second: CloseUp) -> Comparison | None:
    """None if no turn and cut brings them near each other."""
    found = []
    for distance, warp in _guesses(first, second):
        if distance < _HOPELESS:
            warp = _aligned(first.pixels, second.pixels, warp)
            (a, b), boxes = (
                _overlay(first.pixels, second.pixels, warp).sampled(),
                _shared_boxes(warp),
            )
            areas = [float(np.prod(box[1] - box[0])) for box in boxes]
            pads = [_is_padded(side, box) for side, box in zip((first, second), boxes, strict=True)]
            # Two shots never have exactly one frame. Where two files do, their finest detail
            # may differ, by the filter or the compression that each went through.
            uncut = all(np.logical_or(pads, np.greater(areas, 1 - 2 * _NARROW)))
            distance = min(distance, _coarse_distance(a, b)) if uncut else distance
            found.append(Comparison(distance, _spot(a, b), warp, tuple(areas), tuple(pads)))
            if found[-1].spot < 1 and distance < 0.02:
                break
    return min(found, key=lambda one: (one.spot > 1, one.distance), default=None)


def spot_between(first: Image.Image, second: Image.Image, warp: Warp) -> float:
    """`Comparison.spot` of two other frames, which lie on each other in the same way."""
    return _spot(*_overlay(CloseUp(first).pixels, CloseUp(second).pixels, warp).sampled())


def _guesses(first: CloseUp, second: CloseUp) -> list[tuple[float, np.ndarray]]:
    """The likeliest ways to lay a view of one on a view of the other, with their distances."""
    ways = [
        (pair, views)
        for pair in ((first, second), (second, first))
        for views in itertools.product(*(range(len(side.views)) for side in pair))
    ]
    small = np.array([[s.sketches[v] for s, v in zip(*way, strict=True)] for way in ways])
    rough = jax.device_get(sketches.rough_placements(*pad_rows(small, 8).swapaxes(0, 1)))
    found: list[tuple[float, np.ndarray]] = []
    for number in np.argsort(rough.distance[: len(ways)], kind="stable")[:_TRIED_PLACEMENTS]:
        if rough.distance[number] > _ROUGH_LIMIT or (found and found[0][0] < 0.02):
            break
        pair, views = ways[number]
        boxes = np.array([side.views[view] for side, view in zip(pair, views, strict=True)])
        # Both are brought down to the smaller one's sharpness.
        side = min(sketches.CLOSE_UP_SIDE, int((boxes[:, 2:] - boxes[:, :2]).min()))
        squares = (s.square(view, side)[None] for s, view in zip(pair, views, strict=True))
        start = sketches.Placement(*(part[[number]] for part in rough))
        refined = sketches.refined_placements(*squares, start, sides=(24, 64))
        symmetry, box, distance = jax.device_get(refined)
        outer, inner = map(onto_box, boxes / [side.image.size * 2 for side in pair])
        copy_to_original = outer @ onto_box(box[0]) @ _turn(int(symmetry[0])) @ np.linalg.inv(inner)
        warp = np.linalg.inv(copy_to_original) if pair[0] is first else copy_to_original
        found.append((float(distance[0]), warp))
    return sorted(found, key=lambda one: one[0])


def _square(picture: Image.Image, side: int) -> Image.Image:
    return picture.resize((side, side), Image.Resampling.BICUBIC)


def _turn(symmetry: int) -> np.ndarray:
    """Where a point goes under a mirror image, if any, and then quarter turns anticlockwise."""
    mirror = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
    quarter = np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]])
    return np.linalg.matrix_power(quarter, symmetry % 4) @ (mirror if symmetry >= 4 else np.eye(3))


def _shared_boxes(warp: Warp) -> list[np.ndarray]:
    """What both show, as `[[x0, y0], [x1, y1]]` in fractions of each."""
    diagonal = np.array([[0, 0], [1, 1]])
    return [np.sort(mapped(own, diagonal), 0).clip(0, 1) for own in (np.linalg.inv(warp), warp)]


def _overlay(first: np.ndarray, second: np.ndarray, warp: Warp, longest: int = SIDE) -> Overlay:
    """The shared part of both, as the first lies, with no more pixels than either has of it."""
    own, other = (in_pixels(side.shape[1::-1]) for side in (first, second))
    shared = onto_box(_shared_boxes(warp)[0].ravel())
    ways = np.array([own @ shared, other @ warp @ shared])
    spans = np.linalg.norm(ways[:, :2, :2], axis=1)
    size = spans.min(axis=0)
    size = np.rint(size * min(1, longest / max(size.max(), 1))).clip(8).astype(int)
    reductions = [1 / excess if excess > 1.1 else 1 for excess in (spans / size).min(axis=1)]
    between, to_second = other @ warp @ np.linalg.inv(own), ways[1] @ np.linalg.inv(in_pixels(size))
    return Overlay((first, second), between, to_second, size.tolist(), reductions, cubic=True)


def _aligned(first: np.ndarray, second: np.ndarray, warp: Warp) -> Warp:
    """To a fraction of a pixel. Most copies are not cut at all, and then exactly."""
    whole = np.rint(warp)
    if np.abs(warp - whole).max() < _NARROW:
        return whole
    for longest in _ALIGNED_SIDE, SIDE:
        overlay = _overlay(first, second, warp, longest)
        greys = [cv2.cvtColor(side, cv2.COLOR_RGB2GRAY) for side in overlay.sampled()]
        if (better := overlay.refined(greys, steps=8, gain=1e-5)) is not None:
            own, other = (in_pixels(side.shape[1::-1]) for side in (first, second))
            warp = np.linalg.inv(other) @ better @ own
        if max(overlay.size) < longest:
            break
    return warp


def _coarse_distance(first: np.ndarray, second: np.ndarray) -> float:
    side = max(4, min(sketches.CLOSE_UP_SIDE, *first.shape[:2]) // 3)
    squares = (
        _square(_square(Image.fromarray(x), side), sketches.CLOSE_UP_SIDE) for x in (first, second)
    )
    whole = sketches.Placement(
        np.zeros(1, np.int32), np.array([[0, 0, 1, 1]], "f4"), np.zeros(1, "f4")
    )
    pair = (np.asarray(square)[None] for square in squares)
    return float(sketches.refined_placements(*pair, whole, sides=(64,), steps=0).distance[0])


def _spot(first: np.ndarray, second: np.ndarray) -> float:
    """Compression leaves a little noise along every edge. An edit leaves much, in one place."""
    a, b = (cv2.cvtColor(side, cv2.COLOR_RGB2YCrCb).astype(np.float32) for side in (first, second))
    mean = cv2.GaussianBlur((a[..., 0] + b[..., 0]) / 2, (0, 0), 1)
    gap = cv2.GaussianBlur(_without_specks(a[..., 0] - b[..., 0]), (0, 0), 1)[_INNER].ravel()
    slopes = [cv2.Sobel(mean, -1, x, y, ksize=1) for x, y in ((1, 0), (0, 1), (2, 0), (0, 2))]
    # A slight shift, and a sharper or softer filter, explain some of the gap.
    causes = np.stack([cause[_INNER].ravel() for cause in slopes])
    normal = (causes @ causes.T).astype(float) + np.eye(len(causes))
    gap = np.abs(gap - np.linalg.solve(normal, causes @ gap).astype("f4") @ causes)
    steepness = np.hypot(*causes[:2])
    along_edges = gap[steepness >= np.percentile(steepness[::7], 99) / 3]
    noise = max(np.median(along_edges), np.median(gap[::7]))
    allowed = _SPOT_LEVELS + _SPOT_NOISE * min(float(noise), _MOST_NOISE)
    tint = np.abs(cv2.GaussianBlur(a[..., 1:] - b[..., 1:], (0, 0), 3))[_INNER].max()
    return float(max(gap.max(), _COLOUR_SHARE * tint) / allowed)


def _without_specks(gap: np.ndarray) -> np.ndarray:
    """A lone hot or dead pixel is no edit. Even a full stop has a soft edge."""
    ring = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)
    return np.where(np.abs(gap) > _SPECK_RATIO * (1 + cv2.dilate(np.abs(gap), ring)), 0, gap)


def _inside_border(pixels: np.ndarray) -> Corners:
    near, far = np.zeros(2, int), np.array(pixels.shape[:2])
    # Twice, for a frame around a mat, or bars around a border.
    for _, axis in itertools.product(range(2), range(2)):
        lines = pixels[near[0] : far[0], near[1] : far[1]].swapaxes(0, axis)
        before, after = _plain_lines(lines), _plain_lines(lines[::-1])
        if len(lines) - before - after >= max(8, _LEAST_CONTENT * pixels.shape[axis]):
            near[axis], far[axis] = near[axis] + before, far[axis] - after
    return (*near[::-1].tolist(), *far[::-1].tolist())


def _plain_lines(lines: np.ndarray) -> int:
    """How many lines from the start have the first one's colour."""
    sample = lines[:, :: max(1, lines.shape[1] // 128)]
    colour, count = np.median(sample[0], axis=0).astype(np.int16), 0
    # Most pictures have no border, which their first few lines show.
    while len(some := sample[count : 4 * count + 4]):
        if (busy := (np.abs(some - colour) > _FLAT).any(axis=2).mean(axis=1) > _STRAY).any():
            return count + int(busy.argmax())
        count += len(some)
    return count


def _is_padded(picture: CloseUp, shared: np.ndarray) -> bool:
    size = np.array(picture.image.size)
    outside, inside = np.r_[shared[0], 1 - shared[1]], np.reshape(picture.views[-1], (2, 2))
    plain = np.r_[inside[0], size - inside[1]] / np.tile(size, 2)
    # Compression smears a few pixels of the picture into its border.
    slack = _NARROW + 6 / np.tile(size, 2)
    wide = outside > _NARROW
    return bool(wide.any() and (plain > 0)[wide].all() and (outside <= plain + slack).all())
