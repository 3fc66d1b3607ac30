"""Guesses how a copy lies on its original, from tiny pictures and for many pairs at once.

A backbone is built to ignore what tells a copy from another view. A copy is its original turned,
cut along the axes and resampled, so after finding the turn and the cut nothing is left to explain.
This is NumPy, since JAX would take longer to start than a small folder takes to compare.
"""

import functools
import itertools
from typing import TypeAlias

import numpy as np
from jaxtyping import Float, Real, UInt8
from PIL import Image

from one_jax.pixels.warps import Warp

Sketches: TypeAlias = Real[np.ndarray, "images 16 16"]

SKETCH_SIDE = 16
_GLANCE_SIDE, _FITTED_SIDE = 8, 10
_SPANS = (0.02, 0.9), (0.06, 0.94), (0.1, 0.98)
# What a copy may show of its original, as (x0, y0, x1, y1). The first is all of it.
CUTS = np.array(
    [(cut, cut, 1 - cut, 1 - cut) for cut in (0, 0.03, 0.1)]
    + [(x0, y0, x1, y1) for (x0, x1), (y0, y1) in itertools.product(_SPANS, _SPANS)]
    + [(cut, 0, 1 - cut, 1) for cut in (0.055, 0.14)]
    + [(0, cut, 1, 1 - cut) for cut in (0.055, 0.14)],
    np.float32,
)
_MAX_CUT, _STEPS = 0.3, 3
# In pixels of a sketch: the blur that hides its grid, and the rim that the blur spoils.
_BLUR, _RIM = 0.8, 1.4
# Differences below about half a grey level are noise, which is all that a blank picture has.
_NOISE = 0.5
_ONES = np.ones(SKETCH_SIDE, np.float32)
_PLACES = np.arange(SKETCH_SIDE**2).reshape(SKETCH_SIDE, SKETCH_SIDE)
_TURNED = np.array(
    [np.rot90(own, turn) for own in (_PLACES, _PLACES[:, ::-1]) for turn in range(4)]
)


def sketch(image: Image.Image) -> UInt8[np.ndarray, "16 16"]:
    small = image.resize((SKETCH_SIDE, SKETCH_SIDE), Image.Resampling.BOX, reducing_gap=4)
    return np.asarray(small.convert("L"))


def turns(sketches: Sketches) -> Real[np.ndarray, "turns 16 16"]:
    """Eight of each: a mirror image or none, and then quarter turns anticlockwise."""
    return sketches.reshape(len(sketches), -1)[:, _TURNED].reshape(-1, SKETCH_SIDE, SKETCH_SIDE)


@functools.cache
def turn_warp(turn: int) -> Warp:
    """Where a point goes under that one of `turns`."""
    mirror = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
    quarter = np.array([[0, 1, 0], [-1, 0, 1], [0, 0, 1]])
    return np.linalg.matrix_power(quarter, turn % 4) @ (mirror if turn >= 4 else np.eye(3))


def glances(sketches: Sketches, cut: bool = False) -> Float[np.ndarray, "images cuts 64"]:
    """A unit vector for each sketch or, if they are `cut`, for each of the `CUTS` of it."""
    weights = _glance_weights()[:, : None if cut else _GLANCE_SIDE**2]
    values = sketches.reshape(len(sketches), -1).astype(np.float32) @ weights
    values = values.reshape(len(sketches), -1, _GLANCE_SIDE**2)
    values /= np.sqrt(np.einsum("icd,icd->ic", values, values) + 1e-2)[..., None]
    return values


def fitted(
    originals: Sketches, copies: Sketches, cuts: Float[np.ndarray, "images 4"]
) -> tuple[Float[np.ndarray, "images 4"], Float[np.ndarray, " images"]]:
    """Slide each cut into place. Returns the cuts, and 1 less the correlation of the edges."""
    originals, whole = originals.astype(np.float32), _weights(CUTS[:1, ::2], _FITTED_SIDE)[0]
    wanted = _edges(whole @ copies.astype(np.float32) @ whole.swapaxes(1, 2))
    far = _centres(_FITTED_SIDE)
    for step in range(_STEPS + 1):
        (across, d_across), (down, d_down) = (_weights(cuts[:, n::2], _FITTED_SIDE) for n in (0, 1))
        rows = down @ originals
        seen = _edges(rows @ across.swapaxes(1, 2))
        if step == _STEPS:
            break
        dx, dy = rows @ d_across.swapaxes(1, 2), d_down @ originals @ across.swapaxes(1, 2)
        moves = dx * (1 - far), dy * (1 - far[:, None]), dx * far, dy * far[:, None]
        # The last cause is a change of contrast.
        causes = np.stack([*map(_edges, moves), seen], axis=1)
        normal = causes @ causes.swapaxes(1, 2) + np.eye(5, dtype=np.float32) * 1000
        shift = np.linalg.solve(normal, causes @ (wanted - seen)[..., None])[:, :4, 0]
        cuts = (cuts + shift).clip(CUTS[0] - _MAX_CUT, CUTS[0] + _MAX_CUT)
    floor = seen.shape[1] * _NOISE**2
    energies = (np.square(seen).sum(1) + floor) * (np.square(wanted).sum(1) + floor)
    return cuts, 1 - ((seen * wanted).sum(1) + floor) / np.sqrt(energies)


@functools.cache
def _centres(count: int) -> Float[np.ndarray, " count"]:
    return np.linspace(_RIM / SKETCH_SIDE, 1 - _RIM / SKETCH_SIDE, count, dtype=np.float32)


def _weights(spans: Float[np.ndarray, "spans 2"], count: int) -> tuple[np.ndarray, np.ndarray]:
    """What takes `count` samples of each span of a line, and its slope as the span moves."""
    lengths = spans[:, 1:] - spans[:, :1]
    centres = (spans[:, :1] + lengths * _centres(count)) * SKETCH_SIDE - 0.5
    blur = _BLUR * lengths[..., None]
    away = (np.arange(SKETCH_SIDE, dtype=np.float32) - centres[..., None].clip(-1, 16)) / blur
    weights = np.exp(-np.square(away).clip(max=60) / 2)
    weights /= (weights @ _ONES)[..., None]
    pull = weights * away
    return weights, (pull - weights * (pull @ _ONES)[..., None]) * (SKETCH_SIDE / blur)


def _edges(values: np.ndarray) -> np.ndarray:
    steps = values[:, 1:] - values[:, :-1], values[..., 1:] - values[..., :-1]
    return np.hstack([own.reshape(len(values), -1) for own in steps])


@functools.cache
def _glance_weights() -> Float[np.ndarray, "256 cuts*64"]:
    across, down = (_weights(CUTS[:, axis::2], _GLANCE_SIDE)[0] for axis in (0, 1))
    pixels = np.eye(SKETCH_SIDE**2, dtype=np.float32).reshape(-1, 1, SKETCH_SIDE, SKETCH_SIDE)
    values = down @ pixels @ across.swapaxes(1, 2)
    # Most photos are light at the top or in the middle, so what is smooth tells the least.
    smooth = np.exp(-np.square(np.subtract.outer(*[np.arange(_GLANCE_SIDE, dtype="f4")] * 2)) / 4)
    smooth /= smooth.sum(axis=1, keepdims=True)
    values -= np.float32(0.6) * (smooth @ values @ smooth.T)
    return (values - values.mean(axis=(2, 3), keepdims=True)).reshape(len(pixels), -1)
