"""The rule: a file is a spare only if the kept file holds everything that it holds."""

import functools
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from one_jax.collection.duplicates.comparisons import Comparisons
from one_jax.collection.duplicates.files import File
from one_jax.io.companions import PHOTO_BESIDE, RAW_BESIDE, Companions, file_tags, kind_of
from one_jax.io.depth import DEPTH, Depth, colour_facts, read_depth
from one_jax.io.images import UnreadableImageError, content_hash, opened
from one_jax.io.metadata import UNREAD, Fact, read_facts
from one_jax.pixels.losses import DETAIL

LABEL = "label"
# A program keeps its own list of what is in these, and a file that goes breaks it.
_LIBRARY = re.compile(
    r"\.(photos?library|aplibrary|lrdata|lrlibrary|cocatalog|imovielibrary|fcpbundle|app)[/\\]",
    re.I,
)
# A deep picture with this share of another's pixels cannot have the same values.
_REDUCED = 0.7


class _Inside(NamedTuple):
    """`room` is a fact that the file would hold if its picture called for it."""

    facts: set[Fact]
    depth: Depth = Depth()
    room: Fact | None = None


class Holdings:
    """For one thread. The photos in `gone` are spares, and so bind none of their companions."""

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
        lost = {fact.what for fact in self._around(file) - self._around(kept)}
        if file.content == kept.content:
            return lost
        own, other = self._inside(file), self._inside(kept)
        lost |= {fact.what for fact in own.facts - other.facts - {other.room}}
        reduced = math.prod(file.size) < _REDUCED * math.prod(kept.size)
        held = own.depth == other.depth or (reduced and own.depth.bits <= other.depth.bits)
        return lost if own.depth.bits <= 8 or held else lost | {DEPTH}

    def lost_of_pixels(self, file: File, kept: File) -> set[str]:
        if file.content == kept.content:
            return set()
        lost, gained = self.pixels.losses(file, kept)
        like = self.pixels.likeness(file, kept)
        bordered = like and like.found.padded[1] and not like.found.padded[0]
        return lost | {"no border"} if bordered and DETAIL not in lost | gained else lost

    def has_companions(self, file: File) -> bool:
        return bool(self._around(file))

    def is_bound(self, file: File) -> bool:
        """Whether it is a sidecar or a video of a photo that stays."""
        photos = PHOTO_BESIDE, RAW_BESIDE
        return not file.is_picture and any(fact.what in photos for fact in self._around(file))

    def _inside(self, file: File) -> _Inside:
        if file.content not in self._insides:
            inside = _Inside({Fact(UNREAD, None, file.content)})
            if (format := self.pixels.format(file)) == "RAW":
                inside = _Inside({Fact("RAW data", None, file.content)})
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

    def _read_around(self, file: File) -> set[Fact]:
        facts = surroundings(file, self._companions, self._gone)
        if _LIBRARY.search(str(file.path)):
            facts.add(Fact("a place in a library", None, file.path))
        if file.is_linked_to:
            facts.add(Fact("a link to it", None, file.path))
        return facts


def surroundings(file: File, companions: Companions, gone: Collection[Path] = ()) -> set[Fact]:
    """What lies beside a file, or is noted of it, and belongs to it."""
    facts = set(file_tags(file.path))
    try:
        for own in companions.of(file.path):
            if own not in gone and (content := content_hash(own)) != file.content:
                facts.add(Fact(kind_of(own), None, content))
    except (OSError, UnreadableImageError):
        facts.add(Fact("a companion that cannot be read", None, file.path))
    return facts
