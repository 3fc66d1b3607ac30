"""The files that are compared, as they are on the disk now, since someone may delete by them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from one_jax.io.folders import Stamp
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.io.kinds import VIDEO, kind_by_name
from one_jax.lazy import DECODERS, in_groups
from one_jax.progress import track

_QUICK_BYTES, _FILES_A_TASK = 2**29, 16


@dataclass(eq=False)
class File:
    """One of the files, and what is known of it.

    Attributes:
        root: the folder that was searched, which `path` lies within.
        size: upright width and height; zeros unless it has been read as a picture.
        content: SHA-256, by the index or once it `is_intact`.
        id: in the index, as is its `row`.
        typed: the label that a person gave it, as a tuple of one; that holds None for no label.
        marks: for each decision that told it from others, which of them it is.
        is_reference: whether it is only there to be compared against.
        is_linked_to: whether a symbolic link would break without it.
        has_changed: None until that has been checked.
    """

    root: Path
    path: Path
    stamp: Stamp
    is_picture: bool
    size: tuple[int, int] = (0, 0)
    content: str | None = None
    sketch: np.ndarray | None = None
    id: int | None = None
    row: int | None = None
    typed: tuple[str | None, ...] = ()
    marks: dict[int, object] = field(default_factory=dict)
    is_preferred: bool = False
    is_reference: bool = False
    is_linked_to: bool = False
    has_changed: bool | None = None

    @property
    def is_video(self) -> bool:
        return not self.is_picture and kind_by_name(self.path) is VIDEO

    def is_intact(self) -> bool:
        """By its content, since an edit may keep both its size and its date."""
        if self.has_changed is None:
            try:
                found = content_hash(self.path)
                self.content = self.content or found
                self.has_changed = found != self.content
            except UnreadableImageError:
                self.has_changed = True
        return not self.has_changed

    def is_told_from(self, marks: dict[int, object]) -> bool:
        return any(marks.get(decision, own) != own for decision, own in self.marks.items())


def by_content(files: Sequence[File], progress: bool) -> list[list[File]]:
    """Sets of identical files, without further names for one file.

    A file that has no twin is not read here, but only if it turns out to have a copy.
    """
    indexed = all(file.content for file in files)
    classes = _gathered((file.content if indexed else file.stamp.size, file) for file in files)
    classes = [own if len(own) == 1 else _one_name_each(own) for own in classes]
    suspects = [file for own in classes if len(own) > 1 for file in own]
    show = progress and sum(file.stamp.size for file in suspects) > _QUICK_BYTES
    checks = in_groups(
        lambda some: map(File.is_intact, some), iter(suspects), _FILES_A_TASK, DECODERS
    )
    checked = zip(
        suspects, track(checks, len(suspects), "hashing", show=show, unit="file"), strict=True
    )
    twins = _gathered((file.content, file) for file, intact in checked if intact)
    return [own for own in classes if len(own) == 1] + twins


def _one_name_each(files: list[File]) -> list[File]:
    """A link yields to its target, and any name to one that is only compared against."""
    names = []
    for file in files:
        try:
            status = file.path.stat()
        except OSError:
            file.has_changed = True
            continue
        # Not by device, since one share may be mounted twice. Some give every file the number 0.
        number = status.st_ino or os.path.realpath(file.path)
        names.append(((number, status.st_ctime_ns), file))
    kept = []
    for same in _gathered(names):
        kept.append(file := same[0] if len(same) == 1 else min(same, key=_directness))
        file.is_linked_to |= any(own.path.is_symlink() for own in same if own is not file)
    return kept


def _directness(file: File) -> tuple[bool, bool, bool, int, str]:
    path = str(file.path)
    linked = os.path.realpath(path) != path
    return not file.is_reference, linked, not file.is_preferred, len(file.path.name), path


def _gathered(keyed: Iterable[tuple[object, File]]) -> list[list[File]]:
    found = defaultdict(list)
    for key, file in keyed:
        found[key].append(file)
    return list(found.values())
