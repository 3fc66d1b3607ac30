"""Object proposals by OpenCV's Selective Search, in place of the grid."""

from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from one_jax.errors import InputError

# Segmenting costs time by the pixel, and the large boxes that are kept hardly depend on detail.
_WORKING_SIDE = 256
_MAX_OVERLAP = 0.7


def propose_boxes(image: Image.Image, count: int) -> Float[np.ndarray, "boxes 4"]:
    """Up to `count` distinct boxes, the largest first, as fractions (x0, y0, x1, y1).

    OpenCV ranks a box by its depth in the hierarchy times a random number that cannot be
    seeded. Size follows depth, and gives the same order in every run.
    """
    searcher, small = _searcher(), image.copy()
    small.thumbnail((_WORKING_SIDE, _WORKING_SIDE))
    searcher.setBaseImage(np.asarray(small)[..., ::-1].copy())  # OpenCV puts blue first.
    searcher.switchToSelectiveSearchFast()
    found = np.unique(np.vstack([searcher.process(), (0, 0, *small.size)]), axis=0)
    found = found[np.argsort(-found[:, 2] * found[:, 3], kind="stable")]
    boxes = np.hstack([found[:, :2], found[:, :2] + found[:, 2:]]) / np.tile(small.size, 2)
    kept = boxes[:1]
    for box in boxes[1:]:
        if len(kept) < count and _overlap(box, kept).max() <= _MAX_OVERLAP:
            kept = np.vstack([kept, box])
    return kept.astype(np.float32)


def _searcher() -> Any:
    import cv2  # It is slow to load, and most runs need no proposals.

    try:
        return cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    except AttributeError as error:
        # Every build of OpenCV installs itself as `cv2`, and the last one to do so is what loads.
        raise InputError(
            "Selective Search needs OpenCV's contrib build, which is the 'selective-search' extra; "
            "in the one_jax folder, run: pip install '.[selective-search]'. If it is installed "
            "already, another build has overwritten it, so run: "
            "pip install --force-reinstall --no-deps opencv-contrib-python-headless"
        ) from error


def _overlap(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / (areas - shared)
