"""Object proposals by OpenCV's Selective Search, in place of the grid."""

import numpy as np
from jaxtyping import Float
from PIL import Image

# Segmenting costs time by the pixel, and the large boxes that are kept hardly depend on detail.
_WORKING_SIDE = 256
_MAX_OVERLAP = 0.7


def propose_boxes(image: Image.Image, count: int) -> Float[np.ndarray, "boxes 4"]:
    """Up to `count` distinct boxes, the largest first, as fractions (x0, y0, x1, y1).

    OpenCV ranks a box by its depth in the hierarchy times a random number that cannot be
    seeded. Size follows depth, and gives the same order in every run.
    """
    import cv2  # It is slow to load, and most runs need no proposals.

    small = image.copy()
    small.thumbnail((_WORKING_SIDE, _WORKING_SIDE))
    searcher = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    searcher.setBaseImage(cv2.cvtColor(np.asarray(small), cv2.COLOR_RGB2BGR))
    searcher.switchToSelectiveSearchFast()
    found = np.unique(np.vstack([searcher.process(), (0, 0, *small.size)]), axis=0)
    found = found[np.argsort(-found[:, 2] * found[:, 3], kind="stable")]
    boxes = np.hstack([found[:, :2], found[:, :2] + found[:, 2:]]) / np.tile(small.size, 2)
    kept = boxes[:1]
    for box in boxes[1:]:
        if len(kept) < count and _overlap(box, kept).max() <= _MAX_OVERLAP:
            kept = np.vstack([kept, box])
    return kept.astype(np.float32)


def _overlap(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(axis=1)
    return shared / (areas - shared)
