"""Lays a clip along a video, starting from some of its frames that were found there."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool

from one_jax.io.videos import Video
from one_jax.pixels.tracking import UNIT_SQUARE, Grid, warp_between
from one_jax.pixels.warps import Points, Warp, area, mapped

# A frame may have been found this many seconds from its place, where little moves.
_SLACK = 5
_STEP, _FINE_STEP, _ALIGNED_SECONDS, _MOST_SAMPLES = 0.2, 1 / 30, 10, 3000
_SIDE, _GRID_PIXELS = 200, 6000
# Two frames are the same from this correlation on. A match goes on through a gap of this long.
_SAME, _GAP = 0.5, 1


class Hit(NamedTuple):
    """A frame of the clip, the video's that it matches, and what they share, in fractions."""

    clip_time: float
    time: float
    clip_outline: Points
    outline: Points


class Placement(NamedTuple):
    """The clip from `clip_start` on is the video from `start` to `end`, by that `hit`."""

    start: float
    end: float
    clip_start: float
    correlation: float
    hit: Hit

    @property
    def clip_end(self) -> float:
        return self.clip_start + self.end - self.start

    @property
    def merit(self) -> float:
        return (self.end - self.start) * self.correlation


def place_clip(clip: Video, video: Video, hits: Sequence[Hit]) -> list[Placement]:
    """One for each separate stretch of the video, the best first."""
    found = filter(None, (_placed(clip, video, some) for some in _agreeing(hits)))
    kept: list[Placement] = []
    for one in sorted(found, key=lambda own: -own.merit):
        if not any(_gives_way(one, better) for better in kept):
            kept.append(one)
    return kept


def _agreeing(hits: Sequence[Hit]) -> Iterator[list[Hit]]:
    """Those that put the clip at about one place."""
    waiting = list(hits)
    while waiting:
        offsets = [
            abs(own.time - own.clip_time - waiting[0].time + waiting[0].clip_time)
            for own in waiting
        ]
        yield [own for own, offset in zip(waiting, offsets, strict=True) if offset <= _SLACK / 2]
        waiting = [own for own, offset in zip(waiting, offsets, strict=True) if offset > _SLACK / 2]


def _gives_way(one: Placement, better: Placement) -> bool:
    """To the same stretch, or to a clearly closer place for the same part of the clip."""
    half = (one.end - one.start) / 2
    in_video = min(one.end, better.end) - max(one.start, better.start)
    in_clip = min(one.clip_end, better.clip_end) - max(one.clip_start, better.clip_start)
    is_worse = 1 - one.correlation > 1.5 * (1 - better.correlation) or one.merit < better.merit / 2
    return in_video > half or (in_clip > half and is_worse)


def _placed(clip: Video, video: Video, hits: list[Hit]) -> Placement | None:
    widest = max(hits, key=lambda own: area(own.clip_outline))
    box = np.r_[widest.clip_outline.min(axis=0), widest.clip_outline.max(axis=0)].clip(0, 1)
    warps = [warp_between(own.clip_outline, own.outline) for own in hits] + [np.eye(3)]
    spans = np.sqrt([area(own) for own in (widest.clip_outline, mapped(warps[0], UNIT_SQUARE))])
    sizes = [
        np.multiply(own.size, min(1, _SIDE / max(span, 0.25) / max(own.size)))
        for own, span in zip((clip, video), spans, strict=True)
    ]
    grid = Grid(sizes[0][::-1], box, _GRID_PIXELS)

    def details(of_video: bool, times: np.ndarray, own: Sequence[Warp]) -> Iterator[np.ndarray]:
        source = video if of_video else clip
        for frame in source.at(times):
            grey = source.planes(frame, sizes[of_video])
            yield np.array([grid.detail(grey, warp) for warp in own], np.float16)

    guess, first = hits[0].time - hits[0].clip_time, hits[0].clip_time
    start = np.clip(first - _ALIGNED_SECONDS / 2, 0, max(clip.duration - _ALIGNED_SECONDS, 0))
    times = np.arange(start, min(start + _ALIGNED_SECONDS, clip.duration), _STEP) + _FINE_STEP / 2
    own = np.vstack(list(details(False, times, warps[-1:]))).astype(np.float32)
    around = np.arange(times[0] + guess - _SLACK, times[-1] + guess + _SLACK, _FINE_STEP)
    scores, inside = (
        np.zeros((len(around), len(warps), len(own))),
        (around >= 0) & (around < video.duration),
    )
    scores[inside] = [
        seen.astype(np.float32) @ own.T for seen in details(True, around[inside], warps)
    ]
    steps = np.arange(len(times)) * round(_STEP / _FINE_STEP)
    shifts = np.arange(len(around) - steps[-1])
    totals = scores[shifts[:, None] + steps, :, np.arange(len(times))].clip(0).sum(axis=1)
    shift, best = np.unravel_index(totals.argmax(), totals.shape)
    offset = around[shift] - times[0]

    start, stop = max(0, -offset), min(clip.duration, video.duration - offset)
    step = max(_STEP, (stop - start) / _MOST_SAMPLES)
    if not len(times := np.arange(start + _FINE_STEP / 2, stop, step)):
        return None
    pairs = details(False, times, warps[-1:]), details(True, times + offset, [warps[best]])
    alike = np.array([np.vdot(a.astype("f4"), b.astype("f4")) for a, b in zip(*pairs, strict=True)])
    runs = _runs(alike > _SAME, max(1, round(_GAP / step)))
    held = [
        (a, b)
        for a, b in runs
        if any(times[a] - step <= h.clip_time <= times[b] + step for h in hits)
    ]
    if not held:
        return None
    a, b = max(held, key=lambda run: run[1] - run[0])
    start = times[a] - step / 2 if a else start
    stop = times[b] + step / 2 if b + 1 < len(times) else stop
    hit = hits[best] if best < len(hits) else widest
    ends: Any = np.round([max(start + offset, 0), stop + offset, start], 3).tolist()
    return Placement(ends[0], ends[1], ends[2], float(alike[a : b + 1].mean()), hit)


def _runs(flags: Bool[np.ndarray, " samples"], gap: int) -> list[tuple[int, int]]:
    """The first and last of each."""
    places = np.flatnonzero(flags)
    runs = np.split(places, np.flatnonzero(np.diff(places) > gap + 1) + 1)
    return [(int(own[0]), int(own[-1])) for own in runs if len(own)]
