"""Tells an edit of a picture from another picture, when only the first one's sketch is left.

An edit is the picture turned, straightened, cut and toned. Laid back in place, it gives the cells
of the sketch again almost exactly. Another shot of the scene gives them only roughly.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from one_jax.pixels.borders import inside_border
from one_jax.pixels.sketches import SKETCH_SIDE

# How many pixels wide a cell of the sketch is while a place is guessed, and while it is fitted.
_COARSE, _FINE = 3, 8
SIDE = SKETCH_SIDE * _FINE
_MARGIN = 2 * _COARSE
# The share of a picture's width or height that an edit may keep.
_SCALES = np.geomspace(1, 0.45, 11)
_FITTED_GUESSES, _ITERATIONS, _MIN_CELLS = 3, 6, 30
# In grey levels: steps between cells that are much smaller than this are noise.
_NOISE = 1.0
# A caption or a sticker may spoil this share of the cells.
_SPOILT = 0.3
# The error of a fitted warp, and how much an agreement counts under a warp that no editor makes.
_SLACK, _OTHER_VIEW = 0.02, 0.45
_CRITERIA = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4

Cells = Float[np.ndarray, "16 16"]


class _Guess(NamedTuple):
    """`warp` leads from fractions of the turned picture to fractions of the sketch.

    `shape` is that picture's width and height, each as a multiple of the sketched picture's.
    """

    score: float
    turned: Float[np.ndarray, "side side"]
    shape: Float[np.ndarray, " 2"]
    warp: Float[np.ndarray, "2 3"]


def kinship(
    sketch: UInt8[np.ndarray, "16 16"], size: tuple[int, int], picture: Image.Image
) -> float:
    """How far beyond chance a picture agrees with the sketch of one of that size.

    Unrelated photos stay under 20, and an edit is usually above 30.
    """
    cells, inner = sketch.astype(np.float32), inside_border(np.asarray(picture))
    views = [picture] + [picture.crop(inner)] * (inner != (0, 0, *picture.size))
    greys = [
        np.asarray(own.convert("L").resize((SIDE, SIDE), Image.Resampling.BOX), np.float32)
        for own in views
    ]
    shapes = [np.array(own.size, float) for own in views]
    guesses = [g for view in zip(greys, shapes, strict=True) for g in _guesses(cells, size, *view)]
    guesses.sort(key=lambda guess: -guess.score)
    best = _agreement(cells, _resized(greys[0], SKETCH_SIDE))  # Most edits move nothing.
    for guess in guesses[:_FITTED_GUESSES]:
        seen, warp = _fitted(cells, guess.turned, _rough(cells, guess))
        is_cut = _is_a_cut(warp, size, guess.shape)
        best = max(best, _agreement(cells, seen) * (1 if is_cut else _OTHER_VIEW))
    return best


def _is_a_cut(warp: np.ndarray, size: tuple[int, int], shape: np.ndarray) -> bool:
    """Whether it stays within the frame and keeps shapes, as a camera that has moved does not."""
    if np.abs(np.abs(warp) - np.eye(2, 3)).max() < _SLACK / 2:  # It was only stretched.
        return True
    middles = np.array([(0.5, 0, 1), (0, 0.5, 1), (1, 0.5, 1), (0.5, 1, 1)]) @ warp.T
    longer, shorter = np.linalg.svd(warp[:, :2] * np.outer(size, 1 / (shape * size)))[1]
    slack = _SLACK / np.clip(abs(np.linalg.det(warp[:, :2])), 0.2, 1)  # A small part fits loosely.
    return bool(np.abs(middles - 0.5).max() < 0.5 + _SLACK and shorter > (1 - slack) * longer)


def _guesses(
    cells: Cells, size: tuple[int, int], grey: np.ndarray, shape: np.ndarray
) -> Iterator[_Guess]:
    """For each turn of the picture, its best place along the axes."""
    scene = cv2.copyMakeBorder(_details(cells), *[_MARGIN] * 4, cv2.BORDER_CONSTANT)
    side = SKETCH_SIDE * _COARSE
    for mirrored, quarters in itertools.product((grey, grey[:, ::-1]), range(4)):
        turned, found = np.ascontiguousarray(np.rot90(mirrored, quarters)), []
        largest = shape[:: -1 if quarters % 2 else 1] / size
        coarse = _resized(turned, 2 * SKETCH_SIDE)
        # The last is for a picture that was stretched.
        for scales in *np.outer(_SCALES, largest / largest.max()), np.ones(2):
            if (pixels := np.rint(scales * side).astype(int)).prod() >= _MIN_CELLS * _COARSE**2:
                small = _band_passed(cv2.resize(coarse, pixels.tolist()), blur=0.4)
                matched = cv2.matchTemplate(scene, small, cv2.TM_CCOEFF_NORMED)
                _, score, _, place = cv2.minMaxLoc(matched)
                warp = np.c_[np.diag(pixels), np.subtract(place, _MARGIN)] / side
                # A small part fits somewhere by chance more easily.
                found.append(_Guess(score * scales.prod() ** 0.15, turned, largest, warp))
        yield max(found, key=lambda guess: guess.score)


def _rough(cells: Cells, guess: _Guess) -> np.ndarray:
    """The warp with any rotation, which `_fitted` could not find from so far away."""
    side = SKETCH_SIDE * _COARSE
    zoom = float(guess.warp.diagonal().mean())
    small = _band_passed(_resized(guess.turned, own := round(side * zoom)), blur=0.4)
    warp = _in_pixels(guess.warp, own, side)
    with suppress(cv2.error):  # It did not converge.
        found = cv2.findTransformECC(small, _details(cells), warp, cv2.MOTION_AFFINE, _CRITERIA)[1]
        return np.c_[found[:, :2] * own, found[:, 2] + 0.5 - found[:, :2].sum(axis=1) / 2] / side
    return guess.warp


def _fitted(cells: Cells, grey: np.ndarray, warp: np.ndarray) -> tuple[Cells, np.ndarray]:
    """The sketch that the picture gives, with NaN where it does not reach, and its best warp."""

    def sketched(picture: np.ndarray, warp: np.ndarray, border: int) -> Cells:
        laid = cv2.warpAffine(
            picture, _in_pixels(warp, SIDE, SIDE), (SIDE, SIDE), borderMode=border
        )
        return _resized(laid, SKETCH_SIDE)

    nudges, whole = np.eye(6).reshape(6, 2, 3) / SIDE, np.ones_like(grey)
    for iteration in range(_ITERATIONS + 1):
        covered = sketched(whole, warp, cv2.BORDER_CONSTANT) > 0.9
        seen = np.where(covered, sketched(grey, warp, cv2.BORDER_REPLICATE), np.nan)
        if iteration == _ITERATIONS or covered.sum() < _MIN_CELLS:
            break
        moved = [sketched(grey, warp + nudge, cv2.BORDER_REPLICATE) - seen for nudge in nudges]
        # The last two causes are a change of tones.
        steps = np.array([np.hstack(_steps(own)) for own in (*moved, seen, seen**2 / 255, cells)])
        causes, wanted = np.split(steps[:, np.isfinite(steps[0])], [-1])
        weights = np.ones(causes.shape[1])
        for _ in range(2):
            normal = (causes * weights) @ causes.T + 1e-3 * np.eye(len(causes))
            shares = np.linalg.solve(normal, (causes * weights) @ wanted[0])
            misses = np.abs(shares @ causes - wanted[0])
            weights = 1 / (1 + (misses / (2 * np.median(misses) + 0.1)) ** 2)
        gain = max(shares[6] + 2 * shares[7] * np.nanmean(seen) / 255, 0.2)
        warp = warp + np.tensordot((shares[:6] / gain).clip(-3, 3), nudges, 1)
    return seen, warp


def _agreement(cells: Cells, seen: Cells) -> float:
    """The correlation of the steps between cells, in standard deviations of what chance gives."""
    if np.isfinite(seen).sum() < _MIN_CELLS:
        return 0
    agreements = []
    # Any two horizons agree across their line, and not along it.
    for pair in zip(_steps(cells), _steps(seen), strict=True):
        if (steps := np.array(pair)[:, np.isfinite(pair[1])]).shape[1] < _MIN_CELLS / 2:
            return 0
        # Every step counts about alike, so that no one outline decides.
        steps -= np.median(steps, axis=1, keepdims=True)
        steps = np.tanh(steps / (np.abs(steps).mean(axis=1, keepdims=True) + _NOISE))
        misses = np.abs(steps[0] - steps[1])
        steps = steps[:, misses <= np.quantile(misses, 1 - _SPOILT)]
        scale = np.sqrt(np.square(steps).sum(axis=1).prod()) + 1e-3
        correlation, counted = steps[0] @ steps[1] / scale, np.abs(steps).sum(axis=1).prod() / scale
        agreements.append(np.arctanh(correlation.clip(0, 0.9999)) * np.sqrt(2 * counted))
    return float(min(agreements))


def _steps(cells: Cells) -> list[np.ndarray]:
    return [np.diff(cells, axis=axis).ravel() for axis in (0, 1)]


def _in_pixels(warp: np.ndarray, source_side: int, target_side: int) -> np.ndarray:
    linear = warp[:, :2] * target_side / source_side
    return np.c_[linear, warp[:, 2] * target_side - 0.5 + linear.sum(axis=1) / 2].astype(np.float32)


def _details(cells: Cells) -> np.ndarray:
    return _band_passed(cv2.resize(cells, None, None, _COARSE, _COARSE, cv2.INTER_CUBIC), blur=0.1)


def _band_passed(canvas: np.ndarray, blur: float) -> np.ndarray:
    """`blur` is in cells."""
    fine, broad = (cv2.GaussianBlur(canvas, (0, 0), own * _COARSE) for own in (blur, 1.5))
    return fine - broad


def _resized(picture: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
