"""Measures how well one picture, resampled and compressed, accounts for another.

A JPEG rounds each frequency of each block to a step. So its source, resampled as it was, differs
from it by up to half a step, and evenly so. A picture that differs by more has lost something.
One that differs by much less repeats its rounding errors, and so was made from it.
"""

import functools
import io
import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from PIL import Image

from one_jax.io.compression import Compression
from one_jax.pixels.close_up import COLOUR_SIDE, CloseUp
from one_jax.pixels.overlay import interpolated, laid
from one_jax.pixels.placing import shared_corners, zoom
from one_jax.pixels.warps import Warp, onto_box

Blocks = Float[np.ndarray, "blocks 64"]

_TILE, _TILES_A_SIDE, _MARGIN = 80, 2, 2
# Pillow's and OpenCV's, which between them come near to any other program's.
_REDUCERS = (Image.Resampling.BILINEAR, Image.Resampling.BOX), cv2.INTER_LINEAR
_ENLARGERS = (Image.Resampling.BILINEAR, Image.Resampling.BICUBIC), cv2.INTER_CUBIC
_ANGLES = np.outer(np.arange(8), np.arange(8) + 0.5) * np.pi / 8
_COSINES = np.cos(_ANGLES) / np.sqrt(np.r_[8, [4] * 7])[:, None]
_DCT = np.kron(_COSINES, _COSINES).T.astype(np.float32)
_FREQUENCY = np.add.outer(np.arange(8), np.arange(8)).ravel()
_MIDDLE = np.flatnonzero((_FREQUENCY >= 3) & (_FREQUENCY <= 6))
# Rounding each colour to a whole level is about as coarse as this step.
_FINEST_STEP = 1.5
# The step of the newer formats, as a multiple of that at which the file's bits would suffice.
_CODEC_STEPS = 5
_RIDGE = 100
# JPEG takes this from every block first.
_MID_GREY = np.float32(8 * 128) * (_FREQUENCY == 0)
_NEARLY_CLIPPED = 4


class Fit(NamedTuple):
    """How a copy differs from what its source gives.

    Attributes:
        rounding: the size of the differences, as a multiple of what rounding would leave.
        strays: the share of the copy's values that are more than half a step off.
        noise: the part of the differences that rounding explains, in levels.
        excess: the rest.
        detail: the size of all but the copy's coarsest shapes, in levels.
        sharpness: by how much the source's finer detail had to be strengthened.
        steps: the copy's, for the mean luma and chroma of a block.
    """

    rounding: float
    strays: float
    noise: float
    excess: float
    detail: float
    sharpness: float
    steps: tuple[float, float]


def fits(source: CloseUp, copy: CloseUp, compression: Compression, warp: Warp) -> Iterator[Fit]:
    """One for each way in which the copy may have been compressed. `warp` leads from the copy."""
    if not (tiles := _tiles(copy, compression.origin, warp)):
        return
    own = _blocks(np.array([copy.levels[y0:y1, x0:x1] for x0, y0, x1, y1 in tiles]))
    steps, chroma_step = np.ones(64, np.float32), compression.chroma_step
    if compression.steps is not None:
        steps *= compression.steps.ravel()
    elif compression.bytes:
        steps *= (chroma_step := _CODEC_STEPS * _step_for(copy, compression.bytes))
    causes = _causes(source, copy, tiles, warp)
    unclipped = own if compression.steps is None else _unclipped(own, causes[0], steps)
    yield _fit(unclipped, causes, steps.clip(_FINEST_STEP), chroma_step)
    if not compression.bytes and (earlier := _earlier_steps(own, steps)) is not None:
        yield _fit(own, causes, earlier, float(earlier[0]))


def _tiles(copy: CloseUp, origin: tuple[int, int], warp: Warp) -> list[tuple[int, int, int, int]]:
    """Whole blocks of the shared part: the busiest tile in each of some areas."""
    near, far = shared_corners(warp)[0] * copy.size
    near = np.ceil((near + _MARGIN - origin) / 8).astype(int) * 8 + origin
    room = ((far - _MARGIN - near) // 8).astype(int) * 8
    if room.min() < 8:
        return []
    size = np.minimum(room, _TILE)
    counts = room // size
    small = copy.greys.within(COLOUR_SIDE)
    box = np.r_[near, near + counts * size] * np.tile(np.divide(small.shape[::-1], copy.size), 2)
    x0, y0, x1, y1 = np.r_[np.floor(box[:2]), np.ceil(box[2:])].astype(int)
    edges = np.abs(cv2.Laplacian(small[y0:y1, x0:x1], cv2.CV_32F))
    busy = cv2.resize(edges, counts.tolist(), interpolation=cv2.INTER_AREA)
    tiles = []
    for rows in np.array_split(np.arange(counts[1]), min(counts[1], _TILES_A_SIDE)):
        for columns in np.array_split(np.arange(counts[0]), min(counts[0], _TILES_A_SIDE)):
            row, column = divmod(busy[np.ix_(rows, columns)].argmax(), len(columns))
            x, y = (near + size * (columns[column], rows[row])).tolist()
            tiles.append((x, y, x + int(size[0]), y + int(size[1])))
    return tiles


def _causes(
    source: CloseUp, copy: CloseUp, tiles: list[tuple[int, int, int, int]], warp: Warp
) -> Float[np.ndarray, "causes blocks 64"]:
    """The source on the copy's tiles, and what another filter or a slight shift would add."""
    boxes = np.add(tiles, np.multiply([-1, -1, 1, 1], _MARGIN))
    size, inner = boxes[0, 2:] - boxes[0, :2], (slice(None), *[slice(_MARGIN, -_MARGIN)] * 2)
    windows = [warp @ onto_box(box) for box in boxes / np.tile(copy.size, 2)]

    def sampled(resample: int) -> np.ndarray:
        return np.array([laid(source.grey, own, size, resample) for own in windows], np.float32)

    plain = sampled(Image.Resampling.LANCZOS)
    flat = plain.reshape(-1, size[0])
    softer = cv2.GaussianBlur(flat, (5, 5), 1.5) - flat
    causes = [flat, np.ones_like(flat), cv2.Laplacian(flat, -1), softer]
    if abs((scales := zoom(copy, source, warp)) - 1).max() > 1e-9:
        wide, quick = _REDUCERS if scales.min() > 1 else _ENLARGERS
        causes += [sampled(resample) - plain for resample in (*wide, Image.Resampling.NEAREST)]
        quickly = [interpolated(source.levels, own, size, quick) for own in windows]
        causes.append(np.array(quickly) - plain)
        for axis, place in enumerate((boxes[:, :2] / copy.size - 0.5).astype("f4").T):
            slope = cv2.Sobel(flat, -1, 1 - axis, axis, ksize=1).reshape(plain.shape)
            causes += [slope, slope * place[:, None, None]]
    stacked = np.concatenate([cause.reshape(plain.shape)[inner] for cause in causes])
    return _blocks(stacked).reshape(len(causes), -1, 64)


def _blocks(tiles: np.ndarray) -> Blocks:
    count, height, width = tiles.shape
    split = tiles.reshape(count, height // 8, 8, width // 8, 8).swapaxes(2, 3)
    return split.reshape(-1, 64).astype(np.float32, copy=False) @ _DCT


def _unclipped(own: Blocks, source: Blocks, steps: np.ndarray) -> Blocks:
    """A decoder cuts off the ripples that pass white, as around text. This restores them."""
    levels = own @ _DCT.T
    if not (clipped := np.abs(levels - 127.5) > 127.5 - _NEARLY_CLIPPED).any():
        return own
    rounded = (np.rint((source - _MID_GREY) / steps) * steps + _MID_GREY) @ _DCT.T
    return own + (clipped * (rounded - rounded.clip(0, 255))) @ _DCT


def _fit(own: Blocks, causes: np.ndarray, steps: np.ndarray, chroma_step: float) -> Fit:
    # Values that were rounded to nothing would make any filter seem softer than it was.
    kept = np.flatnonzero((np.abs(own) > np.maximum(steps / 2, 1)) | (_FREQUENCY == 0))
    flat, halves = causes.reshape(len(causes), -1), np.tile(steps / 2, len(own))
    gaps, some = own.ravel() - flat[0], flat[:, kept].astype(float)
    normal = some @ some.T + np.eye(len(some)) * _RIDGE
    gaps -= np.linalg.solve(normal, some @ gaps[kept]).astype(np.float32) @ flat
    beyond = gaps - np.minimum(np.maximum(gaps, -halves), halves)
    coarse = kept[halves[kept] >= halves[kept].mean() - 1e-3]
    base, made = (side[:, _MIDDLE] for side in (causes[0], own - gaps.reshape(own.shape)))
    return Fit(
        rounding=_size(gaps[coarse] / halves[coarse]) * math.sqrt(3),
        strays=float((np.abs(beyond[kept]) > 0.5).mean()),
        noise=_size(gaps - beyond),
        excess=_size(beyond),
        detail=_size(own[:, _FREQUENCY > 1]),
        sharpness=float((np.vdot(base, made) + base.size) / (np.vdot(base, base) + base.size)),
        steps=(float(steps[0]), chroma_step),
    )


def _size(values: np.ndarray) -> float:
    return math.sqrt(np.vdot(values, values) / values.size)


def _earlier_steps(own: Blocks, steps: np.ndarray) -> np.ndarray | None:
    """Of a coarser JPEG that it was saved from, whose values are multiples of them still."""
    low, tables = np.flatnonzero(_FREQUENCY <= 3), _usual_steps()
    tables = tables[tables[:, low].mean(axis=1) > 1.5 * steps[low].mean()]
    values = own[:: 1 + len(own) // 200, low] - _MID_GREY[low]
    multiples = values / tables[:, None, low]
    counted = np.abs(multiples) > 0.5
    counts = counted.sum(axis=(1, 2))
    scores = (np.cos(np.float32(2 * np.pi) * multiples) * counted).sum(axis=(1, 2)) / (counts + 20)
    return tables[scores.argmax()] if len(tables) and scores.max() > 0.35 else None


@functools.cache
def _usual_steps() -> Float[np.ndarray, "qualities 64"]:
    """Most programs write libjpeg's."""
    tables = []
    for quality in range(5, 96):
        Image.new("L", (8, 8)).save(file := io.BytesIO(), "JPEG", quality=quality)
        tables.append(Image.open(file).quantization[0])  # type: ignore[attr-defined]
    return np.array(tables, np.float32)


def _step_for(copy: CloseUp, size: int) -> float:
    """At which its frequencies would take about so many bytes."""
    grey = copy.levels
    down, across = (side // 8 for side in grey.shape)
    skip = max(1, round(math.sqrt(down * across / 1024)))
    some = grey[: 8 * down, : 8 * across].reshape(down, 8, across, 8)[::skip, :, ::skip]
    values = np.abs(some.swapaxes(1, 2).reshape(-1, 64) @ _DCT)[:, 1:]
    trials = np.geomspace(1, 128, 15, dtype=np.float32)
    bits = [np.log2(1 + np.square(2 * values / step)).mean() / 2 for step in trials]
    return float(np.interp(-8 * size / grey.size, np.negative(bits), trials))
