"""The files that belong with a file, by their names: sidecars, a Live Photo's video, a RAW."""

import os
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from one_jax.io.folders import IMAGE_SUFFIXES
from one_jax.io.metadata import VIDEO, Fact, digest
from one_jax.io.raw import RAW_SUFFIXES

PHOTO_BESIDE, RAW_BESIDE = "a photo beside it", "a RAW beside it"

_VIDEO_SUFFIXES = ".mov", ".mp4", ".m4v", ".mp"
# Apple's edits of IMG_0001 are IMG_O0001.AAE, and Google's notes on a(1).jpg are a.jpg(1).json.
_APPLE_EDITS = re.compile(r"img_o(\d+)\.aae")
_GOOGLE_NOTES = re.compile(r"(.+?)\.[^.]+(?:\.[^.]+)?(\(\d+\))\.json")
# Google cuts a longer name short before it adds ".json".
_GOOGLE_LENGTH = 46
_TAG_ATTRIBUTE = re.compile(r"user\..*(tag|comment|rating)", re.I)
_FINDER_TAGS = re.compile(rb"_kMDItemUserTags|kMDItemFinderComment")
# A folder is listed again once this many times as long has passed as listing it took.
_LISTING_LIFE = 20


class Companions:
    """Remembers the folders that it has listed: for good, or if `fresh` for only a moment."""

    def __init__(self, fresh: bool = False) -> None:
        self._fresh, self._folders = fresh, dict[Path, tuple[dict[str, set[str]], float]]()

    def of(self, file: Path) -> list[Path]:
        """Each file is a companion of its own companions."""
        if (known := self._folders.get(file.parent)) is None or time.monotonic() > known[1]:
            start, links = time.monotonic(), _links(file.parent)
            life = _LISTING_LIFE * (time.monotonic() - start) if self._fresh else float("inf")
            known = self._folders[file.parent] = links, start + life
        named = (file.with_name(name) for name in sorted(known[0].get(file.name, ())))
        return [own for own in named if own.is_file()]


def kind_of(companion: Path) -> str:
    suffix = companion.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return RAW_BESIDE if suffix in RAW_SUFFIXES else PHOTO_BESIDE
    return VIDEO if suffix in _VIDEO_SUFFIXES else "sidecar"


def file_tags(file: Path) -> Iterator[Fact]:
    """What a file manager on Linux has noted of it, or a Mac's on a drive of another kind."""
    with suppress(OSError, AttributeError):  # Not every system and drive has them.
        for name in filter(_TAG_ATTRIBUTE.match, os.listxattr(file)):
            yield Fact("file tags", name, os.getxattr(file, name))
    with suppress(OSError):
        if _FINDER_TAGS.search(data := file.with_name(f"._{file.name}").read_bytes()):
            yield Fact("file tags", None, digest(data))


def _links(folder: Path) -> dict[str, set[str]]:
    """Two pictures of one name are taken for copies, unless one of them is a RAW."""
    names = {name: unicodedata.normalize("NFC", name).casefold() for name in os.listdir(folder)}
    called, links = defaultdict(set), defaultdict(set)
    for name, folded in names.items():
        for key in folded, os.path.splitext(folded)[0], folded[:_GOOGLE_LENGTH]:
            called[key].add(name)
    for name, folded in names.items():
        suffix = os.path.splitext(folded)[1]
        if folded.startswith(".") or (suffix in IMAGE_SUFFIXES and suffix not in RAW_SUFFIXES):
            continue
        for owner in {owner for key in _owners(folded) for owner in called.get(key, ())} - {name}:
            links[name].add(owner)
            links[owner].add(name)
    return links


def _owners(name: str) -> Iterator[str]:
    """The names, with or without a suffix, of the files that one so named may belong to."""
    yield from (name[: dot.start()] for dot in re.finditer(r"\.", name))
    if found := _APPLE_EDITS.fullmatch(name):
        yield f"img_{found[1]}"
    if found := _GOOGLE_NOTES.fullmatch(name):
        yield found[1] + found[2]
