"""Groups what is alike and no copy: the shots of a burst, and crops with their source."""

import math
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from one_jax.collection.duplicates.groups import PREFERRED, CopyFinder, as_copies
from one_jax.engine.neighbours import near_pairs
from one_jax.io.images import UnreadableImageError
from one_jax.model.checking import prepared_photos
from one_jax.model.rerank import stored_vectors
from one_jax.pixels.verification import Verification
from one_jax.pixels.verifier import Evidence
from one_jax.pixels.warps import area
from one_jax.progress import track
from one_jax.report.results import CROP, SIMILAR, Copies

_NEIGHBOURS, _MIN_COSINE = 5, 0.2
# A crop is the same pixels, lies within its source, and leaves out some of it.
_CROP_CORRELATION, _CROP_WITHIN, _CROP_OF_SOURCE = 0.85, 0.85, 0.8
# Two shots of a burst each show most of the other.
_SIMILAR_OVERLAP = 0.5


def find_similar(finder: CopyFinder, rows: list[int], preferred: Collection[int]) -> list[Copies]:
    """Among `rows`, which are one file of each picture."""
    if len(rows) < 2:
        return []
    rows, disk, snapshot = sorted(rows), finder.disk, finder.snapshot
    vectors = np.asarray(stored_vectors(snapshot.model.index, np.array(rows)))
    near = np.unique(near_pairs(vectors[:, None], _NEIGHBOURS), axis=0)
    pairs = [(rows[a], rows[b]) for a, b in near if vectors[a] @ vectors[b] > _MIN_COSINE]
    sets, crops, distances, verifier = DisjointSet(rows), set(), dict[int, float](), Verification()
    photos = prepared_photos(verifier, lambda row, at_least: snapshot.picture(row).read(at_least))
    show = finder.progress and len(pairs) > 50
    for pair in track(pairs, len(pairs), "verifying", show=show, unit="pair"):
        small, large = sorted(pair, key=lambda row: math.prod(disk.entries[row].size))
        found = _relation(verifier, photos, small, large)
        if not found or not all(map(disk.is_intact, pair)):
            continue
        correlation, shares = found.correlation, [area(found.query_outline), area(found.outline)]
        inner = (small, large)[shares[1] > shares[0]]
        cut = max(shares) >= _CROP_WITHIN and min(shares) <= _CROP_OF_SOURCE
        if is_crop := cut and correlation >= _CROP_CORRELATION:
            crops.add(inner)
        if is_crop or min(shares) >= _SIMILAR_OVERLAP:
            sets.merge(small, large)
            distances[small] = max(distances.get(small, 0.0), 1 - correlation)

    def merit(row: int) -> tuple[bool, bool, int, int]:
        entry = disk.entries[row]
        return row in preferred, row not in crops, math.prod(entry.size), entry.stamp.size

    groups = []
    for members in (sorted(s, key=merit, reverse=True) for s in sets.subsets() if len(s) > 1):
        kinds = [CROP if row in crops else SIMILAR for row in members[1:]]
        reason = "the whole picture" if CROP in kinds else "the largest"
        reason = PREFERRED if members[0] in preferred else reason
        distance = max(distances.get(member, 0.0) for member in members)
        groups.append(as_copies(finder, members, kinds, reason, distance))
    return groups


def _relation(verifier: Verification, photos: Any, first: int, second: int) -> Evidence | None:
    with suppress(UnreadableImageError):
        return verifier.compare(photos(first).made, photos(second).made)
    return None
