"""The usual way to find a part: OpenCV's SIFT, Faiss's binary index, and RANSAC."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import faiss
import numpy as np
from PIL import Image

from one_jax.io.images import read_image
from one_jax.lazy import DECODERS, prefetched
from one_jax.progress import track

_STORED_SIDE, _STORED_POINTS, _PIXELS_A_POINT, _CELLS = 1280, 3000, 300, 12
_QUERY_SIDES, _QUERY_POINTS = (160, 320, 640), 200
_NEIGHBOURS, _FITTED, _PROBES = 5, 15, 16


class SiftWithFaiss:
    """RootSIFT becomes 64 bits, by PCA and a random rotation. Many codes go into inverted lists."""

    def __init__(self, files: Sequence[Path]) -> None:
        sample = np.vstack([stored_points(file)[1] for file in files[:: -(-len(files) // 200)]])
        self._rotation = faiss.PCAMatrix(128, 64, 0, True)
        self._rotation.train(sample)

        def coded(file: Path) -> tuple[np.ndarray, np.ndarray]:
            places, descriptors = stored_points(file)
            return places, self._codes(descriptors)

        found = prefetched(coded, files, workers=DECODERS, ahead=2 * DECODERS)
        places, codes = zip(*track(found, len(files), "OpenCV's SIFT", show=True), strict=True)
        self._owners = np.arange(len(files)).repeat(list(map(len, places)))
        self._places, every = np.vstack(places), np.vstack(codes)
        lists = int(len(every) ** 0.5)
        self._index = faiss.IndexBinaryIVF(faiss.IndexBinaryFlat(64), 64, lists)
        self._index.train(every[:: max(1, len(every) // (64 * lists))])
        self._index.add(every)
        self._index.nprobe = _PROBES

    def first(self, query: Image.Image) -> int:
        """The image with the most inliers, of the query as it is or mirrored."""
        best = 0, 0
        for picture in query, query.transpose(Image.Transpose.FLIP_LEFT_RIGHT):
            found = [_points(picture, side, _QUERY_POINTS) for side in _QUERY_SIDES]
            places, descriptors = map(np.vstack, zip(*found, strict=True))
            if not len(places):
                continue
            distances, ids = self._index.search(self._codes(descriptors), _NEIGHBOURS)
            weights, owners = np.exp(-np.square(distances / 8.0)), self._owners[ids]
            for image in np.argsort(-np.bincount(owners.ravel(), weights.ravel()))[:_FITTED]:
                asked, ranks = np.nonzero(owners == image)
                best = max(best, (_inliers(places[asked], self._places[ids[asked, ranks]]), image))
        return int(best[1])

    def _codes(self, descriptors: np.ndarray) -> np.ndarray:
        return np.packbits(self._rotation.apply(descriptors) > 0, axis=1)


def stored_points(file: Path) -> tuple[np.ndarray, np.ndarray]:
    picture = read_image(file, at_least=_STORED_SIDE * 3 // 4).image
    count = min(_STORED_POINTS, picture.width * picture.height // _PIXELS_A_POINT)
    return _points(picture, _STORED_SIDE, count)


def _points(picture: Image.Image, side: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The strongest in each cell of a grid in turn. The longer side counts as 1,000."""
    (grey := picture.convert("L")).thumbnail((side, side))
    points, found = cv2.SIFT.create(contrastThreshold=0.01).detectAndCompute(np.asarray(grey), None)
    if not points:
        return np.zeros((0, 2), np.float32), np.zeros((0, 128), np.float32)
    places, strengths = cv2.KeyPoint_convert(points), np.array([p.response for p in points])
    cells = (places * _CELLS // grey.size) @ (1, _CELLS)
    order = np.lexsort((-strengths, cells))
    ranks = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    kept = order[np.lexsort((-strengths[order], ranks))[:count]]
    descriptors = np.sqrt(found[kept] / found[kept].sum(axis=1, keepdims=True).clip(1))
    return places[kept] * np.float32(1000 / max(grey.size)), descriptors


def _inliers(start: np.ndarray, end: np.ndarray) -> int:
    if len(start) < 3:
        return 0
    warp, fits = cv2.estimateAffinePartial2D(start, end, ransacReprojThreshold=8)
    # Many points of the query may fall on one of the photo's.
    return 0 if warp is None else len(np.unique(end[fits.ravel() > 0].round(), axis=0))
