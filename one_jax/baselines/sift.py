"""RootSIFT local descriptors, from OpenCV."""

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

SIFT_DIM = 128
MAX_SIDE = 1024
_MAX_KEYPOINTS = 3000


def extract_sift(image: Image.Image) -> UInt8[np.ndarray, "keypoints 128"]:
    """SIFT at the strongest keypoints. A blank image has none."""
    import cv2  # It is slow to load, and most runs need no SIFT.

    grey = image.convert("L")
    grey.thumbnail((MAX_SIDE, MAX_SIDE))
    _, found = cv2.SIFT_create(_MAX_KEYPOINTS).detectAndCompute(np.asarray(grey), None)
    return np.zeros((0, SIFT_DIM), np.uint8) if found is None else found.astype(np.uint8)


def root_sift(sift: UInt8[np.ndarray, "keypoints 128"]) -> Float[np.ndarray, "keypoints 128"]:
    """L1 normalisation, then the square root (Arandjelovic and Zisserman, 2012)."""
    return np.sqrt(sift / np.maximum(sift.sum(axis=1, keepdims=True), 1), dtype=np.float32)
