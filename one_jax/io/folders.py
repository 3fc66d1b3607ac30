"""Finds the images under a folder."""

import errno
import os
import stat
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from one_jax.io.images import has_image_header
from one_jax.io.kinds import needed_switch
from one_jax.io.raw import RAW_SUFFIXES

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".webp", ".gif"}
    | {".bmp", ".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".jp2", ".jxl"}
    | RAW_SUFFIXES
)
# A folder of spares is known by this file, and is no part of the collection that it lies in.
MOVES_RECORD = "one-jax-moves.jsonl"
# What systems and network drives (Synology's, QNAP's) keep among the photos. Dots go anyway.
_SYSTEM_NAMES = frozenset(
    {"__macosx", "$recycle.bin", "recycler", "system volume information", "thumbs.db"}
    | {"desktop.ini", "@eadir", "#recycle", "#snapshot"}
    | {"@recycle", "@__thumb", "@recently-snapshot", "@transcode"}
)


class Stamp(NamedTuple):
    """What changes when a file does."""

    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        # A time outside the years 1678 to 2262 does not fit 64 bits, and is stored as a float.
        time = status.st_mtime_ns
        return cls(status.st_size, time if abs(time) < 2**63 else int(float(time)))


@dataclass
class Listing:
    """What is under a folder, by path relative to it, with `/` between the parts.

    Attributes:
        images: in order of name.
        others: the files of other kinds.
        unreadable: folders and files that could not be examined, with the reason.
    """

    images: dict[str, Stamp] = field(default_factory=dict)
    others: dict[str, Stamp] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)

    @property
    def unsupported(self) -> Counter[str]:
        """How many files of each other suffix there are."""
        return Counter(os.path.splitext(path)[1].lower() or "no suffix" for path in self.others)

    def take(self, switches: Collection[str]) -> "Listing":
        """Count the videos or the documents among the images."""
        taken = [path for path in self.others if switches and needed_switch(path) in switches]
        self.images |= {path: self.others.pop(path) for path in taken}
        return self

    def hides(self, path: str) -> bool:
        """Whether the path lies where the walk could not look."""
        ends = (number for number, letter in enumerate(f"/{path}/") if letter == "/")
        return bool(self.unreadable) and any(path[: max(n - 1, 0)] in self.unreadable for n in ends)


def find_images(
    root: Path, *, excluded: Callable[[str], bool] = lambda _: False, avoid: Collection[Path] = ()
) -> Listing:
    """Walk `root`, following links but entering no folder twice.

    Args:
        root: where to start.
        excluded: says whether to pass over a file or folder, from its relative path.
        avoid: folders not to enter.
    """
    listing = Listing()
    entered = {file_identity(folder) for folder in avoid if folder.exists()}
    # Linked folders go last, so that a folder is known by its own name where it has one.
    folders, linked = [""], list[str]()
    while folders or linked:
        folder = folders.pop() if folders else linked.pop(0)
        try:
            identity = file_identity(root / folder)
            if identity in entered:
                continue
            entered.add(identity)
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.unreadable[folder] = str(error.strerror)
            continue
        if folder and any(entry.name == MOVES_RECORD for entry in entries):
            continue
        for entry in entries:
            name = f"{folder}/{entry.name}" if folder else entry.name
            hidden = entry.name.startswith(".") or entry.name.lower() in _SYSTEM_NAMES
            if not (excluded(name) or hidden) and _is_folder(entry, name, listing):
                (linked if entry.is_symlink() else folders).append(name)
    listing.images = dict(sorted(listing.images.items()))
    return listing


def file_identity(path: str | os.PathLike[str]) -> object:
    """Equal for all the names of one file. Some network drives give every file the number 0."""
    status = os.stat(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _is_folder(entry: os.DirEntry[str], name: str, listing: Listing) -> bool:
    """Whether the entry is a folder. If it is a file, it goes into the listing."""
    try:
        status = entry.stat()
    except OSError as error:
        if entry.is_symlink() and error.errno == errno.ENOENT:
            # git-annex leaves such links, and so does a drive that is unplugged.
            listing.unreadable[name] = "it is a link to something that is not here now"
        elif error.errno != errno.ELOOP:
            listing.unreadable[name] = str(error.strerror)
        return False
    if stat.S_ISREG(status.st_mode):
        suffix = os.path.splitext(entry.name)[1].lower()
        if suffix in IMAGE_SUFFIXES or has_image_header(entry.path):
            listing.images[name] = Stamp.of(status)
        else:
            listing.others[name] = Stamp.of(status)
    return stat.S_ISDIR(status.st_mode)
