"""Finds the indexed videos that share most of one of them, though trimmed, tinted or stamped."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from one_jax.collection.duplicates.files import File
from one_jax.collection.snapshot import Snapshot
from one_jax.engine.neighbours import Neighbourhood, Views
from one_jax.io.images import UnreadableImageError
from one_jax.io.pictures import opened_video
from one_jax.model.clips import Hit, place_clip
from one_jax.model.moments import Footage
from one_jax.model.rerank import stored_vectors
from one_jax.pixels.verifier import Verifier
from one_jax.progress import track

_NEIGHBOURS, _MIN_COSINE, _TRIED, _LEAST_SHARE = 4, 0.3, 3, 0.5


def similar_videos(
    snapshot: Snapshot, videos: Mapping[int, File], verifier: Verifier, photos: Any, progress: bool
) -> Iterator[tuple[int, int, float]]:
    """The rows of two covers, and their distance. `videos` are by those rows."""
    if not (timeline := snapshot.timeline) or len(videos) < 2:
        return
    covers = {timeline.video[row]: row for row in videos}
    rows = np.flatnonzero(timeline.of_videos(videos))
    views = Views(np.asarray(stored_vectors(snapshot.model.index, rows)), timeline.video[rows])
    nearest, cosines = Neighbourhood(views, len(rows)).nearest(views, _NEIGHBOURS)
    frames = defaultdict(list)
    for place, rank in sorted(
        np.argwhere(cosines > _MIN_COSINE).tolist(), key=lambda own: -cosines[*own]
    ):
        both = rows[place], rows[nearest[place, rank]]
        short, long = sorted(both, key=lambda row: (timeline.length[row], timeline.video[row]))
        frames[covers[timeline.video[short]], covers[timeline.video[long]]].append((short, long))
    footage = Footage(timeline, lambda row: opened_video(snapshot.picture(row)))
    for pair in track(
        frames, len(frames), "comparing videos", show=progress and len(frames) > 3, unit="pair"
    ):
        with suppress(UnreadableImageError):
            for short, long in list(dict.fromkeys(frames[pair]))[:_TRIED]:
                if hits := _hits(snapshot, footage, verifier, photos, short, long):
                    with footage.open(short) as clip, footage.open(long) as video:
                        placed = place_clip(clip, video, hits)
                    if (
                        placed
                        and placed[0].end - placed[0].start >= _LEAST_SHARE * timeline.length[short]
                    ):
                        yield *pair, 1 - placed[0].correlation
                        break


def _hits(
    snapshot: Snapshot, footage: Footage, verifier: Verifier, photos: Any, short: int, long: int
) -> list[Hit]:
    if not (found := verifier.compare(photos(short).made, photos(long).made)):
        return []
    picture, time = (
        snapshot.picture(short).read(verifier.photo_side).image,
        footage.timeline.time[short],
    )
    moments = footage.moments(verifier, picture, photos, {long: found}, [])
    return [
        Hit(time, own.time, own.evidence.query_outline, own.evidence.outline)
        for own in moments.values()
    ]
