"""The rule: a file is a spare only if the kept file holds everything that it holds."""

import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from one_jax.collection.duplicates.comparisons import Comparisons
from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.surroundings import Surroundings, surroundings
from one_jax.io.companions import Companions
from one_jax.io.depth import DEPTH, Depth, colour_facts, read_depth
from one_jax.io.images import UnreadableImageError, opened
from one_jax.io.metadata import UNREAD, Fact, read_facts
from one_jax.pixels.losses import DETAIL

LABEL = "label"


class _Inside(NamedTuple):
    """`room` is a fact that the file would hold if its picture called for it."""

    facts: set[Fact]
    depth: Depth = Depth()
    room: Fact | None = None


class Holdings:
    """For one thread. The files in `gone` are spares, and so bind none of their companions."""

    def __init__(
        self, pixels: Comparisons, companions: Companions, gone: Collection[Path] = ()
    ) -> None:
        self.pixels, self._companions, self._gone = pixels, companions, gone
        self._insides: dict[object, _Inside] = {}
        self._around = functools.cache(self._read_around)

    def lost(self, file: File, kept: File) -> list[str]:
        """What the one holds and the other is not known to."""
        lost = self.lost_besides_pixels(file, kept) | self.lost_of_pixels(file, kept)
        return sorted(lost | ({LABEL} if any(file.typed) and file.typed != kept.typed else set()))

    def lost_besides_pixels(self, file: File, kept: File) -> set[str]:
        lost = {fact.what for fact in self._around(file).facts - self._around(kept).facts}
        if file.content == kept.content:
            return lost
        own, other = self._inside(file), self._inside(kept)
        lost |= {fact.what for fact in own.facts - other.facts - {other.room}}
        return lost if own.depth.bits <= 8 or own.depth == other.depth else lost | {DEPTH}

    def lost_of_pixels(self, file: File, kept: File) -> set[str]:
        if file.content == kept.content:
            return set()
        lost, gained = self.pixels.losses(file, kept)
        if DETAIL in lost | gained or not (like := self.pixels.likeness(file, kept)):
            return lost
        # They have the same pixels, so which came first is not known. A turn may be someone's fix.
        turned = (np.diag(like.found.warp) <= 0).any()
        bordered = like.found.padded[1] and not like.found.padded[0]
        return lost | {*["orientation"] * bool(turned), *["no border"] * bordered}

    def has_companions(self, file: File) -> bool:
        return bool(self._around(file).facts)

    def is_bound(self, file: File) -> bool:
        """Whether it belongs to a file that stays, as a sidecar does to its photo."""
        return self._around(file).is_bound

    def _inside(self, file: File) -> _Inside:
        if file.content not in self._insides:
            inside = _Inside({Fact(UNREAD, None, file.content)})
            if (format := self.pixels.format(file)) == "RAW":
                inside = _Inside({Fact("RAW data", None, file.content)})
            elif (known := self.pixels.facts(file)) is not None:
                inside = _Inside(known)
            elif format:
                try:
                    with opened(file.path) as data:
                        colours, room = colour_facts(data)
                        facts = read_facts(data, format) | colours
                        inside = _Inside(facts, read_depth(data, format), room)
                except UnreadableImageError:
                    pass
            self._insides[file.content] = inside
        return self._insides[file.content]

    def _read_around(self, file: File) -> Surroundings:
        return surroundings(file, self._companions, self._gone)
