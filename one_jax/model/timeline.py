"""Which of a gallery's images are frames of videos, so that a video is listed once a stretch."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

_DEEPER, _DEEPEST = 4, 2048
# A further stretch must stand out from the frames between by this share of the ranking's range.
_PROMINENCE = 0.5


class Timeline:
    """A frame's `position` counts through all the videos, with one left out between two.

    Args:
        images: how many the gallery has.
        rows: the frames' numbers among them.
        videos: a number for each frame's video.
        times: in seconds.
        lengths: of each frame's video.
        stills: for the video of a Live Photo, the row of its still.
    """

    def __init__(
        self,
        images: int,
        rows: Int[np.ndarray, " frames"],
        videos: Int[np.ndarray, " frames"],
        times: Float[np.ndarray, " frames"],
        lengths: Float[np.ndarray, " frames"],
        stills: Mapping[int, int],
    ) -> None:
        order = np.lexsort((times, videos))
        places = np.arange(len(order)) + np.unique(videos[order], return_inverse=True)[1] + 1
        self.position, self.video = np.full((2, images), -1)
        self.position[rows[order]], self.video[rows] = places, videos
        self._row, self.stills = np.full(places.max(initial=0) + 2, -1), stills
        self._row[places] = rows[order]
        self.time, self.length = np.zeros((2, images))
        self.time[rows], self.length[rows] = times, lengths

    def is_frame(self, row: int) -> bool:
        return bool(self.video[row] >= 0)

    def item(self, row: int) -> int:
        """Equal for the frames of a video, and for both parts of a Live Photo."""
        video = int(self.video[row])
        return int(row) if video < 0 else self.stills.get(video, -1 - video)

    def of_videos(self, rows: Iterable[int]) -> Bool[np.ndarray, " images"]:
        return np.isin(self.video, [self.video[row] for row in rows if self.is_frame(row)])

    def neighbours(self, row: int) -> list[int]:
        """The frames before and after it, where it has them."""
        return [int(own) for own in self._row[self.position[row] + np.array([-1, 1])] if own >= 0]

    def window(self, row: int) -> tuple[float, float]:
        """From the frame before it to the frame after it, or the video's ends."""
        before, after = self._row[self.position[row] + np.array([-1, 1])]
        start = self.time[before] if before >= 0 else 0
        return float(start), float(self.time[after] if after >= 0 else self.length[row])

    def between(self, first: int, second: int) -> list[int]:
        start, stop = sorted(self.position[[first, second]])
        return list(self._row[start + 1 : stop].tolist())

    def thinned(self, rows: Sequence[int], most: int) -> list[int]:
        """Without all but the first few of each run of consecutive frames."""
        places = np.sort(self.position[list(rows)])
        run_of = dict(zip(places, np.cumsum(np.diff(places, prepend=0) > 1), strict=True))
        seen, kept = Counter[int](), []
        for row in rows:
            seen[run := run_of[self.position[row]]] += 1
            kept += [row] if seen[run] <= most or not self.is_frame(row) else []
        return kept

    def stretches(self, rows: Sequence[int], distances: Sequence[float]) -> list[int]:
        """The places in a ranking that are worth listing: of a video, the best of each stretch."""
        known = dict(zip(self.position[list(rows)].tolist(), distances, strict=True))
        best, worst = min(distances, default=0), max(distances, default=0)
        listed, kept = dict[int, list[int]](), []

        def is_apart(row: int, other: int, distance: float) -> bool:
            start, stop = sorted(self.position[[row, other]].tolist())
            barrier = max((known.get(own, worst) for own in range(start + 1, stop)), default=best)
            return bool(barrier - distance > _PROMINENCE * (worst - best))

        for number, (row, distance) in enumerate(zip(rows, distances, strict=True)):
            earlier = listed.setdefault(item := self.item(row), [])
            may_recur = item < 0 and worst - distance > _PROMINENCE * (worst - best)
            if not earlier or (may_recur and all(is_apart(row, own, distance) for own in earlier)):
                earlier.append(row)
                kept.append(number)
        return kept

    def look_alikes(
        self,
        first: Sequence[int],
        ranked: Sequence[int],
        distances: Mapping[int, float],
        found: Iterable[int],
    ) -> list[int]:
        """Those that come `first`, then a ranking's stretches, but no video that is `found`."""
        leaders, nearest = (
            {self.item(row): row for row in first[::-1]},
            [distances[r] for r in ranked],
        )
        rest = (ranked[number] for number in self.stretches(ranked, nearest))
        rows = [row for row in first if leaders[self.item(row)] == row]
        rows += [row for row in rest if self.item(row) not in leaders]
        items = set(map(self.item, found))
        return [row for row in rows if self.item(row) not in items]

    def deep_enough(
        self, rank: Callable[[int], Mapping[int, float]], top_k: int
    ) -> Mapping[int, float]:
        """The distances of a ranking that goes on until it has so many files, if it can."""
        depth = top_k * _DEEPER
        while True:
            found = rank(depth)
            if len(found) < depth or depth >= _DEEPEST or len(set(map(self.item, found))) >= top_k:
                return found
            depth *= _DEEPER
