"""Searches with a clip: for some of its frames, and then along the videos that have them."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from one_jax.collection.snapshot import Snapshot
from one_jax.io.images import UnreadableImageError, cut_box
from one_jax.io.keyframes import keyframes
from one_jax.io.pictures import opened_video
from one_jax.io.videos import Video
from one_jax.lazy import batched
from one_jax.model.clips import Hit, Placement, place_clip
from one_jax.model.pictures import QUERY_SIDE
from one_jax.progress import count_up
from one_jax.report.results import Match, Query, SearchResult

MAX_FRAMES, _AT_A_TIME = 24, 3


def clip_result(
    snapshot: Snapshot,
    query: Query,
    top_k: int,
    search: Callable[[Image.Image], SearchResult],
    progress: bool,
) -> SearchResult:
    """`search` asks with one frame."""
    results, placed = list[SearchResult](), list[tuple[Placement, Match]]()
    with opened_video(query.image) as clip:
        times = _spread(clip)

        def is_open(time: float) -> bool:
            return not any(own.clip_start <= time <= own.clip_end for own, _ in placed)

        asked = count_up(
            filter(is_open, times[:MAX_FRAMES]), "searching", show=progress, unit="frame"
        )
        for some in batched(iter(asked), _AT_A_TIME):
            hits = defaultdict[object, list[tuple[float, Match]]](list)
            for time in some:
                picture = clip.picture(next(clip.at([time])), None if query.box else QUERY_SIDE)
                results.append(search(cut_box(picture, query.box) if query.box else picture.image))
                for match in results[-1].matches:
                    if match.verified and match.time is not None:
                        hits[match.id].append((time, match))
            for own in hits.values():
                placed += _placed(snapshot, clip, own)
        unsearched = sum(map(is_open, times[MAX_FRAMES:]))
    return _merged(results, placed, unsearched, top_k)


def _spread(clip: Video) -> list[float]:
    """The times of its distinct frames, in an order whose start covers it evenly."""
    waiting = np.unique([frame.time for frame in keyframes(clip)])
    chosen = [share * clip.duration for share in (0.5, 0.15, 0.85)]
    for _ in range(min(len(waiting), MAX_FRAMES - len(chosen))):
        furthest = np.abs(np.subtract.outer(waiting, chosen)).min(axis=1).argmax()
        chosen, waiting = [*chosen, float(waiting[furthest])], np.delete(waiting, furthest)
    return chosen + waiting.tolist()


def _placed(
    snapshot: Snapshot, clip: Video, found: list[tuple[float, Match]]
) -> Iterator[tuple[Placement, Match]]:
    def shares(outline: Any, size: Any) -> np.ndarray:
        return np.divide(outline, size)

    hits = [
        Hit(
            time, own.time or 0, shares(own.query_outline, clip.size), shares(own.outline, own.size)
        )
        for time, own in found
    ]
    entry = snapshot.catalog.entry(found[0][1].id or 0)
    with suppress(UnreadableImageError), opened_video(snapshot.roots.file(entry.path)) as video:
        for one in place_clip(clip, video, hits):
            match = next(own for hit, (_, own) in zip(hits, found, strict=True) if hit is one.hit)
            times: Any = {"time": one.start, "until": one.end, "frame_time": match.time}
            yield one, dataclasses.replace(match, query_time=one.clip_start, **times)


def _merged(
    results: list[SearchResult], placed: list[tuple[Placement, Match]], unsearched: int, top_k: int
) -> SearchResult:
    """The stretches, then what single frames have matched, and then the first one's look-alikes."""
    matches = [match for _, match in sorted(placed, key=lambda own: -own[0].merit)]
    single = (match for own in results for match in own.matches if match.verified)
    for match in (*single, *results[0].matches):
        matches += (
            [match] if all((own.id, own.page) != (match.id, match.page) for own in matches) else []
        )
    is_found, name = any(own.found for own in results), results[0].query.name
    unchecked = {path: why for own in results for path, why in own.scope.unchecked.items()}
    if not all(name in own.scope.unchecked for own in results):  # Some frames may be blank.
        unchecked.pop(name, None)
    scope = dataclasses.replace(results[0].scope, unchecked=unchecked, unsearched=unsearched)
    return SearchResult(results[0].query, matches[:top_k], is_found or not unchecked, scope=scope)
