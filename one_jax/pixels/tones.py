"""How two pictures' brightness and colours differ, where their shapes agree."""

from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
from jaxtyping import Float, UInt8

# Luma and two chromas, as in a JPEG, with grey at 0.
Colours: TypeAlias = Float[np.ndarray, "height width 3"]

_GREY = 0.0, 128.0, 128.0, 0.0
_CELLS = 32
# A colour cast moves chroma by no more than this. Another shirt does.
_MAX_CAST = 20
# A picture whose chroma varies by more is no toned grey, and the other must explain most of it.
_TINTED, _SAME_HUES = 6, 0.7
_LEVEL_STEP = 0.1
_NEUTRAL, _COLOURED = 0.25, 0.6


class Tones(NamedTuple):
    """Differences in levels of 255, each for luma and for chroma.

    Attributes:
        trend: the part that follows brightness, colour or place, as an edit's does.
        patch: the largest in any one area.
        colourfulness: the usual chroma of the paler one.
        greyed: whether just one of the two has colour.
        flat: the share of areas that have just the colour of the next, in both.
    """

    trend: tuple[float, float]
    patch: tuple[float, float]
    colourfulness: float
    greyed: bool
    flat: float


def as_colours(pixels: UInt8[np.ndarray, "height width 3"]) -> Colours:
    return cv2.subtract(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb), _GREY, dtype=cv2.CV_32F)


def compare_tones(first: Colours, second: Colours, cell: float) -> Tones:
    """In areas of at least `cell` pixels a side, over which compression evens out."""
    size = [int(np.clip(side / cell, 2, _CELLS)) for side in first.shape[1::-1]]
    a, b = (cv2.resize(side, size, interpolation=cv2.INTER_AREA) for side in (first, second))
    gaps, mean = (a - b).reshape(-1, 3), (a + b).reshape(-1, 3) / 256
    y, x = (own.ravel() for own in np.indices(a.shape[:2]) / np.reshape(a.shape[:2], (2, 1, 1)))
    causes = np.column_stack([np.ones_like(x), mean, mean[:, 0] ** 2, x, y, x**2 + y**2])
    trend = np.sqrt(np.square(causes @ _least_squares(causes, gaps)).mean(axis=0))
    patch = np.abs(gaps).max(axis=0)
    less, more = sorted(_colourfulness(side) for side in (first, second))
    steps = np.abs(np.diff(np.dstack([a, b]), axis=1)).max(axis=2)
    return Tones(
        (float(trend[0]), float(trend[1:].max())),
        (float(patch[0]), float(patch[1:].max())),
        less,
        less < _NEUTRAL and more > _COLOURED,
        float((steps < _LEVEL_STEP).mean()),
    )


def toned_alike(first: Colours, second: Colours) -> tuple[Colours, Colours] | None:
    """With the more colourful one given the other's curve, saturation and cast.

    None if their hues differ, as those of two things do.
    """
    source, target = sorted([first, second], key=_colourfulness, reverse=True)
    own, wanted = source.reshape(-1, 3), target.reshape(-1, 3)
    curve = np.vander(own[:, 0] / 128 - 1, 5)
    mixed = np.column_stack([curve, own[:, 1:] / 128])
    luma = mixed @ _least_squares(mixed, wanted[:, 0])
    plain = [side[:, 1:] - side[:, 1:].mean(axis=0) for side in (own, wanted)]
    energies = [np.vdot(side, side) + len(side) for side in plain]
    gain = np.clip(np.vdot(plain[0], plain[1]) / energies[0], 0, 2)
    if energies[1] > _TINTED**2 * len(own) and gain**2 * energies[0] < _SAME_HUES * energies[1]:
        return None
    cast = curve @ _least_squares(curve, wanted[:, 1:] - gain * own[:, 1:])
    chroma = gain * own[:, 1:] + cast.clip(-_MAX_CAST, _MAX_CAST)
    return np.column_stack([luma, chroma]).reshape(source.shape).astype(np.float32), target


def _colourfulness(colours: Colours) -> float:
    return float(np.sqrt(np.square(colours[::2, ::2, 1:]).mean()))


def _least_squares(causes: np.ndarray, values: np.ndarray) -> np.ndarray:
    causes = causes.astype(float)
    return np.linalg.solve(causes.T @ causes + np.eye(causes.shape[1]) * 1e-4, causes.T @ values)
