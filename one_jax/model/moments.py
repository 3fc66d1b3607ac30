"""From the kept frames that a query matches to the moments that it was taken at."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from one_jax.io.images import UnreadableImageError
from one_jax.io.videos import Video
from one_jax.lazy import DECODERS, prefetched
from one_jax.model.checking import Prepared
from one_jax.model.proposers import Proposal
from one_jax.model.timeline import Timeline
from one_jax.pixels.tracking import UNIT_SQUARE, Grey, Tracker, warp_between
from one_jax.pixels.verifier import Evidence, Verifier
from one_jax.pixels.warps import Points, Warp, area, mapped

# Of consecutive frames, so many are verified. Beyond their windows, so many are looked through.
_FRAMES_A_RUN, _TRACKED_FRAMES = 3, 300
# Around a frame, a picture that stands still is looked at for this long, in up to so many frames.
_SECONDS_BEFORE, _SECONDS_AFTER, _SAMPLES, _RATE = 6, 24, 180, 30
# A stretch goes on through a shorter gap.
_LEAST_GAP = 2
_PART_SIDE, _LONGEST_SIDE = 260, 720
# A frame is as likely as the best if it leaves so many times as much unexplained, plus this.
_TIE_RATIO, _TIE_MARGIN = 1.4, 0.005
# A still that lies within this share of the middle, or this many radians of level, was cut so.
_CENTRED, _LEVEL = 0.006, 0.005


class Moment(NamedTuple):
    time: float
    evidence: Evidence


class _Seed(NamedTuple):
    """A kept frame, and where a part of the query lies in it, in fractions."""

    row: int
    warp: Warp
    outline: Points
    evidence: Evidence | None = None


@dataclass(frozen=True)
class Footage:
    """A gallery's videos. `open` gives the one that has the frame in a row."""

    timeline: Timeline
    open: Callable[[int], AbstractContextManager[Video]]

    def thinned(self, proposal: Proposal) -> Proposal:
        """So that one shot does not take up all the checks."""
        sure, rest = proposal.rows[: proposal.sure], proposal.rows[proposal.sure :]
        sure, rest = (self.timeline.thinned(own, _FRAMES_A_RUN) for own in (sure, rest))
        return proposal._replace(rows=[*sure, *rest], sure=len(sure))

    def moments(
        self,
        verifier: Verifier,
        picture: Image.Image,
        photos: Callable[..., Prepared],
        done: Mapping[int, Evidence | None],
        proposals: Sequence[Proposal],
    ) -> dict[int, Moment]:
        """One for each stretch, by the row of a frame near it. `done` are the checks so far."""
        look, grey = next(verifier.looks(picture)), np.asarray(picture.convert("L"))

        def shows(row: int, warp: Warp) -> bool:
            with suppress(UnreadableImageError):
                return row not in done and bool(
                    verifier.confirm(look, photos(row, None).made, warp)
                )
            return False

        timeline, seeds = self.timeline, defaultdict(list)
        for row, found in done.items():
            # Of a Live Photo, the still is enough.
            if found and timeline.is_frame(row) and not done.get(timeline.item(row)):
                warp = warp_between(found.query_outline, found.outline)
                seeds[timeline.video[row]].append(_Seed(row, warp, found.query_outline, found))
        stretches = [some for own in seeds.values() for some in self._stretches(own, shows)]
        # What moves may be in no kept frame as the query has it.
        for row, guess in self._likely(proposals, done):
            if timeline.video[row] not in seeds:
                stretches.append(
                    seeds.setdefault(timeline.video[row], [_Seed(row, guess, UNIT_SQUARE)])
                )

        def sought(stretch: list[_Seed]) -> Moment | None:
            first = stretch[0]
            kept = first.evidence and Moment(float(timeline.time[first.row]), first.evidence)
            with suppress(UnreadableImageError), self.open(first.row) as video:
                time, warp, frame = self._best_frame(video, grey, stretch)
                shown = verifier.prepare(Image.fromarray(frame))
                if found := verifier.confirm(look, shown, warp):
                    return Moment(time, found)
            return kept

        best = prefetched(sought, stretches, workers=min(DECODERS, 4), ahead=len(stretches))
        return {own[0].row: one for own, one in zip(stretches, best, strict=True) if one}

    def _stretches(
        self, seeds: list[_Seed], shows: Callable[[int, Warp], bool]
    ) -> Iterator[list[_Seed]]:
        """Of one video. Each has its best frames first."""
        timeline, seeds = self.timeline, sorted(seeds, key=lambda own: self.timeline.time[own.row])
        stretches = [[seeds[0]]]
        for last, seed in itertools.pairwise(seeds):
            between = timeline.between(last.row, seed.row)
            is_long = between and timeline.time[seed.row] - timeline.time[between[0]] >= _LEAST_GAP
            if is_long and not shows(between[len(between) // 2], last.warp):
                stretches.append([])
            stretches[-1].append(seed)
        return (sorted(own, key=lambda seed: -_strength(seed)) for own in stretches)

    def _likely(
        self, proposals: Sequence[Proposal], done: Mapping[int, Evidence | None]
    ) -> Iterator[tuple[int, Warp]]:
        for proposal in proposals:
            tried = 0 if any(done.values()) else proposal.tried
            for row in proposal.rows[: proposal.sure or tried]:
                is_open = self.timeline.is_frame(row) and not done.get(self.timeline.item(row))
                if is_open and row in done and row in (proposal.guesses or {}):
                    yield row, (proposal.guesses or {})[row]

    def _best_frame(
        self, video: Video, query: Grey, seeds: list[_Seed]
    ) -> tuple[float, Warp, Grey]:
        timeline, first = self.timeline, seeds[0]
        if not first.evidence:  # A guess is in units of the frame's longer side.
            first = first._replace(
                warp=np.diag([*np.divide(max(video.size), video.size), 1]) @ first.warp
            )
        outline = max((own.outline for own in seeds), key=area)
        # A query that is nearly all shared lay wholly within its own frame.
        tracker = Tracker(query, UNIT_SQUARE if area(outline) > 0.5 else outline)
        span = np.sqrt(area(mapped(first.warp, outline) * video.size))
        size = np.multiply(
            video.size, min(1, _PART_SIDE / max(span, 1), _LONGEST_SIDE / min(video.size))
        )
        waiting = {own.row: own.warp for own in (first, *seeds[1:_FRAMES_A_RUN])}
        seen, visited = dict[float, tuple[float, Warp]](), set[int]()
        while waiting and (len(visited) <= _FRAMES_A_RUN or len(seen) < _TRACKED_FRAMES):
            visited.add(row := next(iter(waiting)))
            frames, now = self._window(video, row, size, seen), timeline.time[row]
            warp = waiting.pop(row)
            for times in (
                sorted(t for t in frames if t >= now),
                sorted(t for t in frames if t < now)[::-1],
            ):
                seen |= zip(times, tracker.follow((frames[t] for t in times), warp), strict=True)
            tied = _tied(seen)
            for near in set(timeline.neighbours(row)) - visited:
                nearest = min(seen, key=lambda time: abs(time - timeline.time[near]))
                if tied[0] - 0.2 <= nearest <= tied[-1] + 0.2:
                    waiting = {near: seen[nearest][1]} | waiting
        time = _likeliest(tied, seen)
        return time, seen[time][1], video.planes(next(video.at([time])), size)

    def _window(
        self, video: Video, row: int, size: np.ndarray, seen: Mapping[float, object]
    ) -> dict[float, Grey]:
        """The frames around a kept one, but for those that have been `seen`."""
        (start, stop), now = self.timeline.window(row), self.timeline.time[row]
        start, stop = max(start, now - _SECONDS_BEFORE), min(stop, now + _SECONDS_AFTER)
        step = max(1 / _RATE, (stop - start) / _SAMPLES)
        times = np.sort(np.r_[np.arange(start + step / 2, stop, step), now])
        if seen:
            known = np.array(sorted(seen))
            after = known[np.searchsorted(known, times).clip(max=len(known) - 1)]
            times = times[(after < times) | (after > times + 2 * step)]
        frames = itertools.groupby(video.at(times), lambda frame: frame.time)
        return {time: video.planes(next(own), size) for time, own in frames if time not in seen}


def _strength(seed: _Seed) -> float:
    return seed.evidence.correlation * area(seed.outline) if seed.evidence else 0


def _tied(seen: Mapping[float, tuple[float, Warp]]) -> list[float]:
    """The times around the best that cannot be told from it, as in a pan or a pause."""
    times = sorted(seen)
    scores = np.array([seen[time][0] for time in times])
    best = int(scores.argmax())
    is_worse = 1 - scores > _TIE_RATIO * (1 - scores[best]) + _TIE_MARGIN
    start = np.flatnonzero(np.r_[True, is_worse[:best]])[-1]
    return times[start : best + int(np.r_[is_worse[best:], True].argmax())]


def _likeliest(tied: list[float], seen: Mapping[float, tuple[float, Warp]]) -> float:
    """The middle one, of those in which the query lies as a plain crop would."""
    corners = {time: mapped(seen[time][1], UNIT_SQUARE) for time in tied}
    tied = [t for t in tied if np.abs(corners[t][1] - corners[t][0]).min() < _LEVEL] or tied
    tied = [t for t in tied if np.abs(corners[t].mean(axis=0) - 0.5).max() < _CENTRED] or tied
    return tied[len(tied) // 2]
