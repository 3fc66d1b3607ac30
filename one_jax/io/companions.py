"""The files that belong with a file, by their names: sidecars, a Live Photo's video, a RAW."""

import os
import re
import time
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from one_jax.io import kinds
from one_jax.io.folders import IMAGE_SUFFIXES
from one_jax.io.images import content_hash
from one_jax.io.metadata import VIDEO, Fact, digest
from one_jax.io.raw import RAW_SUFFIXES

_VIDEO_SUFFIXES = *kinds.VIDEO.suffixes, ".mp"
# The names that programs give a companion, each with the name of the file that it belongs to.
_NAMINGS = {
    r"img_o?(\d+)\.aae": (r"img_\1", r"img_e\1"),  # Apple's edits.
    r"(.+)_hevc\.mov": (r"\1",),  # A Live Photo's video, from iCloud.
    r"(.+?)\.[^.]+(?:\.[^.]+)?(\(\d+\))\.json": (r"\1\2",),  # Google's notes on a(1).jpg.
    r"(.+)_\d\d(\.[^.]+)\.xmp": (r"\1\2",),  # A further version in darktable.
    r"(.+\.raw)-02\.original\.dng": (r"\1-01.cover", r"\1-01.mp.cover"),  # A Pixel's RAW.
}
# Where gThumb, Nikon's programs and Capture One keep theirs.
_ELSEWHERE = ".comments/{}.xml", "NKSC_PARAM/{}.nksc", "CaptureOne/Settings*/{}.cos"
PICASA_LISTS = ".picasa.ini", "Picasa.ini", "picasa.ini"
# Google cuts a longer name short before it adds ".json".
_GOOGLE_LENGTH = 46
_TAG_ATTRIBUTE = re.compile(r"user\..*(tag|comment|rating)", re.I)
_FINDER_TAGS = re.compile(rb"_kMDItemUserTags|kMDItemFinderComment")
# A folder is listed again once this many times as long has passed as listing it took.
_LISTING_LIFE = 20
# More files of one name are parts of something else, such as a split archive.
MAX_COMPANIONS = 24
# A longer video with a photo of its name is a film with its poster.
LIVE_SECONDS = 5


class Companions:
    """Remembers the folders that it has listed: for good, or if `fresh` for only a moment."""

    def __init__(self, fresh: bool = False) -> None:
        self._fresh, self._folders = fresh, dict[Path, tuple[dict[str, set[str]], float]]()
        self._contents: dict[Path, str] = {}

    def of(self, file: Path) -> list[Path]:
        """Each file is a companion of its own companions."""
        if (known := self._folders.get(file.parent)) is None or time.monotonic() > known[1]:
            start, links = time.monotonic(), _links(file.parent)
            life = _LISTING_LIFE * (time.monotonic() - start) if self._fresh else float("inf")
            known = self._folders[file.parent] = links, start + life
        names = sorted(known[0].get(file.name, ()))[: MAX_COMPANIONS + 1]
        named = map(file.with_name, names)
        return [own for own in named if own.is_file()]

    def content(self, file: Path) -> str:
        if self._fresh or file not in self._contents:
            self._contents[file] = content_hash(file)
        return self._contents[file]


def rank(name: str, size: int) -> tuple[int, int, str]:
    """A file belongs to its companions of lower rank: a photo, then a RAW, then the largest."""
    suffix = os.path.splitext(name)[1].lower()
    return 1 if suffix in RAW_SUFFIXES else 0 if suffix in IMAGE_SUFFIXES else 2, -size, suffix


def live_stem(video: str) -> str:
    """The path of a Live Photo's still, without its suffix."""
    return re.sub(r"_HEVC\Z", "", os.path.splitext(video)[0])


def is_live_pair(photo: str, video: str) -> bool:
    stem, suffix = os.path.splitext(photo)
    return stem == live_stem(video) and suffix.lower() in (".heic", ".heif", ".jpg", ".jpeg")


def kind_of(companion: Path) -> str:
    suffix = companion.suffix.lower()
    if suffix in IMAGE_SUFFIXES:
        return "a RAW beside it" if suffix in RAW_SUFFIXES else "a photo beside it"
    return VIDEO if suffix in _VIDEO_SUFFIXES else "sidecar"


def file_tags(file: Path) -> Iterator[Fact]:
    """What a file manager on Linux has noted of it, or a Mac's on a drive of another kind."""
    with suppress(OSError, AttributeError):  # Not every system and drive has them.
        for name in filter(_TAG_ATTRIBUTE.match, os.listxattr(file)):
            yield Fact("file tags", name, os.getxattr(file, name))
    with suppress(OSError):
        if _FINDER_TAGS.search(data := file.with_name(f"._{file.name}").read_bytes()):
            yield Fact("file tags", None, digest(data))


def notes_elsewhere(file: Path) -> Iterator[Fact]:
    """Its sidecars in subfolders, and its section of Picasa's list for the folder."""
    for pattern in _ELSEWHERE:
        folders, _, name = pattern.rpartition("/")
        if (file.parent / folders.partition("/")[0]).is_dir():
            notes = (folder / name.format(file.name) for folder in file.parent.glob(folders))
            yield from (Fact("sidecar", None, content_hash(own)) for own in notes if own.is_file())
    section = re.escape(os.fsencode(f"[{file.name}]")) + rb"\s*(.*?)\s*(?:^\[|\Z)"
    for name in PICASA_LISTS:
        with suppress(FileNotFoundError):
            if found := re.search(section, file.with_name(name).read_bytes(), re.I | re.M | re.S):
                yield Fact("sidecar", None, found[1])


def _links(folder: Path) -> dict[str, set[str]]:
    """Two pictures of one name are taken for copies, unless one of them is a RAW."""
    names = {name: unicodedata.normalize("NFC", name).casefold() for name in os.listdir(folder)}
    called, links = defaultdict(list), defaultdict(set)
    for name in sorted(names, key=lambda own: rank(own, 0)):
        folded = names[name]
        for key in {folded, os.path.splitext(folded)[0], folded[:_GOOGLE_LENGTH]}:
            called[key].append(name)
    for name, folded in names.items():
        if folded.startswith(".") or not rank(name, 0)[0]:
            continue
        owners = (
            own for key in _owners(folded) for own in called.get(key, [])[: MAX_COMPANIONS + 2]
        )
        for owner in set(owners) - {name}:
            links[name].add(owner)
            links[owner].add(name)
    return links


def _owners(name: str) -> Iterator[str]:
    """The names, with or without a suffix, of the files that one so named may belong to."""
    yield from (name[: dot.start()] for dot in re.finditer(r"\.", name))
    for naming, owners in _NAMINGS.items():
        if found := re.fullmatch(naming, name):
            yield from map(found.expand, owners)
