"""Groups what is alike and no copy: the shots of a burst, and crops with their source."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.groups import Group
from one_jax.collection.duplicates.reasons import PREFERRED
from one_jax.collection.duplicates.similar_videos import similar_videos
from one_jax.collection.roots import printed
from one_jax.collection.snapshot import Snapshot
from one_jax.engine.neighbours import Neighbourhood, Views
from one_jax.io.images import UnreadableImageError
from one_jax.model.checking import prepared_photos
from one_jax.model.rerank import stored_vectors
from one_jax.pixels.verification import Verification
from one_jax.pixels.verifier import Evidence
from one_jax.pixels.warps import area
from one_jax.progress import track
from one_jax.report.results import CROP, KEEP, SIMILAR, Copies

_NEIGHBOURS, _MIN_COSINE = 5, 0.2
# A crop is the same pixels, lies within its source, and leaves out some of it.
_CROP_CORRELATION, _CROP_WITHIN, _CROP_OF_SOURCE = 0.85, 0.85, 0.8
# Two shots of a burst each show most of the other.
_SIMILAR_OVERLAP = 0.5


def find_similar(
    snapshot: Snapshot, files: Sequence[File], progress: bool
) -> list[tuple[Copies, Group]]:
    """Among the indexed photos and videos of `files`, which are no copies of each other."""
    # Further names of one file have its content.
    unique = {file.content: file for file in sorted(files, key=lambda f: not f.path.is_symlink())}
    known = {file.row: file for file in unique.values() if file.row is not None}
    pairs = _near_pairs(snapshot, sorted(row for row in known if known[row].is_picture))
    sets, crops, distances, verifier = DisjointSet(known), set(), dict[int, float](), Verification()
    photos = prepared_photos(verifier, lambda row, at_least: snapshot.picture(row).read(at_least))
    show = progress and len(pairs) > 50
    for pair in track(pairs, len(pairs), "verifying", show=show, unit="pair"):
        small, large = sorted(pair, key=lambda row: math.prod(known[row].size))
        found = _relation(verifier, photos, small, large)
        if not found or not all(known[row].is_intact() for row in pair):
            continue
        correlation, shares = found.correlation, [area(found.query_outline), area(found.outline)]
        inner = (small, large)[shares[1] > shares[0]]
        cut = max(shares) >= _CROP_WITHIN and min(shares) <= _CROP_OF_SOURCE
        if is_crop := cut and correlation >= _CROP_CORRELATION:
            crops.add(inner)
        if is_crop or min(shares) >= _SIMILAR_OVERLAP:
            sets.merge(small, large)
            distances[small] = max(distances.get(small, 0.0), 1 - correlation)

    videos = {row: file for row, file in known.items() if file.is_video}
    for short, long, distance in similar_videos(snapshot, videos, verifier, photos, progress):
        if known[short].is_intact() and known[long].is_intact():
            sets.merge(short, long)
            distances[short] = max(distances.get(short, 0.0), distance)

    def merit(row: int) -> tuple[bool, bool, int, int, int]:
        file, seconds = known[row], round(snapshot.rows.entry(row).length or 0) * (row in videos)
        return file.is_preferred, row not in crops, seconds, math.prod(file.size), file.stamp.size

    groups = []
    for members in (sorted(s, key=merit, reverse=True) for s in sets.subsets() if len(s) > 1):
        group = Group(known[members[0]])
        for file in map(known.__getitem__, members[1:]):
            if group.admits(file, as_spare=False):
                group.add(file, as_spare=False)
        if group.variants:
            distance = max(distances.get(member, 0.0) for member in members)
            groups.append((_as_copies(group, crops, distance), group))
    return groups


def _near_pairs(snapshot: Snapshot, rows: list[int]) -> list[tuple[int, int]]:
    if len(rows) < 2:
        return []
    vectors = np.asarray(stored_vectors(snapshot.model.index, np.array(rows)))
    views = Views(vectors, np.arange(len(rows)))
    nearest, cosines = Neighbourhood(views, len(rows)).nearest(views, _NEIGHBOURS)
    near = np.column_stack([np.nonzero(cosines > _MIN_COSINE)[0], nearest[cosines > _MIN_COSINE]])
    return [(rows[a], rows[b]) for a, b in np.unique(np.sort(near), axis=0)]


def _as_copies(group: Group, crops: set[int], distance: float) -> Copies:
    files = [group.keeper, *group.variants]
    kinds = [CROP if file.row in crops else SIMILAR for file in group.variants]
    reason = (
        "the whole picture"
        if CROP in kinds
        else "the longest"
        if group.keeper.is_video
        else "the largest"
    )
    return Copies(
        [printed(file.path) for file in files],
        [file.size for file in files],
        distance,
        [KEEP, *kinds],
        PREFERRED if group.keeper.is_preferred else reason,
        [file.id for file in files],
        [file.stamp.size for file in files],
        [[] for _ in files],
        [[] for _ in files],
    )


def _relation(verifier: Verification, photos: Any, first: int, second: int) -> Evidence | None:
    with suppress(UnreadableImageError):
        return verifier.compare(photos(first).made, photos(second).made)
    return None
