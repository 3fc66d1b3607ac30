"""The indexed photos as they are on the disk now, for answers that someone may delete by."""

import functools
import logging
import math
import os
from collections.abc import Iterable, Mapping
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.collection.snapshot import Snapshot
from one_jax.errors import index_command
from one_jax.io.decoding import Notes, Picture
from one_jax.io.folders import file_identity
from one_jax.io.images import UnreadableImageError, content_hash, later_frames, read_image
from one_jax.pixels.copies import SIDE, CloseUp, Comparison, compare, spot_between
from one_jax.store.records import Entry

log = logging.getLogger(__name__)

_CACHED_PICTURES = 64
_BLACK = 0, 0, 0


class FilesOnDisk:
    """Reads and compares photos, and passes over any that is no longer what was indexed."""

    def __init__(self, snapshot: Snapshot, entries: Mapping[int, Entry]) -> None:
        self._snapshot, self.entries = snapshot, entries
        self._intact: dict[int, bool] = {}
        self._comparisons: dict[tuple[int, int], Comparison | None] = {}
        self._read = functools.lru_cache(_CACHED_PICTURES)(self._decode)

    def file(self, row: int) -> Path:
        return self._snapshot.roots.file(self.entries[row].path)

    def is_intact(self, row: int) -> bool:
        """By its content, since an edit may keep both its size and its date."""
        if row not in self._intact:
            try:
                self._intact[row] = content_hash(self.file(row)) == self.entries[row].content
            except UnreadableImageError:
                self._intact[row] = False
        return self._intact[row]

    def real_files(self, rows: Iterable[int]) -> list[int]:
        """The intact ones, without further names for a file. A link yields to its target."""
        by_identity: dict[object, int] = {}
        for row in sorted(filter(self.is_intact, rows), key=self._is_link):
            by_identity.setdefault(file_identity(self.file(row)), row)
        return list(by_identity.values())

    def notes(self, row: int) -> Notes:
        return self._read(row)[1]

    def compare(self, first: int, second: int) -> Comparison | None:
        """With every frame and all that is transparent. None if they are not alike."""
        if (first, second) not in self._comparisons:
            try:
                found = self._compare(first, second)
            except UnreadableImageError as error:
                log.warning("%s", error)
                found = None
            self._comparisons |= {(first, second): found, (second, first): _reverse(found)}
        return self._comparisons[first, second]

    def warn_of_changes(self) -> None:
        if changed := [row for row, intact in self._intact.items() if not intact]:
            log.warning(
                "left out %d that have changed or gone since they were indexed, such as %s; "
                "to take them in, run %s",
                len(changed),
                self._snapshot.roots.printed(self.entries[changed[0]].path),
                index_command(self._snapshot.catalog.folder),
            )

    def _compare(self, first: int, second: int) -> Comparison | None:
        pair = first, second
        close_ups = [self._read(row)[0] for row in pair]
        # A file that shows nothing may hold what we fail to show, so only its bytes can be trusted.
        if any(own.is_blank for own in close_ups) or not (found := compare(*close_ups)):
            return None
        spots = [found.spot]
        if all(self.notes(row).translucent for row in pair):
            own, other = (self._picture(row, backdrop=_BLACK).image for row in pair)
            spots.append(spot_between(own, other, found.warp))
        frames = (
            () if self.notes(r).format == "JPEG" else later_frames(self.file(r)) for r in pair
        )
        for own, other in zip_longest(*frames):
            if own is None or other is None or spot_between(own, other, found.warp) > 1:
                return None
        return found._replace(spot=max(spots))

    def _decode(self, row: int) -> tuple[CloseUp, Notes]:
        picture = self._picture(row)
        return CloseUp(picture.image), picture.notes

    def _picture(self, row: int, **options: Any) -> Picture:
        width, height = self.entries[row].size
        short_side = math.ceil(SIDE * min(width, height) / max(width, height))
        return read_image(self.file(row), at_least=short_side, max_pixels=math.inf, **options)

    def _is_link(self, row: int) -> tuple[bool, int, str]:
        file = self.file(row)
        return os.path.realpath(file) != str(file), len(file.name), str(file)


def _reverse(found: Comparison | None) -> Comparison | None:
    return found and found._replace(
        warp=np.linalg.inv(found.warp), shared=found.shared[::-1], padded=found.padded[::-1]
    )
