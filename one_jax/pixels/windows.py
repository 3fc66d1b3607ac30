"""Where in a query its subject may be. ONE averages over all of a query, so clutter outvotes it."""

import cv2
import numpy as np
from PIL import Image

from one_jax.io.images import Box

_WORKING_SIDE = 192
_CENTRE = 0.19, 0.19, 0.81, 0.81
_ELONGATED = 1.7
# A screen's flat colours take up at least this share of it, and a photo in it at least the next.
_FLAT_SHARE, _INSET_SHARE = 0.2, 0.03


def inset_photos(image: Image.Image) -> list[Box]:
    """The largest photos among flat colours and text, as in a screenshot; as fractions."""
    small = image.resize(_working_size(image), Image.Resampling.NEAREST)
    pixels = np.asarray(small)
    level = cv2.morphologyEx(pixels, cv2.MORPH_GRADIENT, np.ones((2, 2))).max(axis=2) <= 2
    codes = (pixels >> 3).astype(np.int32) @ (1024, 32, 1)
    counts = np.bincount(codes[level], minlength=2**15)
    flat = np.zeros(codes.shape, bool)
    for code in np.argsort(-counts)[:5]:
        if counts[code] > 0.02 * codes.size:
            colour = np.median(pixels[level & (codes == code)], axis=0).astype(np.int16)
            flat |= np.abs(pixels - colour).max(axis=2) <= 4
    if (flat & level).mean() < _FLAT_SHARE:
        return []
    # Text leaves its background showing between the letters, and a photo does not.
    solid = cv2.blur((~flat).astype(np.float32), (7, 7)) > 0.9
    solid = cv2.morphologyEx(solid.astype(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5)))
    parts = cv2.connectedComponentsWithStats(cv2.dilate(solid, np.ones((7, 7))))[2][1:]
    shares = parts[:, 2] * parts[:, 3] / codes.size
    parts = parts[(shares > _INSET_SHARE) & (shares < 0.85)]
    boxes = np.hstack([parts[:, :2], parts[:, :2] + parts[:, 2:4]]) / np.tile(small.size, 2)
    return list(map(tuple, boxes[np.argsort(-parts[:, 4])][:2].tolist()))


def middle_window(size: tuple[int, int]) -> Box:
    """In an elongated picture, a square just before the middle."""
    if (share := min(size) / max(size)) > 1 / _ELONGATED:
        return _CENTRE
    start = (1 - (side := max(share, 0.25))) / 3
    return (start, 0, start + side, 1) if size[0] > size[1] else (0, start, 1, start + side)


def cut_out(image: Image.Image, fractions: list[Box]) -> list[Image.Image]:
    boxes = (np.reshape(fractions, (-1, 4)) * (image.size * 2)).astype(int)
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    return [image.crop(box) for box in boxes.tolist()]


def _working_size(image: Image.Image) -> tuple[int, int]:
    width, height = (max(8, side * _WORKING_SIDE // max(image.size)) for side in image.size)
    return width, height
