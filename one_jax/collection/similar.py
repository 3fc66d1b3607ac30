"""Groups what is alike and no copy: the shots of a burst, and crops with their source."""

import math
from collections.abc import Collection

import cv2
import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from one_jax.collection.duplicates import PREFERRED, CopyFinder, worded
from one_jax.engine.neighbours import near_pairs
from one_jax.io.images import UnreadableImageError
from one_jax.model.likeness import mapped
from one_jax.model.pictures import Photos
from one_jax.model.rerank import stored_vectors
from one_jax.model.stages import Verification
from one_jax.model.verification import verify
from one_jax.progress import track
from one_jax.report.results import CROP, SIMILAR, Copies

_NEIGHBOURS, _MIN_COSINE = 5, 0.2
# A crop is the same pixels, lies within its source, and leaves out some of it.
_CROP_CORRELATION, _CROP_WITHIN, _CROP_OF_SOURCE = 0.85, 0.85, 0.8
# Two shots of a burst each show most of the other.
_SIMILAR_OVERLAP = 0.5


def find_similar(finder: CopyFinder, images: list[int], preferred: Collection[int]) -> list[Copies]:
    """Among `images`, which are one file of each picture."""
    if len(images) < 2:
        return []
    ids, disk = np.sort(images), finder.disk
    vectors = np.asarray(stored_vectors(finder.snapshot.model.index, ids))
    near = np.unique(near_pairs(vectors[:, None], _NEIGHBOURS), axis=0)
    pairs = [
        ids[pair].tolist() for pair in near if vectors[pair[0]] @ vectors[pair[1]] > _MIN_COSINE
    ]
    sets, photos, crops, distances = (
        DisjointSet(images),
        Photos(disk.file),
        set(),
        dict[int, float](),
    )
    for pair in track(
        pairs, len(pairs), "verifying", show=finder.progress and len(pairs) > 50, unit="pair"
    ):
        small, large = sorted(pair, key=lambda image: math.prod(disk.entries[image].size))
        if not (found := _relation(photos, small, large)) or not all(map(disk.is_intact, pair)):
            continue
        correlation, shares = found
        inner = (small, large)[shares[1] > shares[0]]
        cut = max(shares) >= _CROP_WITHIN and min(shares) <= _CROP_OF_SOURCE
        if is_crop := cut and correlation >= _CROP_CORRELATION:
            crops.add(inner)
        if is_crop or min(shares) >= _SIMILAR_OVERLAP:
            sets.merge(small, large)
            distances[small] = max(distances.get(small, 0.0), 1 - correlation)

    def merit(image: int) -> tuple[bool, bool, int, int]:
        entry = disk.entries[image]
        return image in preferred, image not in crops, math.prod(entry.size), entry.stamp.size

    groups = []
    for members in (sorted(s, key=merit, reverse=True) for s in sets.subsets() if len(s) > 1):
        kinds = [CROP if image in crops else SIMILAR for image in members[1:]]
        reason = "the whole picture" if CROP in kinds else "the largest"
        reason = PREFERRED if members[0] in preferred else reason
        groups.append(
            worded(finder, members, kinds, reason, max(distances.get(m, 0.0) for m in members))
        )
    return groups


def _relation(photos: Photos, first: int, second: int) -> tuple[float, list[float]] | None:
    """How alike the shared part is, and the share of each picture that it takes up."""
    try:
        own, other = photos.keypoints(first), photos.keypoints(second)
    except UnreadableImageError:
        return None
    if not (found := verify(Verification(), own, own.mirrored(), other)):
        return None
    outlines = mapped(np.linalg.inv(found.warp), found.outline), found.outline
    areas = (cv2.contourArea(outline.astype(np.float32)) for outline in outlines)
    return found.pixels.correlation, [
        area / side.grey.size for area, side in zip(areas, (own, other), strict=True)
    ]
