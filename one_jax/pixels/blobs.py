"""A quick SIFT: differences of Gaussians in the picture as it is, and RootSIFT of the chosen few.

OpenCV's doubles the picture first, and describes every blob before any can be chosen.
"""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Complex, Float, Int, UInt8

from one_jax.engine.native import blobs as native

_LEVELS_AN_OCTAVE, _LEAST_SIDE, _MARGIN = 2, 16, 3
_DIRECTION_BINS, _DIRECTION_SAMPLES, _SAMPLES, _CELLS = 36, 12, 16, 4
_UNTHREADED = 2**18
# OpenCV samples no longer picture.
_LONGEST_SIDE = 2**15 - 2
# Where each of SIFT's 4 x 4 cells and 8 directions goes in a mirror image.
MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


class Blobs(NamedTuple):
    """Places are x + iy in pixels. `levels` say which picture of the pyramid each was found in."""

    places: Complex[np.ndarray, " blobs"]
    scales: Float[np.ndarray, " blobs"]
    strengths: Float[np.ndarray, " blobs"]
    levels: Int[np.ndarray, " blobs"]

    def take(self, chosen: np.ndarray) -> "Blobs":
        return Blobs(*(part[chosen] for part in self))


@dataclass(frozen=True)
class ScaleSpace:
    """Finds blobs, and describes them.

    Attributes:
        blur: of each octave's first picture, in its pixels.
        min_contrast: of a blob, in grey levels.
        max_elongation: the ratio of its curvatures, above which it is an edge.
        window: the width of what is described, in the blob's scales.
    """

    blur: float = 1.0
    min_contrast: float = 0.2
    max_elongation: float = 10
    window: float = 12

    def detect(self, grey: UInt8[np.ndarray, "height width"]) -> tuple[Blobs, list[np.ndarray]]:
        """And the blurred picture of each level."""
        step, pyramid = 2 ** (1 / _LEVELS_AN_OCTAVE), list[np.ndarray]()
        found = [Blobs(np.zeros(0, complex), np.zeros(0), np.zeros(0), np.zeros(0, int))]
        picture: np.ndarray = grey
        while min(picture.shape) >= _LEAST_SIDE:
            # In one block, which the allocator keeps. Fresh pages would cost more than the sums.
            octave = np.empty((_LEVELS_AN_OCTAVE + 3, *picture.shape), np.float32)
            octave[0 if pyramid else 1] = picture
            if not pyramid:
                _blur(octave[1], (self.blur**2 - 0.25) ** 0.5, octave[0])
            for level, (sharper, into) in enumerate(itertools.pairwise(octave)):
                _blur(sharper, self.blur * step**level * (step**2 - 1) ** 0.5, into)
            for level in range(_LEVELS_AN_OCTAVE):
                places, shifts, strengths = self._extrema(octave[level : level + 4])
                scales = self.blur * step ** (len(pyramid) + 1 + shifts)
                levels = np.full(len(places), len(pyramid))
                found.append(Blobs(places * _spacing(len(pyramid)), scales, strengths, levels))
                pyramid.append(octave[level + 1])
            picture = octave[_LEVELS_AN_OCTAVE, ::2, ::2]
        return Blobs(*map(np.concatenate, zip(*found, strict=True))), pyramid

    def orient(
        self, blobs: Blobs, pyramid: list[np.ndarray], runner_up: float
    ) -> tuple[Blobs, Complex[np.ndarray, " blobs"]]:
        """Each one's scale times e^(i angle). It comes twice if its `runner_up` is that strong."""
        votes = _direction_votes(blobs, blobs.scales * 9 + 0j, pyramid)
        for _ in range(3):
            votes = votes + np.roll(votes, 1, 1) + np.roll(votes, -1, 1)
        before, after, best = (
            np.roll(votes, 1, 1),
            np.roll(votes, -1, 1),
            votes.max(1, keepdims=True),
        )
        own = np.nonzero((votes > before) & (votes >= after) & (votes >= runner_up * best))
        shifts = (before - after)[own] / (2 * (before + after - 2 * votes)[own])
        turns = np.exp(2j * np.pi * (own[1] + 0.5 + shifts) / _DIRECTION_BINS)
        return blobs.take(own[0]), blobs.scales[own[0]] * turns

    def describe(
        self, blobs: Blobs, frames: Complex[np.ndarray, " blobs"], pyramid: list[np.ndarray]
    ) -> Float[np.ndarray, "blobs 128"]:
        """By row, column and direction."""
        flat = _histograms(blobs, frames * self.window, pyramid)
        flat = np.minimum(flat, 0.2 * np.linalg.norm(flat, axis=1, keepdims=True))
        return np.sqrt(flat / flat.sum(axis=1, keepdims=True).clip(1e-9))

    def _extrema(self, blurs: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of the middle two's difference: their places, shifts in level, and strengths."""
        width, at = blurs[0].shape[1], _peaks(blurs, self.min_contrast)
        below, middle, above = -np.diff([blur.ravel()[at] for blur in blurs], axis=0)
        around = at + (np.arange(-1, 2)[:, None] * width + np.arange(-1, 2)).reshape(9, 1)
        near = blurs[1].ravel()[around] - blurs[2].ravel()[around]
        dx, dy = (near[5] - near[3]) / 2, (near[7] - near[1]) / 2
        xx, yy = near[5] + near[3] - 2 * middle, near[7] + near[1] - 2 * middle
        xy = (near[8] + near[0] - near[2] - near[6]) / 4
        determinant, most = xx * yy - xy**2, self.max_elongation
        compact = most * (xx + yy) ** 2 < (most + 1) ** 2 * determinant
        offsets = ((xy * dy - yy * dx) + 1j * (xy * dx - xx * dy))[compact] / determinant[compact]
        y, x = np.divmod(at[compact], width)
        shifts = (below - above) / (2 * (below + above - 2 * middle))
        places = x + 1j * y + offsets / np.abs(offsets).clip(1)
        return places, shifts[compact], np.abs(middle[compact])


def product(left: Float[np.ndarray, "m k"], right: Float[np.ndarray, "k n"]) -> np.ndarray:
    """In tiles too small for BLAS to wake its threads, which would spin and slow the backbone."""
    (rows, inner), columns = left.shape, right.shape[1]
    width = min(max(columns, 1), 64)
    height = max(1, _UNTHREADED // (inner * width))
    tall = np.pad(left, ((0, -rows % height), (0, 0))).reshape(-1, 1, height, inner)
    wide = np.pad(right, ((0, 0), (0, -columns % width))).reshape(inner, -1, width).swapaxes(0, 1)
    tiles = (tall @ wide).swapaxes(1, 2)
    return tiles.reshape(len(tall) * height, len(wide) * width)[:rows, :columns]


def _peaks(blurs: np.ndarray, min_contrast: float) -> Int[np.ndarray, " peaks"]:
    """Where the middle difference is the largest among its neighbours in place and in level."""
    if max(blurs[0].shape) > _LONGEST_SIDE:
        return np.zeros(0, int)
    if native.takes(blurs[0]):
        return native.peaks(blurs, min_contrast)
    bounds = cv2.dilate(sizes := cv2.absdiff(*blurs[1:3]), None)
    peaks = sizes >= np.maximum(bounds, min_contrast, out=bounds)
    peaks[:_MARGIN] = peaks[-_MARGIN:] = peaks[:, :_MARGIN] = peaks[:, -_MARGIN:] = False
    at = np.flatnonzero(peaks)
    below, middle, above = -np.diff([blur.ravel()[at] for blur in blurs], axis=0)
    return at[((middle - below) * middle > 0) & ((middle - above) * middle > 0)]


def _direction_votes(
    blobs: Blobs, sides: np.ndarray, pyramid: list[np.ndarray]
) -> Float[np.ndarray, "blobs bins"]:
    grids, bell = (pyramid, blobs.levels, _squares(blobs, sides)), _bell(_DIRECTION_SAMPLES, 0.2)
    if pyramid and native.takes(pyramid[0]):
        return native.pooled_gradients("direction_votes", *grids, bell, _DIRECTION_BINS)
    strengths, angles = _gradients(*grids, _DIRECTION_SAMPLES)
    bins = (angles * (_DIRECTION_BINS / (2 * np.pi))).astype(np.int32) % _DIRECTION_BINS
    bins += np.arange(len(bins), dtype=np.int32)[:, None] * _DIRECTION_BINS
    votes = np.bincount(bins.ravel(), (strengths * bell).ravel(), len(bins) * _DIRECTION_BINS)
    return votes.reshape(-1, _DIRECTION_BINS)


def _histograms(
    blobs: Blobs, sides: np.ndarray, pyramid: list[np.ndarray]
) -> Float[np.ndarray, "blobs 128"]:
    grids = pyramid, blobs.levels, _squares(blobs, sides)
    centres = (np.arange(_SAMPLES) + 0.5) * _CELLS / _SAMPLES - 0.5
    shares = (1 - np.abs(centres[:, None] - np.arange(_CELLS))).clip(0)
    pooling = (np.kron(shares, shares) * _bell(_SAMPLES, 0.5)[:, None]).astype(np.float32)
    if pyramid and native.takes(pyramid[0]):
        return native.pooled_gradients("gradient_histograms", *grids, pooling, 128)
    strengths, angles = _gradients(*grids, _SAMPLES)
    turns, histograms = angles * np.float32(4 / np.pi), np.empty((len(sides), 16, 8), "f4")
    for direction in range(8):
        gaps = np.abs(turns - direction) if direction else np.minimum(turns, 8 - turns)
        histograms[..., direction] = product(np.maximum(1 - gaps, 0) * strengths, pooling)
    return histograms.reshape(-1, 128)


def _squares(blobs: Blobs, sides: np.ndarray) -> Complex[np.ndarray, "blobs 2"]:
    """The centre and the side of each, in the pixels of its own level."""
    return (np.column_stack([blobs.places, sides]) / _spacing(blobs.levels)[:, None]).astype("c8")


def _gradients(
    pyramid: list[np.ndarray], levels: np.ndarray, around: np.ndarray, samples: int
) -> tuple[Float[np.ndarray, "blobs samples"], Float[np.ndarray, "blobs samples"]]:
    """Strengths and angles on a grid over each of the squares."""
    steps = (np.arange(samples + 1) / samples - 0.5).astype(np.float32)
    grid = (steps + 1j * steps[:, None]).ravel()
    patches = np.empty((len(levels), len(grid)), np.float32)
    for level in np.unique(levels):
        places, sides = around[own := levels == level].T[..., None]
        where = (places + sides * grid).view(np.float32).reshape(len(places), -1, 2)
        patches[own] = cv2.remap(
            pyramid[level], where, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
    squares = patches.reshape(-1, len(steps), len(steps))
    falling, rising = (
        squares[:, 1:, 1:] - squares[:, :-1, :-1],
        squares[:, :-1, 1:] - squares[:, 1:, :-1],
    )
    across, down = (part.reshape(-1, samples**2) for part in (falling + rising, falling - rising))
    return cv2.cartToPolar(across, down) if len(levels) else (across, down)


def _bell(samples: int, deviation: float) -> Float[np.ndarray, " samples"]:
    steps = np.square((np.arange(samples) + 0.5) / samples - 0.5)
    return np.exp(-(steps + steps[:, None]) / (2 * deviation**2)).ravel().astype(np.float32)


def _blur(picture: np.ndarray, deviation: float, into: np.ndarray) -> None:
    width = 2 * int(np.ceil(3 * deviation)) + 1
    if native.takes(picture):
        native.blur(picture, cv2.getGaussianKernel(width, deviation), into)
    else:
        cv2.GaussianBlur(picture, (width, width), deviation, into, borderType=cv2.BORDER_REPLICATE)


def _spacing(level: Any) -> Any:
    return 1 << level // _LEVELS_AN_OCTAVE
