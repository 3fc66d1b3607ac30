"""Pairs the videos that may be copies, and compares every frame of each pair."""

import logging
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from one_jax.collection.duplicates.candidates import Pairs
from one_jax.collection.duplicates.comparisons import UNCOMPARED, Comparisons, Likeness, Losses
from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.sounds import holds_sound
from one_jax.errors import InputError, import_extra
from one_jax.io.depth import DEPTH
from one_jax.io.images import UnreadableImageError, opened
from one_jax.io.metadata import Fact
from one_jax.io.pictures import opened_video
from one_jax.io.tracks import Contents, read_contents
from one_jax.io.videos import VIDEO_FORMAT, Frame, Video
from one_jax.lazy import DECODERS, prefetched
from one_jax.pixels.copies import Comparison
from one_jax.pixels.losses import DETAIL
from one_jax.pixels.reencoding import FrameGaps
from one_jax.progress import count_up, track

log = logging.getLogger(__name__)

# Copies are equally long within so many seconds, and their frames lie within so many.
_SAME_LENGTH, _SAME_TIME = 0.25, 0.05
_SKETCH_TIMES, _SKETCH_LEVELS, _NEIGHBOURS = (0.01, 0.51, 1.01), 10, 4
_SIDE, _DETAIL_EVERY, _QUICK_FILES = 480, 8, 20
# From this multiple of what compression explains, it is another video, and not a variant.
_ANOTHER = 2
# A copy has lost detail: it has fewer bytes and differs by so many levels, or has far fewer.
_MORE_DETAIL, _VISIBLE_NOISE, _MORE_BYTES = 1.02, 1.1, 1.4
# If the detail that they share is so much stronger, it may be sharpened. A reduction softens too.
_SHARPENED, _SHARPENED_OR_LARGER = 1.005, 1.14
# By the share of its width that the smaller has, what a video must show beyond that one.
_SHARES, _LEAST_BEYOND = (0.5, 0.67, 0.9), (0.075, 0.02, 0)


def video_pairs(files: Sequence[File], threshold: float, progress: bool) -> Pairs:
    """As `candidate_pairs`: those of one length and shape whose first second is alike."""
    try:
        import_extra("av", extra="videos")
    except InputError as error:
        if len(files) > 1:
            log.warning(
                "videos are compared by their bytes alone; to find re-encoded ones, %s", error
            )
        return np.zeros((0, 2), int)
    read = prefetched(_sketch, files, workers=DECODERS, ahead=DECODERS)
    show = progress and len(files) > _QUICK_FILES
    lengths = np.array(list(track(read, len(files), "reading", show=show, unit="video")))
    order, pairs = np.argsort(lengths)[: np.isfinite(lengths).sum()], []
    sketches = np.array([files[number].sketch for number in order], np.int16)
    stops = np.searchsorted(lengths[order], lengths[order] + _SAME_LENGTH, side="right")
    for place, stop in enumerate(stops):
        gaps = np.abs(sketches[place + 1 : stop] - sketches[place]).mean(axis=(1, 2, 3))
        nearest = (own for own in np.argsort(gaps)[:_NEIGHBOURS] if gaps[own] < _SKETCH_LEVELS)
        pairs += [sorted(order[[place, place + 1 + own]]) for own in nearest]
    return np.array(pairs, int).reshape(-1, 2)


def _sketch(file: File) -> float:
    """Returns its length, which is infinite if it cannot be read."""
    with suppress(UnreadableImageError), opened_video(file.path) as video:
        frames = video.at(np.add(_SKETCH_TIMES, next(video.frames()).time))
        # FFmpeg gets the range of levels wrong when it reduces by much more.
        greys = np.array([video.planes(own, (128, 128), "yuv444p")[0] for own in frames])
        file.size, file.sketch = video.size, greys.reshape(-1, 16, 8, 16, 8).mean(axis=(2, 4))
        return video.survey()[0]
    return math.inf


class VideoComparisons(Comparisons):
    def __init__(self, threshold: float, progress: bool = False) -> None:
        super().__init__(threshold, progress)
        self._contents: dict[object, Contents] = {}
        self._enlargements: set[tuple[object, object]] = set()

    def losses(self, first: File, second: File) -> Losses:
        like = self.likeness(first, second)
        return like.further if like else ({DETAIL}, {DETAIL})

    def format(self, file: File) -> str:
        return VIDEO_FORMAT if file.content in self._contents else ""

    def seems_enlarged(self, file: File, other: File) -> bool:
        return (
            bool(self.likeness(file, other)) and (file.content, other.content) in self._enlargements
        )

    def facts(self, file: File) -> set[Fact] | None:
        return self._contents[file.content].facts if self.format(file) else None

    def _compare(self, first: File, second: File) -> Likeness | None:
        shapes = [math.log(own.size[0] / own.size[1]) for own in (first, second)]
        if abs(shapes[0] - shapes[1]) > 0.02:
            return None
        with opened_video(first.path) as one, opened_video(second.path) as other:
            videos, counts = (one, other), [own.survey()[2] for own in (one, other)]
            # Each frame of the one with fewer is sought in the other.
            step = 1 if counts[0] <= counts[1] else -1
            if not (gaps := self._gaps(videos[::step][0], videos[::step][1], min(counts))):
                return None
            contents = [self._read(*own) for own in zip((first, second), videos, strict=True)]
            further: Losses = set(), set()
            for own, kept in (0, 1), (1, 0):
                share, side = videos[own].size[0] / videos[kept].size[0], kept if step == 1 else own
                has = {
                    "further frames": counts[own] > counts[kept],
                    "sound": not holds_sound(
                        videos[kept], contents[kept], videos[own], contents[own]
                    ),
                    DEPTH: bool(np.greater(contents[own].colours, contents[kept].colours).any()),
                    UNCOMPARED: not gaps.is_whole,
                    "what may be an edit": gaps.edit > 1,
                    DETAIL: not _is_made_from(contents[own], contents[kept], share, gaps, side),
                }
                if share < 1 and gaps.beyond < np.interp(share, _SHARES, _LEAST_BEYOND):
                    self._enlargements.add(
                        ((first, second)[kept].content, (first, second)[own].content)
                    )
                further[own].update(what for what, holds in has.items() if holds)
        whole: Any = np.eye(3), (1.0, 1.0), (False, False), None, math.inf
        return Likeness(Comparison(min((gaps.noise / 64) ** 2, 1), gaps.edit, *whole), further)

    def _read(self, file: File, video: Video) -> Contents:
        if file.content not in self._contents:
            with opened(file.path) as data:
                self._contents[file.content] = read_contents(video, data)
        return self._contents[file.content]

    def _gaps(self, fewer: Video, more: Video, frame_count: int) -> FrameGaps | None:
        full, gaps = min(fewer.size, more.size), FrameGaps()
        size = np.multiply(full, min(1, _SIDE / max(full)))
        others, near, shift = more.frames(), deque[tuple[Frame, np.ndarray]](), None
        frames = count_up(fewer.frames(), "comparing frames", show=self._progress, unit="frame")
        compared = 0
        for compared, frame in enumerate(frames, 1):
            while not near or near[-1][0].time < frame.time + (shift or 0) + _SAME_TIME:
                if (other := next(others, None)) is None:
                    break
                near.append((other, more.planes(other, size, "yuv444p")))
                shift = other.time - frame.time if shift is None else shift
            while len(near) > 1 and near[1][0].time <= frame.time + (shift or 0) - _SAME_TIME:
                near.popleft()
            chosen = gaps.add(fewer.planes(frame, size, "yuv444p"), [own for _, own in near])
            if gaps.spot > _ANOTHER:
                return None
            if compared % _DETAIL_EVERY == 1:
                pair = (fewer, frame), (more, near[chosen][0])
                gaps.add_detail(
                    video.planes(own, full, "yuv444p", "LANCZOS")[0] for video, own in pair
                )
                video, own = max(pair, key=lambda one: one[0].size)
                if video.size != full:
                    gaps.add_spectrum(video.planes(own, video.size), full[0] / video.size[0])
        # One that the decoder passed over may hold anything.
        gaps.is_whole = compared >= frame_count
        return gaps if gaps.edit <= _ANOTHER else None


def _is_made_from(own: Contents, kept: Contents, share: float, gaps: FrameGaps, side: int) -> bool:
    """It has that `share` of the kept one's width, which is that `side` of the gaps."""
    if own.picture.digest == kept.picture.digest:
        return True
    (ratio, strength), sizes = gaps.detail(side), kept.picture.bytes / own.picture.bytes
    if share > 1 or ratio <= _MORE_DETAIL or sizes <= 1:
        return False
    if share == 1:
        return strength < _SHARPENED and (gaps.noise > _VISIBLE_NOISE or sizes > _MORE_BYTES)
    is_finer = gaps.beyond >= np.interp(share, _SHARES, _LEAST_BEYOND)
    return bool(is_finer and strength < _SHARPENED_OR_LARGER and gaps.noise > _VISIBLE_NOISE)
