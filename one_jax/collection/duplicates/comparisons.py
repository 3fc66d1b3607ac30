"""Compares the pixels of files, with every frame and all that is transparent."""

import logging
import math
from collections import OrderedDict
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
from PIL import Image

from one_jax.collection.duplicates.files import File
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.io.compression import Compression, read_compression
from one_jax.io.decoding import Colour, Notes
from one_jax.io.images import UnreadableImageError, later_frames, read_image
from one_jax.io.metadata import Fact
from one_jax.pixels.close_up import CloseUp
from one_jax.pixels.copies import Comparison, compare, compare_at
from one_jax.pixels.losses import DETAIL, Side, losses
from one_jax.progress import count_up

log = logging.getLogger(__name__)

Losses = tuple[set[str], set[str]]

UNCOMPARED = "frames that were not compared"
_CACHED_PIXELS = 2**27
_BLACK = 0, 0, 0
# A picture that shows less of another than this was cropped on purpose.
_LIGHT_CUT = 0.55
# Of a pair of files: the pixels and frames that are read, and the unequal frames that are aligned.
_FRAME_PIXELS, _FRAMES, _ALIGNED_FRAMES = 10**9, 20_000, 60


class Likeness(NamedTuple):
    """Of the first pictures, and what else each file has that the other lacks."""

    found: Comparison
    further: Losses


class _Header(NamedTuple):
    """What is remembered of a picture once its pixels have been let go."""

    notes: Notes = Notes()
    compression: Compression = Compression()
    is_whole: bool = True
    is_grey: bool = False


class Comparisons:
    """For one thread. A pair is compared once, and the latest pictures stay decoded."""

    def __init__(self, threshold: float, progress: bool = False) -> None:
        self._threshold, self._progress = threshold, progress
        self._pictures = OrderedDict[tuple[object, Colour | None], CloseUp]()
        self._headers: dict[object, _Header] = {}
        self._likenesses: dict[tuple[object, object], Likeness | None] = {}
        self._losses: dict[tuple[object, object], Losses] = {}

    def likeness(self, first: File, second: File) -> Likeness | None:
        """None unless they are one picture, within the threshold."""
        if not (first.is_intact() and second.is_intact()):
            return None
        if (key := (first.content, second.content)) not in self._likenesses:
            try:
                like = self._compare(first, second)
            except UnreadableImageError as error:
                log.warning("%s", error)
                like = None
            back = like and Likeness(like.found.reversed(), like.further[::-1])
            self._likenesses |= {key: like, key[::-1]: back}
        return self._likenesses[key]

    def losses(self, first: File, second: File) -> Losses:
        """What each shows that the other is not known to."""
        if (key := (first.content, second.content)) not in self._losses:
            lost: Losses = {DETAIL}, {DETAIL}
            if like := self.likeness(first, second):
                try:
                    own = losses(self._side(first), self._side(second), like.found)
                    lost = own[0] | like.further[0], own[1] | like.further[1]
                except UnreadableImageError as error:
                    log.warning("%s", error)
                # A higher threshold makes larger groups, and no more spares.
                if like.found.distance > DUPLICATE_THRESHOLD:
                    lost = lost[0] | {DETAIL}, lost[1] | {DETAIL}
            self._losses |= {key: lost, key[::-1]: lost[::-1]}
        return self._losses[key]

    def format(self, file: File) -> str:
        """Empty if it has not been decoded, as is the case for a file with only twins."""
        return self._header(file).notes.format

    def seems_enlarged(self, file: File, other: File) -> bool:
        """From the other, where their `losses` do not say so."""
        return False

    def facts(self, file: File) -> set[Fact] | None:
        """What it holds besides its pixels, where comparing it has shown that."""
        return None

    def compression(self, file: File) -> Compression:
        return self._header(file).compression

    def is_grey(self, file: File) -> bool:
        return self._header(file).is_grey

    def _header(self, file: File) -> _Header:
        return self._headers.get(file.content) or _Header()

    def _compare(self, first: File, second: File) -> Likeness | None:
        pair = first, second
        pictures = self._picture(first), self._picture(second)
        # A file that shows nothing may hold what we fail to show, so only its bytes can be trusted.
        if any(own.is_blank for own in pictures):
            return None
        if not (found := compare(*pictures, self._threshold)) or not self._is_alike(found):
            return None
        further: Losses = set(), set()
        clear = [self._is_translucent(file) for file in pair]
        if all(clear):
            sides = self._side(first, _BLACK), self._side(second, _BLACK)
            if not self._add_losses(further, sides, found):
                return None
        elif any(clear):
            further[clear[1]].add("transparency")
        return Likeness(found, further) if self._frames_agree(pair, found, further) else None

    def _is_alike(self, found: Comparison) -> bool:
        leniency = max(1, self._threshold / DUPLICATE_THRESHOLD) ** 2
        shares = [1 if pad else own for own, pad in zip(found.shared, found.padded, strict=True)]
        nested = max(shares) > 0.98 and min(shares) >= _LIGHT_CUT
        close = found.distance <= self._threshold and found.spot <= leniency
        return close and (nested or leniency > 1)

    def _frames_agree(self, pair: tuple[File, File], found: Comparison, further: Losses) -> bool:
        still = "JPEG", "MPO", "RAW"
        if all(self.format(own) in still for own in pair):
            return True
        frames = (() if self.format(own) in still else later_frames(own.path) for own in pair)
        pairs = count_up(
            zip_longest(*frames), "comparing frames", show=self._progress, unit="frame"
        )
        upright, pixels, aligned = np.array_equal(found.warp, np.eye(3)), 0, 0
        for count, (own, other) in enumerate(pairs):
            if own is None or other is None:
                return False
            if own.info.get("duration") != other.info.get("duration"):
                _add_to_both(further, "timing")
            equal = upright and own.size == other.size and own.tobytes() == other.tobytes()
            pixels, aligned = pixels + own.width * own.height, aligned + (not equal)
            if count >= _FRAMES or pixels > _FRAME_PIXELS or aligned > _ALIGNED_FRAMES:
                _add_to_both(further, UNCOMPARED)
                break
            if not equal:
                sides = (
                    Side(CloseUp(f), self.compression(o), f.copy)
                    for f, o in zip((own, other), pair, strict=True)
                )
                if not self._add_losses(further, tuple(sides), found):
                    return False
        return True

    def _add_losses(self, further: Losses, sides: tuple[Side, ...], like: Comparison) -> bool:
        """Of two more pictures, which lie on each other in the same way. False if they differ."""
        found = compare_at(sides[0].picture, sides[1].picture, like.warp, self._threshold)
        if not found or not self._is_alike(found):
            return False
        for own, lost in zip(further, losses(sides[0], sides[1], found), strict=True):
            own |= lost
        return True

    def _is_translucent(self, file: File) -> bool:
        """An alpha channel may be opaque everywhere."""
        if not self._header(file).notes.translucent:
            return False
        return not np.array_equal(self._picture(file).levels, self._picture(file, _BLACK).levels)

    def _side(self, file: File, backdrop: Colour | None = None) -> Side:
        def in_full() -> Image.Image:
            return read_image(file.path, max_pixels=math.inf, backdrop=backdrop).image

        picture, header = self._picture(file, backdrop), self._header(file)
        return Side(picture, header.compression, in_full, header.is_whole)

    def _picture(self, file: File, backdrop: Colour | None = None) -> CloseUp:
        held, key = self._pictures, (file.content, backdrop)
        if key not in held:
            image, size, notes = read_image(file.path, max_pixels=math.inf, backdrop=backdrop)
            held[key] = CloseUp(image)
            if file.content not in self._headers:
                compression = read_compression(file.path, notes.format)
                header = notes, compression, image.size == size, held[key].is_grey
                self._headers[file.content] = _Header(*header)
            while len(held) > 4 and sum(own.footprint for own in held.values()) > _CACHED_PIXELS:
                held.popitem(last=False)
        held.move_to_end(key)
        return held[key]


def _add_to_both(further: Losses, what: str) -> None:
    for own in further:
        own.add(what)
