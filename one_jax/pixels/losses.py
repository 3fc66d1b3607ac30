"""What would be lost, of what two copies show, if either were deleted."""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from one_jax.io.compression import Compression
from one_jax.pixels.close_up import CloseUp
from one_jax.pixels.copies import Comparison
from one_jax.pixels.derivation import Fit, fits
from one_jax.pixels.overlay import laid
from one_jax.pixels.placing import lay, zoom

COLOURS, DETAIL, EDGES = "colours", "detail", "edges"

# Beyond this ratio, one picture is plainly the smaller.
_SMALLER = 1.2
# Levels by which two decoders may differ, in luma and in any colour.
_SAME_LUMA, _SAME_COLOUR = 3, 6
# Values of `Fit.rounding`. Up to the first, two pictures have the same rounding errors. Up to the
# second, they have some in common. From the third on, they plainly have none.
_SHARED, _RECURRING, _FRESH = 0.5, 0.85, 0.92
# Its range for the newer formats, whose step is estimated, and its most for a lossless copy.
_CODEC_ROUNDING, _LOSSLESS_ROUNDING = (0.5, 2.2), 1.7
# The strays, and the excess as a share of the noise, that a true copy may have. It may have more
# if it has been compressed a second time on the way.
_DIRECT, _INDIRECT = (0.16, 0.17), (0.22, 0.33)
# Clipped colours alone make up to this many strays. Steps in this ratio plainly differ.
_FEW_STRAYS, _COARSER = 0.06, 1.3
# A JPEG with a smaller step for its means is too fine for its rounding to show where it came from.
_TELLING_STEP = 2
# A larger picture's own detail must then be this many levels, and this share of all its detail.
_OWN_LEVELS, _OWN_SHARE = 0.5, 0.1


class Side(NamedTuple):
    """One of two pictures.

    Attributes:
        in_full: reads its colours at their full size, which few comparisons need.
        is_whole: false if it was too large to be read at its full size.
    """

    picture: CloseUp
    compression: Compression
    in_full: Callable[[], Image.Image]
    is_whole: bool = True


class _Way(NamedTuple):
    """One picture, taken for a copy of the other.

    Attributes:
        scale: how many of the source's pixels lie along one of the copy's.
        plain: the fit by the copy's own compression, if the two share enough for one.
        fit: the first fit that accounts for all of the copy.
    """

    copy: Side
    source: Side
    scale: float
    plain: Fit | None
    fit: Fit | None


def losses(first: Side, second: Side, found: Comparison) -> tuple[set[str], set[str]]:
    """What each shows that the other is not known to: `COLOURS`, `DETAIL` or `EDGES`.

    The source of a copy always has `DETAIL`, however little the copy has lost.
    """
    detail, steps = [False, False], []
    if found.gap or not (first.is_whole and second.is_whole) or _colour_gap(first, second, found):
        ways = _way(first, second, found), _way(second, first, found.reversed())
        if _is_saved_alike(*ways, found):
            detail = [
                own.compression.has_finer_chroma(other.compression) for own, other, *_ in ways
            ]
        else:
            steps = [way.fit.steps for way in ways if way.fit]
            detail = [not _is_derived(*ways), not _is_derived(*ways[::-1])]
    edited = not _tones_agree(found, steps)
    own, other = (
        {*[DETAIL] * detail[n], *[COLOURS] * edited, *[EDGES] * (not found.shows_all_of(n))}
        for n in (0, 1)
    )
    return own, other


def _way(copy: Side, source: Side, found: Comparison) -> _Way:
    scale = float(zoom(copy.picture, source.picture, found.warp).min())
    unchecked = not copy.is_whole or (copy.compression.is_a_cameras and scale < _SMALLER)
    plain = None
    for fit in fits(source.picture, copy.picture, copy.compression, found.warp):
        earlier, plain = plain is not None, plain or fit
        if unchecked or found.spot > 1:
            break
        if _accounts_for(fit, copy, found, scale, earlier):
            return _Way(copy, source, scale, plain, fit)
    return _Way(copy, source, scale, plain, None)


def _accounts_for(fit: Fit, copy: Side, found: Comparison, scale: float, earlier: bool) -> bool:
    """`earlier` says that the fit is by a compression before the copy's last."""
    resampled = found.gap == math.inf
    # A softer or sharper picture is an edit, unless resizing or a coarse step made it so.
    softest = 0.88 if not resampled else 0.78 if scale > 1 else 0.6
    sharpest = (1.7 if scale > _SMALLER else 1.2) + 0.25 * earlier + fit.steps[0] / 200
    if not softest <= fit.sharpness <= sharpest:
        return False
    if copy.compression.bytes:
        return _CODEC_ROUNDING[0] < fit.rounding < _CODEC_ROUNDING[1]
    strays, excess = _INDIRECT if scale > _SMALLER or earlier else _DIRECT
    if fit.strays > strays or fit.excess > 0.2 + excess * fit.noise:
        return False
    if earlier and fit.rounding <= _SHARED:  # Then the source has been through it too.
        return False
    # The fit is to a sample, and a retouched spot may be too faint to break up a group.
    clean = found.spot <= 0.3 + 0.15 * fit.noise and found.gap <= _SAME_LUMA + 40 * fit.noise
    return resampled or clean


def _is_saved_alike(first: _Way, second: _Way, found: Comparison) -> bool:
    """Saving a JPEG again with its own steps changes next to nothing. Nor does decoding it."""
    if found.gap == math.inf or not all(
        w.fit and w.fit.rounding < _SHARED for w in (first, second)
    ):
        return False
    own, other = first.copy.compression.steps, second.copy.compression.steps
    if own is not None and other is not None:
        return np.array_equal(own, other) or np.array_equal(own, other.T)
    one_is_jpeg = own is not None or other is not None
    close = one_is_jpeg and found.gap <= _SAME_LUMA
    return close and _colour_gap(first.copy, second.copy, found) <= _SAME_COLOUR


def _is_derived(way: _Way, back: _Way) -> bool:
    if way.fit is None:
        return False
    if back.fit is None:
        return _stands_alone(way, way.fit, back.plain)
    return _is_the_likelier(way, way.fit, back.fit)


def _stands_alone(way: _Way, fit: Fit, back: Fit | None) -> bool:
    """Whether the source is more than this one with something added, such as grain or pixels."""
    own = way.copy.compression
    # An enlargement gives its original back almost exactly, and may only just fail its own fit.
    has_more = back and back.excess >= max(_OWN_LEVELS, _OWN_SHARE * back.detail)
    if way.scale > 1.001 and not (_is_telling(way, fit) or has_more):
        return False
    # A chart's regular values may pass for an earlier JPEG's, which must then fit as a JPEG does.
    if own.is_lossless and fit is way.plain:
        levels = way.source.picture.levels
        repeats_its_lines = np.all(levels[1:] == levels[:-1], axis=1).mean() > 0.02
        return fit.rounding > _SHARED or not repeats_its_lines
    # Added noise has strays even where it is weaker than the rounding, which has none.
    return bool(own.bytes) or fit.rounding >= 0.7 + max(0, fit.strays - 0.04) / 0.3


def _is_the_likelier(way: _Way, fit: Fit, back: Fit) -> bool:
    """Whether it is plainly the copy, where each accounts for the other."""
    own, other = way.copy.compression, way.source.compression
    if way.scale > 1.001 and not _is_telling(way, fit):  # The larger may be an enlargement.
        return False
    if abs(way.scale - 1) > 0.001 and (own.is_lossless or other.is_lossless):
        # Nothing but a source matches a picture to the level.
        exact = own.is_lossless and fit.rounding < _LOSSLESS_ROUNDING
        return exact and not other.is_lossless and back.steps[0] > 2 * fit.steps[0]
    # The newer formats have no steps to check, so a JPEG on the other side must decide.
    if own.bytes:
        return other.steps is not None and back.rounding < 0.8
    if other.bytes:
        exact = fit.strays < (0.12 if back.rounding > 1.5 else 0.05)
        return way.scale <= 1.001 and fit.rounding >= _FRESH and exact
    # On one scale, a coarser copy would leave many strays in the finer. A finer leaves none at all.
    coarseness = _coarseness(own, other) if abs(way.scale - 1) <= 0.001 else 1
    if coarseness < 1 / _COARSER and fit.strays <= _FEW_STRAYS and back.rounding < 1:
        return True
    if back.rounding < (_RECURRING if fit.strays < back.strays + 0.05 else 0.75):
        fresh = fit.rounding >= _FRESH or coarseness < 1 / _COARSER
        return fresh and fit.rounding > 1.25 * back.rounding
    least = _FEW_STRAYS * (2 if coarseness > _COARSER and fit.rounding < 1 else 1)
    return fit.rounding >= _FRESH and back.strays > max(least, 2.2 * fit.strays + 0.012)


def _coarseness(own: Compression, other: Compression) -> float:
    """The ratio of two JPEGs' steps, for the low frequencies that have most of their values."""
    if own.steps is None or other.steps is None:
        return 1
    return float(own.steps[:4, :4].sum() / other.steps[:4, :4].sum())


def _is_telling(way: _Way, fit: Fit) -> bool:
    """Whether the copy is a JPEG whose rounding plainly came after the source's pixels."""
    is_jpeg = way.copy.compression.steps is not None
    return is_jpeg and fit.steps[0] >= _TELLING_STEP and fit.rounding >= 1


def _colour_gap(first: Side, second: Side, found: Comparison) -> float:
    """As `Comparison.gap`, in any colour."""
    if (placed := lay(first.picture, second.picture, found.warp, math.inf)) is None:
        return math.inf
    size, windows = placed.greys[0].shape[::-1], (placed.window, found.warp @ placed.window)
    own, other = (laid(s.in_full(), w, size) for s, w in zip((first, second), windows, strict=True))
    return float(cv2.norm(own, other, cv2.NORM_INF))


def _tones_agree(found: Comparison, steps: list[tuple[float, float]]) -> bool:
    """Rounding a block's mean to a step moves it by up to a sixteenth of that."""
    coarsest = np.max(steps or [(1, 1)], axis=0)
    trend, patch, colourfulness, greyed, flat = found.tones
    # Resampling moves edges a little, and strong colours are clipped.
    moved, clipped = found.gap == math.inf, np.array([0, colourfulness])
    most_trend = np.array([0.55, 0.3]) + coarsest / (22, 26) + moved * np.array([0.5, 0.2])
    # Whole levels are rounded too, which evens out in a photo and not in one flat colour.
    most_trend[1] += min(flat, 0.5)
    most_patch = 3.5 + coarsest / 8 + 2.5 * moved
    within = (trend <= most_trend + clipped / 100) & (patch <= most_patch + clipped / 8)
    return bool(within.all() and not greyed)
