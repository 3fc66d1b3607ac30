"""Finds the images under a folder."""

import fnmatch
import os
import stat
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from one_jax.io.images import has_image_header

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".tif", ".tiff", ".webp", ".gif"}
    | {".bmp", ".avif", ".heic", ".heif", ".hif", ".ppm", ".pgm", ".jp2"}
)
# Most are TIFFs inside, from which a decoder would take a thumbnail for the photograph.
_RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".k25", ".kdc"}
    | {".mef", ".mos", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2"}
    | {".srf", ".srw", ".x3f", ".gpr", ".fff"}
)
_SYSTEM_NAMES = frozenset(
    {"@eaDir", "__MACOSX", "$RECYCLE.BIN", "#recycle", "System Volume Information"}
    | {"Thumbs.db", "desktop.ini"}
)


class Stamp(NamedTuple):
    """What changes when a file does."""

    size: int
    modified_ns: int


@dataclass
class Listing:
    """What is under a folder, by path relative to it, with `/` between the parts.

    Attributes:
        images: in order of name.
        unsupported: how many files of each other suffix there are.
        unreadable: folders and files that could not be examined, with the reason.
    """

    images: dict[str, Stamp] = field(default_factory=dict)
    unsupported: Counter[str] = field(default_factory=Counter)
    unreadable: dict[str, str] = field(default_factory=dict)

    def hides(self, path: str) -> bool:
        """Whether the path lies where the walk could not look."""
        return any(f"{path}/".startswith(f"{place}/") or not place for place in self.unreadable)


def find_images(
    root: Path, *, exclude: Sequence[str] = (), avoid: Collection[Path] = ()
) -> Listing:
    """Walk `root`, following links but entering no folder twice.

    Args:
        root: where to start.
        exclude: globs, matched against each name and each relative path.
        avoid: folders not to enter.
    """
    listing = Listing()
    entered = {_identity(os.stat(folder)) for folder in avoid if folder.exists()}
    # Linked folders go last, so that a folder is known by its own name where it has one.
    folders, linked = [""], list[str]()
    while folders or linked:
        folder = folders.pop() if folders else linked.pop(0)
        try:
            identity = _identity(os.stat(root / folder))
            if identity in entered:
                continue
            entered.add(identity)
            entries = sorted(os.scandir(root / folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.unreadable[folder] = str(error.strerror)
            continue
        for entry in entries:
            name = f"{folder}/{entry.name}" if folder else entry.name
            if not _passed_over(entry.name, name, exclude) and _is_folder(entry, name, listing):
                (linked if entry.is_symlink() else folders).append(name)
    listing.images = dict(sorted(listing.images.items()))
    return listing


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _passed_over(base: str, name: str, exclude: Sequence[str]) -> bool:
    if base.startswith(".") or base in _SYSTEM_NAMES:
        return True
    globs = (glob.removeprefix("./").rstrip("/") for glob in exclude)
    return any(fnmatch.fnmatch(text, glob) for glob in globs for text in (base, name))


def _is_folder(entry: os.DirEntry[str], name: str, listing: Listing) -> bool:
    """Whether the entry is a folder. If it is a file, it goes into the listing."""
    try:
        status = entry.stat()
    except OSError as error:
        if not entry.is_symlink() or isinstance(error, PermissionError):
            listing.unreadable[name] = str(error.strerror)
        return False
    if stat.S_ISREG(status.st_mode):
        suffix = os.path.splitext(entry.name)[1].lower()
        if suffix in IMAGE_SUFFIXES or (
            suffix not in _RAW_SUFFIXES and has_image_header(entry.path)
        ):
            listing.images[name] = Stamp(status.st_size, status.st_mtime_ns)
        else:
            listing.unsupported[suffix or "no suffix"] += 1
    return stat.S_ISDIR(status.st_mode)
