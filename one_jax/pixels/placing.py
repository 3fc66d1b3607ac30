"""Finds where a copy lies on its original, to a fraction of a pixel."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from one_jax.pixels import sketches
from one_jax.pixels.close_up import (
    PATCH_SIDE,
    RIM,
    CloseUp,
    patches,
    spread_corners,
    without_rims,
)
from one_jax.pixels.overlay import laid
from one_jax.pixels.warps import Warp, mapped, onto_box

_TRIED_GUESSES, _HOPELESS = 3, 0.3
# A sketch places an edge to within this share of the picture.
_ROUGH_ERROR = 0.015
# In pixels: a shift that is not worth another step, and one within which edges are taken to meet.
_SETTLED, _SNAP = 0.1, 0.25
_STEPS = 4
_DIAGONAL = np.array([[0.0, 0.0], [1.0, 1.0]])


class Laid(NamedTuple):
    """The part that two pictures share, on the pixels of the first.

    Attributes:
        warp: from fractions of the first to fractions of the second.
        window: from fractions of that part to fractions of the first.
    """

    warp: Warp
    window: Warp
    greys: list[UInt8[np.ndarray, "height width"]]


def guesses(first: CloseUp, second: CloseUp) -> Iterator[Warp]:
    """The likeliest ways to lay a view of one on a view of the other."""
    ways = []
    for outer, inner in (first, second), (second, first):
        turned, glances = inner.turned
        fits = outer.cut_glances @ glances.T
        for view, other in itertools.product(range(len(outer.views)), range(len(inner.views))):
            own = fits[view, :, 8 * other :][:, :8]
            # A page or an emblem may look much the same in a mirror.
            best = own.max(axis=0)
            for turn in np.flatnonzero(best >= best.max() - 0.02):
                start = sketches.CUTS[own[:, turn].argmax()]
                pair = outer.sketches[view], turned[8 * other + turn]
                ways.append((*pair, start, outer, view, inner, other, turn))
    cuts, distances = sketches.fitted(*(np.array([way[n] for way in ways]) for n in range(3)))
    given: list[Warp] = []
    for number in np.argsort(distances.round(3), kind="stable"):
        if distances[number] > min(_HOPELESS, 0.02 + 2 * distances.min()):
            return
        outer, view, inner, other, turn = ways[number][3:]
        uncut = np.abs(cuts[number] - sketches.CUTS[0]).max() < _ROUGH_ERROR
        warp = onto_box(outer.views[view]) @ onto_box(sketches.CUTS[0] if uncut else cuts[number])
        warp = warp @ sketches.turn_warp(turn) @ np.linalg.inv(onto_box(inner.views[other]))
        warp = np.linalg.inv(warp) if outer is first else warp
        warp = np.rint(warp) if np.abs(warp - np.rint(warp)).max() < _ROUGH_ERROR else warp
        if len(given) < _TRIED_GUESSES and all(np.abs(warp - old).max() > 0.05 for old in given):
            given.append(warp)
            yield warp


def shared_corners(warp: Warp) -> list[Float[np.ndarray, "2 2"]]:
    """What both show, as `[[x0, y0], [x1, y1]]` in fractions of each."""
    return [np.sort(mapped(own, _DIAGONAL), 0).clip(0, 1) for own in (np.linalg.inv(warp), warp)]


def zoom(first: CloseUp, second: CloseUp, warp: Warp) -> Float[np.ndarray, "2"]:
    """How many of the second's pixels lie along one of the first's, across and down."""
    return np.abs(warp[:2, :2] * np.array(second.size)[:, None] / first.size).sum(axis=0)


def aligned(first: CloseUp, second: CloseUp, warp: Warp, longest: float) -> Laid | None:
    """On a grid of up to `longest` pixels a side. None if they come to share too little."""
    for step in range(_STEPS):
        if (found := lay(first, second, warp, longest)) is None:
            return None
        size = np.array(found.greys[0].shape[::-1])
        shifts = _shifts(*found.greys)
        if np.abs(shifts).max() < _SETTLED or step == _STEPS - 1:
            break
        moved = found.window @ onto_box(_DIAGONAL.ravel() + shifts / np.tile(size, 2))
        pixel = (np.diag(found.window)[:2] / size).max()
        warp = _snapped(first, second, warp @ moved @ np.linalg.inv(found.window), _SNAP * pixel)
        if np.abs(warp - found.warp).max() < 1e-9:
            break
    return found


def lay(first: CloseUp, second: CloseUp, warp: Warp, longest: float) -> Laid | None:
    near, far = shared_corners(warp)[0] * first.size
    near, far = np.ceil(near - 1e-3), np.floor(far + 1e-3)
    if (far - near).min() <= 2 * RIM + 1:
        return None
    window = onto_box(np.r_[near / first.size, far / first.size])
    size = (
        np.rint((far - near) * min(1, longest / (far - near).max())).clip(2 * RIM + 2).astype(int)
    )
    if longest < math.inf:
        greys = [first.greys.laid(window, size), second.greys.laid(warp @ window, size)]
    else:
        greys = [laid(first.grey, window, size), laid(second.grey, warp @ window, size)]
    return Laid(warp, window, greys)


def _snapped(first: CloseUp, second: CloseUp, warp: Warp, error: float) -> Warp:
    """Most copies are not cut at all, and most that are cut keep their pixels."""
    if np.abs(mapped(warp - np.rint(warp) + np.diag([0, 0, 1]), _DIAGONAL)).max() < error:
        return np.rint(warp)
    own, other = np.diag([*first.size, 1.0]), np.diag([*second.size, 1.0])
    exact = np.linalg.inv(other) @ np.rint(other @ warp @ np.linalg.inv(own)) @ own
    close = np.abs(mapped(exact, _DIAGONAL) - mapped(warp, _DIAGONAL)).max() < error
    return exact if close else warp


def _shifts(first: np.ndarray, second: np.ndarray) -> Float[np.ndarray, "4"]:
    """By how many pixels each edge of the second must move, by a step of Gauss and Newton."""
    corners, shape = np.zeros((1, 2), int), first.shape
    if min(shape) >= 4 * PATCH_SIDE and first.size > 64 * PATCH_SIDE**2:
        corners, shape = spread_corners(*shape), (PATCH_SIDE, PATCH_SIDE)
    a, b = (cv2.GaussianBlur(patches(side, corners, shape), (5, 5), 1) for side in (first, second))
    mean = (a + b) / 2
    slopes = (cv2.Sobel(mean, -1, x, y, ksize=1, scale=0.5) for x, y in ((1, 0), (0, 1)))
    gap, mean, dx, dy = (without_rims(own, shape)[::2, :, ::2] for own in (a - b, mean, *slopes))
    y, x = (
        (corners[:, [n]] + np.arange(RIM, shape[n] - RIM, 2) + 0.5).astype("f4") / first.shape[n]
        for n in (0, 1)
    )
    y = y.T[..., None]
    # The last two causes are changes of contrast and brightness.
    moves = [dx * (1 - x), dy * (1 - y), dx * x, dy * y, mean - mean.mean(), np.ones_like(mean)]
    causes = np.reshape(moves, (len(moves), -1))
    normal = (causes @ causes.T).astype(float) + np.eye(len(moves)) * 0.02 * gap.size
    return np.linalg.solve(normal, causes @ gap.ravel())[:4].clip(-3, 3)
