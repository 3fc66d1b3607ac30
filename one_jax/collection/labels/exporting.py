"""Writes an index's labels where other programs find them. No photo is changed."""

import errno
import filecmp
import logging
import os
import posixpath
import re
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from one_jax.collection.labels.sources import XMP
from one_jax.collection.roots import Roots, printed
from one_jax.errors import InputError, option
from one_jax.io import xmp
from one_jax.io.annotations import Sidecars, embedded_xmp, read_sidecar, sidecar_xmp
from one_jax.io.files import replacing
from one_jax.io.folders import IMAGE_SUFFIXES, Stamp
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.io.raw import RAW_SUFFIXES
from one_jax.progress import track
from one_jax.store.catalog import Catalog, no_index
from one_jax.store.records import Entry
from one_jax.store.selection import Selection
from one_jax.store.values import PREDICTED, as_bytes

log = logging.getLogger(__name__)

_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"\\|?*]|^[. ]|[. ]$')
_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.I)
_MAX_NAME_BYTES, _QUICK_FILES = 200, 500
_FAILURES = OSError, UnreadableImageError, xmp.MalformedXmpError


@dataclass
class Export:
    """What an export did.

    Attributes:
        written: sidecars, links or copies.
        unchanged: those that were right already.
        skipped: why each of the other labelled photos was left out, by its path.
    """

    written: int = 0
    unchanged: int = 0
    skipped: dict[str, str] = field(default_factory=dict)


def export_xmp(index: str | os.PathLike[str], *, progress: bool = True, **filters: Any) -> Export:
    """Put each photo's label among the keywords of its XMP sidecar, and keep all else in that.

    The keyword that an earlier export added is taken out again if the label has changed or gone.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> export_xmp("photos.index", label="cat").written
    3
    """
    roots, entries, labels, from_keywords = _selected(index, Selection(**filters))
    outcome, folders = Export(), defaultdict(list)
    for entry in entries:
        folders[roots.file(entry.path).parent].append(entry)
    planned = ((entry, beside) for own in folders.items() for entry, beside in _listed(*own))
    show = progress and len(entries) > _QUICK_FILES
    for entry, beside in track(planned, len(entries), "exporting", show=show):
        photo = roots.file(entry.path)
        try:
            sidecar, shared = _sidecars(photo, entry, beside, labels)
            if entry.label or any(own and _has_a_label(own) for own in (sidecar, shared)):
                _check_unchanged(photo, entry)
                changed = _export(photo, entry, sidecar, shared, from_keywords)
                outcome.written += changed
                outcome.unchanged += not changed
        except (*_FAILURES, ValueError) as error:
            outcome.skipped[printed(photo)] = _reason(error)
    return outcome


def export_folders(
    index: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    *,
    copy: bool = False,
    progress: bool = True,
    **filters: Any,
) -> Export:
    """Make a subfolder for each class, with a link to each of its photos or, with `copy`, a copy.

    The folder must be new or empty, or hold nothing but a part of this same export.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", labels="folders", progress=False)
    >>> export_folders("photos.index", "by-class", copy=True).written
    6
    """
    if not os.fspath(folder):  # As from a shell variable that is not set.
        raise InputError("the folder to export to is empty text; give its path")
    roots, entries, *_ = _selected(index, Selection(**filters))
    tree, outcome = Path(folder).expanduser().resolve(), Export()
    for own in *roots.folders.values(), Path(index).expanduser():
        if tree.is_relative_to(own.resolve()):
            raise InputError(f"{folder} lies within {own}; export to a folder outside it")
    places = dict(_places(tree, [entry for entry in entries if entry.label]))
    _check_destination(
        tree, {place: roots.file(entry.path) for place, entry in places.items()}, copy
    )
    show = progress and len(places) > _QUICK_FILES
    for place, entry in track(iter(places.items()), len(places), "exporting", show=show):
        photo = roots.file(entry.path)
        try:
            _check_unchanged(photo, entry)
            if os.path.lexists(place):
                outcome.unchanged += 1
                continue
            place.parent.mkdir(parents=True, exist_ok=True)
            _copy(photo, place) if copy else _link(photo, place)
            outcome.written += 1
        except _FAILURES as error:
            if getattr(error, "errno", None) == errno.ENOSPC:
                raise
            outcome.skipped[printed(photo)] = _reason(error)
    return outcome


def _selected(
    index: str | os.PathLike[str], selection: Selection
) -> tuple[Roots, list[Entry], dict[str, str | None], bool]:
    """And every photo's label, by its path, and whether the index reads keywords."""
    catalog = Catalog.copy_of(Path(index).expanduser())
    if (state := catalog.state()) is None:
        raise no_index(catalog.folder)
    roots, every = Roots(catalog, state.roots), catalog.entries()
    entries = catalog.entries(roots.condition(selection)) if selection else every
    if not any(entry.label for entry in entries.values()):
        log.warning("no %sphoto has a label", "selected " * bool(selection))
    labels = {path: entry.label for path, entry in every.items()}
    return roots, sorted(entries.values()), labels, state.labels == XMP


def _listed(folder: Path, entries: list[Entry]) -> Iterator[tuple[Entry, Any]]:
    """With their folder's sidecars, and its pictures by their names without a suffix."""
    try:
        names = os.listdir(folder)
    except OSError:  # Each photo then says why it cannot be read.
        names = []
    namesakes = defaultdict(list)
    for name in names:
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES:
            namesakes[stem.lower()].append(name)
    beside = Sidecars(name for name in names if name.lower().endswith(".xmp")), namesakes
    return ((entry, beside) for entry in entries)


def _sidecars(
    photo: Path, entry: Entry, beside: Any, labels: dict[str, str | None]
) -> tuple[Path, Path | None]:
    """The one to write, and any `a.xmp` that cannot serve, as the pictures named `a` differ."""
    sidecars, namesakes = beside
    found, folder = sidecars.of(photo.name), posixpath.dirname(entry.path)
    own = [photo.with_name(name) for name in found if len(name) > len(f"{photo.stem}.xmp")]
    shared = photo.with_name(found[-1]) if len(found) > len(own) else None
    names = namesakes[photo.stem.lower()]
    agreed = all(labels.get(f"{folder}/{name}") == entry.label for name in names)
    if agreed and not own and (shared or photo.suffix.lower() in RAW_SUFFIXES):
        return shared or photo.with_suffix(".xmp"), None
    return own[0] if own else photo.with_name(f"{photo.name}.xmp"), shared


def _has_a_label(sidecar: Path) -> bool:
    with suppress(*_FAILURES):
        return bool(sidecar_xmp(sidecar).label)
    return False


def _export(
    photo: Path, entry: Entry, sidecar: Path, shared: Path | None, from_keywords: bool
) -> bool:
    """Whether any file has changed."""
    changed = bool(shared and _has_a_label(shared) and _write(shared, photo, None))
    keywords = sidecar_xmp(shared).keywords if shared else None
    keywords = embedded_xmp(photo).keywords if keywords is None else keywords
    marks = entry.origin == PREDICTED, keywords or [], entry.given if from_keywords else None
    return _write(sidecar, photo, entry.label, *marks) or changed


def _write(sidecar: Path, photo: Path, label: str | None, *marks: Any) -> bool:
    old = read_sidecar(sidecar) if os.path.lexists(sidecar) else None
    if (new := xmp.with_label(old, label, *marks)) is None:
        return False
    target = sidecar.resolve()
    if old is not None and not target.stat().st_mode & stat.S_IWUSR:
        raise OSError(errno.EACCES, f"{sidecar.name} is read-only")
    # Keywords are as private as their photo.
    mode = stat.S_IMODE((photo if old is None else target).stat().st_mode) & 0o666 | stat.S_IWUSR
    with replacing(target, mode) as file:
        file.write(new)
    if old is not None:
        target.chmod(mode)
    return True


def _check_unchanged(photo: Path, entry: Entry) -> None:
    if Stamp.of(photo.stat()) != entry.stamp and content_hash(photo) != entry.content:
        raise OSError(errno.ESTALE, "it has changed since it was indexed; update the index first")


def _places(tree: Path, entries: list[Entry]) -> Iterator[tuple[Path, Entry]]:
    """No two classes or photos share a name, even on a drive that ignores case."""
    taken, counts = set[str](), dict[str, int]()

    def unique(folder: Path, stem: str, suffix: str = "") -> Path:
        place, key = folder / (stem + suffix), str(folder / (stem + suffix)).casefold()
        while str(place).casefold() in taken:
            counts[key] = counts.get(key, 1) + 1
            place = folder / f"{stem} ({counts[key]}){suffix}"
        taken.add(str(place).casefold())
        return place

    folders = {}
    for label in sorted({entry.label or "" for entry in entries}):
        *above, name = map(_file_name, label.split("/"))
        folders[label] = unique(tree.joinpath(*above), name)
    for entry in entries:
        stem, suffix = os.path.splitext(posixpath.basename(entry.path))
        yield unique(folders[entry.label or ""], stem, suffix), entry


def _file_name(text: str) -> str:
    """A label stays one name within the tree, on any system."""
    short = os.fsdecode(as_bytes(text)[:_MAX_NAME_BYTES].decode(errors="ignore").encode())
    return "_" * (not short or bool(_DEVICES.fullmatch(short))) + _FORBIDDEN.sub("_", short)


def _check_destination(tree: Path, photos: dict[Path, Path], copy: bool) -> None:
    if tree.is_file():
        raise InputError(f"{tree} is a file; give a new or empty folder")
    for folder, subfolders, names in os.walk(tree):
        links = [name for name in subfolders if os.path.islink(os.path.join(folder, name))]
        for place in (Path(folder, name) for name in names + links if not name.startswith(".")):
            photo, is_link = photos.get(place), place.is_symlink()
            if photo and is_link and not copy and os.readlink(place) == str(photo):
                continue
            if not (
                photo and copy and not is_link and photo.is_file() and filecmp.cmp(photo, place)
            ):
                raise InputError(
                    f"{printed(place)} is no part of this export, and nothing is overwritten or "
                    "deleted; give a new or empty folder"
                )


def _link(photo: Path, place: Path) -> None:
    try:
        place.symlink_to(photo)
    except OSError as error:
        remedy = f"if this drive has no links, add {option('copy', True)}"
        raise InputError(
            f"cannot make a link in {place.parent} ({error.strerror}); {remedy}"
        ) from error


def _copy(photo: Path, place: Path) -> None:
    status = photo.stat()
    with photo.open("rb") as source, replacing(place, stat.S_IMODE(status.st_mode)) as file:
        shutil.copyfileobj(source, file)
    os.utime(place, ns=(status.st_atime_ns, status.st_mtime_ns))


def _reason(error: Exception) -> str:
    if isinstance(error, xmp.MalformedXmpError):
        return f"its sidecar was left as it is, since {error}"
    return str(getattr(error, "strerror", None) or getattr(error, "reason", error))
