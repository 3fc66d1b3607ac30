"""The plain bars or frame that a screen or an editor has put around a picture."""

import itertools

import numpy as np
from jaxtyping import Float, UInt8

Corners = tuple[int, int, int, int]

# Levels by which a border's pixels may stray, and the share of them that may stray further.
_FLAT, _STRAY = 14, 0.02
_LEAST_CONTENT = 0.1
# Compression smears a picture into its border, as far as a block reaches.
_SMEAR = 8


def inside_border(pixels: UInt8[np.ndarray, "height width 3"]) -> Corners:
    near, far = np.zeros(2, int), np.array(pixels.shape[:2])
    # Twice, for a frame around a mat, or bars around a border.
    for attempt, axis in itertools.product(range(2), range(2)):
        if attempt and not near.any() and tuple(far) == pixels.shape[:2]:
            break
        lines = pixels[near[0] : far[0], near[1] : far[1]].swapaxes(0, axis)
        before, after = _plain_lines(lines), _plain_lines(lines[::-1])
        if len(lines) - before - after >= max(8, _LEAST_CONTENT * pixels.shape[axis]):
            near[axis], far[axis] = near[axis] + before, far[axis] - after
    return (*near[::-1].tolist(), *far[::-1].tolist())


def is_border(grey: UInt8[np.ndarray, "height width"], inner: Float[np.ndarray, "2 2"]) -> bool:
    """Whether nothing shows outside those corners, in fractions: not even a small caption."""
    (x0, y0), (x1, y1) = np.rint(inner * grey.shape[::-1]).astype(int)
    if not _has_plain_corners(grey, (x0, y0, x1, y1)):
        return False
    wide, tall = grey[:, x0:x1], grey[y0:y1].T
    # Each strip runs from the outer edge inwards.
    for strip in wide[:y0], wide[y1:][::-1], tall[:x0], tall[x1:][::-1]:
        if len(strip) < 2 or not strip.size:
            continue
        levels = np.median(strip[:, :: max(1, strip.shape[1] // 64)], axis=1)
        strays = np.maximum(strip.max(axis=1) - levels, levels - strip.min(axis=1))
        if (strays[:-_SMEAR] > _FLAT).any() or np.abs(strip[0] - levels[0]).mean() > _FLAT / 4:
            return False
        # A clear sky is plain along each line too, but it fades, where a frame changes at once.
        steps = np.abs(np.diff(levels[:-_SMEAR]))
        if steps[steps < _FLAT].sum() > 2 * _FLAT:
            return False
    return True


def _has_plain_corners(grey: np.ndarray, inner: Corners) -> bool:
    """Each pixel there continues the strip beside it, or the one below or above."""
    (x0, y0, x1, y1), middle = inner, np.add(inner[:2], inner[2:]) // 2
    rows = slice(max(0, y0 - _SMEAR)), slice(y1 + _SMEAR, None)
    columns = slice(max(0, x0 - _SMEAR)), slice(x1 + _SMEAR, None)
    for ys, xs in itertools.product(rows, columns):
        corner = grey[ys, xs].astype(np.int16)
        gaps = np.abs(corner - grey[ys, middle[0], None]), np.abs(corner - grey[middle[1], xs])
        if (np.minimum(*gaps) > _FLAT).any():
            return False
    return True


def _plain_lines(lines: np.ndarray) -> int:
    """How many lines from the start have the first one's colour."""
    sample = lines[:, :: max(1, lines.shape[1] // 128)]
    colour, count = np.sort(sample[0], axis=0)[sample.shape[1] // 2].astype(np.int16), 0
    # Most pictures have no border, which their first few lines show.
    while len(some := sample[count : 4 * count + 4]):
        if (busy := (np.abs(some - colour) > _FLAT).any(axis=2).mean(axis=1) > _STRAY).any():
            return count + int(busy.argmax())
        count += len(some)
    return count
