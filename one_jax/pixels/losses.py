"""What would be lost, of what two copies show, if either were deleted."""

import math
from typing import NamedTuple

import numpy as np

from one_jax.io.compression import Compression
from one_jax.pixels.close_up import CloseUp
from one_jax.pixels.copies import Comparison
from one_jax.pixels.derivation import Fit, fits
from one_jax.pixels.placing import zoom

COLOURS, DETAIL, EDGES = "colours", "detail", "edges"

# Beyond this ratio, one picture is plainly the smaller.
_SMALLER = 1.2
# Levels by which two decoders may differ.
_SAME_LEVELS = 3
# With less `Fit.rounding`, a picture's own rounding errors recur in the other. With the second
# number, they plainly do not.
_RECURRING, _FRESH = 0.85, 0.92


class Side(NamedTuple):
    """`is_whole` is false for a picture that was too large to be read at its full size."""

    picture: CloseUp
    compression: Compression
    is_whole: bool = True


def losses(first: Side, second: Side, found: Comparison) -> tuple[set[str], set[str]]:
    """What each shows that the other is not known to: `COLOURS`, `DETAIL` or `EDGES`.

    The source of a copy always has `DETAIL`, however little the copy has lost.
    """
    sides, ways = (first, second), (found, found.reversed())
    same = found.gap == 0 and first.is_whole and second.is_whole
    best = [None if same else _best_fit(sides[n], sides[1 - n], ways[n]) for n in (0, 1)]
    same |= _is_saved_alike(sides, best, found)
    agree = _tones_agree(found, [fit.steps for fit in best if fit])
    lost: tuple[set[str], set[str]] = set(), set()
    for own, (way, fit) in enumerate(zip(ways, best, strict=True)):
        pair, back = (sides[own], sides[1 - own]), best[1 - own]
        if not same and not (fit and _is_derived(*pair, fit, back, _scale(*pair, way))):
            lost[own].add(DETAIL)
        lost[own].update([COLOURS] * (not agree) + [EDGES] * (not found.shows_all_of(own)))
    return lost


def _best_fit(copy: Side, source: Side, found: Comparison) -> Fit | None:
    """The first under which `source` accounts for all of `copy`."""
    scale, resampled = _scale(copy, source, found), found.gap == math.inf
    if not copy.is_whole or found.spot > 1 or (copy.compression.is_a_cameras and scale < _SMALLER):
        return None
    # A softer or sharper picture is an edit, unless resizing made it so.
    softest = 0.88 if not resampled else 0.78 if scale > 1 else 0.6
    sharpest = 1.7 if scale > _SMALLER else 1.2
    for number, fit in enumerate(fits(source.picture, copy.picture, copy.compression, found.warp)):
        # A second compression on the way leaves strays too.
        strays, excess = (0.22, 0.33) if scale > _SMALLER or number else (0.16, 0.17)
        if copy.compression.bytes:
            explained = 0.5 < fit.rounding < 2.2
        else:
            explained = fit.strays <= strays and fit.excess <= 0.2 + excess * fit.noise
            explained &= not number or fit.rounding > 0.5
        if not resampled and not copy.compression.bytes:
            # The fit is to a sample, and a retouched spot may be too faint to break up a group.
            explained &= found.spot <= 0.3 + 0.15 * fit.noise
            explained &= found.gap <= _SAME_LEVELS + 40 * fit.noise
        if explained and softest <= fit.sharpness <= sharpest + 0.25 * number + fit.steps[0] / 200:
            return fit
    return None


def _is_saved_alike(sides: tuple[Side, Side], best: list[Fit | None], found: Comparison) -> bool:
    """Saving a JPEG again with its own steps changes next to nothing. Nor does decoding it."""
    if not all(fit and fit.rounding < 0.5 for fit in best) or found.gap == math.inf:
        return False
    first, second = (side.compression.steps for side in sides)
    if first is None or second is None:
        return found.gap <= _SAME_LEVELS and (first is None) != (second is None)
    return np.array_equal(first, second) or np.array_equal(first, second.T)


def _is_derived(copy: Side, source: Side, fit: Fit, back: Fit | None, scale: float) -> bool:
    """Given the `fit` of the one to the other, and any fit the other way."""
    own, other = copy.compression, source.compression
    if back is None:
        if (
            own.is_lossless
        ):  # It may be matched exactly. So is an original, by repeats of its lines.
            levels = source.picture.levels
            return fit.rounding > 0.5 or np.all(levels[1:] == levels[:-1], axis=1).mean() < 0.02
        # Otherwise the other is this one with something added, such as grain.
        return bool(own.bytes) or fit.rounding >= max(0.7, 0.7 + (fit.strays - 0.04) / 0.3)
    if abs(scale - 1) > 0.001 and (own.is_lossless or other.is_lossless):
        # Nothing but a source matches a picture to the level.
        exact = own.is_lossless and fit.rounding < 1.7
        return exact and not other.is_lossless and back.steps[0] > 2 * fit.steps[0]
    if own.bytes or other.bytes:  # The newer formats have no steps to check.
        if own.bytes:
            return not other.bytes and (back.rounding < 0.8 and not other.is_lossless)
        exact = fit.strays < (0.12 if back.rounding > 1.5 else 0.05)
        return scale < 1.01 and fit.rounding >= _FRESH and exact
    if back.rounding < (_RECURRING if fit.strays < back.strays + 0.05 else 0.75):
        finer = fit.steps[0] <= 0.8 * back.steps[0]
        return fit.rounding > 1.15 * back.rounding and (fit.rounding >= _FRESH or finer)
    return fit.rounding >= _FRESH and back.strays + 0.01 > 2.2 * (fit.strays + 0.01)


def _scale(copy: Side, source: Side, found: Comparison) -> float:
    return float(zoom(copy.picture, source.picture, found.warp).min())


def _tones_agree(found: Comparison, steps: list[tuple[float, float]]) -> bool:
    """Rounding a block's mean to a step moves it by up to a sixteenth of that."""
    coarsest = np.max(steps or [(1, 1)], axis=0)
    trend, patch, colourfulness, greyed = found.tones
    # Resampling moves edges a little, and strong colours are clipped.
    slack = 0.4 * (found.gap == math.inf) + np.array([0, 0.025 * colourfulness])
    within = (trend <= 0.6 + coarsest / 32 + slack) & (patch <= 3.5 + coarsest / 8 + 5 * slack)
    return bool(within.all() and not greyed)
