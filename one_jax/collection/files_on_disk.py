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
from one_jax.model.close_up import SIDE, CloseUp, Comparison, compare, spot_between
from one_jax.store.catalog import Entry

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

    def file(self, image: int) -> Path:
        return self._snapshot.roots.file(self.entries[image].path)

    def is_intact(self, image: int) -> bool:
        """By its content, since an edit may keep both its size and its date."""
        if image not in self._intact:
            try:
                self._intact[image] = content_hash(self.file(image)) == self.entries[image].content
            except UnreadableImageError:
                self._intact[image] = False
        return self._intact[image]

    def real_files(self, images: Iterable[int]) -> list[int]:
        """The intact ones, without further names for a file. A link yields to its target."""
        by_identity: dict[object, int] = {}
        for image in sorted(filter(self.is_intact, images), key=self._is_link):
            by_identity.setdefault(file_identity(self.file(image)), image)
        return list(by_identity.values())

    def notes(self, image: int) -> Notes:
        return self._read(image)[1]

    def compare(self, first: int, second: int) -> Comparison | None:
        """With every frame and all that is transparent. None if they are not alike."""
        if (first, second) not in self._comparisons:
            try:
                found = self._compare(first, second)
            except UnreadableImageError as error:
                log.warning("%s", error)
                found = None
            self._comparisons[first, second], self._comparisons[second, first] = (
                found,
                _reverse(found),
            )
        return self._comparisons[first, second]

    def warn_of_changes(self) -> None:
        if changed := [image for image, intact in self._intact.items() if not intact]:
            log.warning(
                "left out %d that have changed or gone since they were indexed, such as %s; "
                "to take them in, run %s",
                len(changed),
                self._snapshot.printed(self.entries[changed[0]].path),
                index_command(self._snapshot.catalog.folder),
            )

    def _compare(self, first: int, second: int) -> Comparison | None:
        pair = first, second
        close_ups = [self._read(image)[0] for image in pair]
        # A file that shows nothing may hold what we fail to show, so only its bytes can be trusted.
        if any(own.is_blank for own in close_ups) or not (found := compare(*close_ups)):
            return None
        spots = [found.spot]
        if all(self.notes(image).translucent for image in pair):
            own, other = (self._picture(image, backdrop=_BLACK).image for image in pair)
            spots.append(spot_between(own, other, found.warp))
        frames = (
            () if self.notes(i).format == "JPEG" else later_frames(self.file(i)) for i in pair
        )
        for own, other in zip_longest(*frames):
            if own is None or other is None or spot_between(own, other, found.warp) > 1:
                return None
        return found._replace(spot=max(spots))

    def _decode(self, image: int) -> tuple[CloseUp, Notes]:
        picture = self._picture(image)
        return CloseUp(picture.image), picture.notes

    def _picture(self, image: int, **options: Any) -> Picture:
        width, height = self.entries[image].size
        short_side = math.ceil(SIDE * min(width, height) / max(width, height))
        return read_image(self.file(image), at_least=short_side, max_pixels=math.inf, **options)

    def _is_link(self, image: int) -> tuple[bool, int, str]:
        file = self.file(image)
        return os.path.realpath(file) != str(file), len(file.name), str(file)


def _reverse(found: Comparison | None) -> Comparison | None:
    return found and found._replace(
        warp=np.linalg.inv(found.warp), shared=found.shared[::-1], padded=found.padded[::-1]
    )
