"""Moves spares into a folder of their own, and back. A move is recorded before it is made."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from one_jax.collection.duplicates.files import File
from one_jax.collection.duplicates.surroundings import surroundings
from one_jax.collection.roots import printed
from one_jax.errors import BusyError, InputError, option
from one_jax.io.companions import Companions, rank
from one_jax.io.files import sync
from one_jax.io.folders import MOVES_RECORD
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.io.moving import move_file, partial_of
from one_jax.progress import track

_LOCK = ".one-jax-moves.lock"
_CLUTTER = (_LOCK, ".DS_Store", "Thumbs.db", "desktop.ini")
_QUICK_FILES = 50


@dataclass(frozen=True)
class Moved:
    """Both are by the file's own place, outside the folder of spares, where that is known.

    Attributes:
        moved: the files that were moved away, or put back.
        left: those that were not, each with the reason.
    """

    moved: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)


def check_destination(folder: str | os.PathLike[str]) -> Path:
    """It is there to be deleted, so nothing else may be in it."""
    if not os.fspath(folder):
        raise InputError(f"{option('move_to')} is empty text; give a folder's path")
    place = Path(folder).expanduser().resolve()
    if place.exists() and not (place / MOVES_RECORD).is_file():
        names = os.listdir(place) if place.is_dir() else [place.name]
        if any(name not in _CLUTTER for name in names):
            raise InputError(f"{folder} is in use; give the spares a new or empty folder")
    return place


def move_spares(
    pairs: Sequence[tuple[File, File]],
    roots: Mapping[Path, bool],
    folder: str | os.PathLike[str],
    progress: bool,
) -> Moved:
    """Each pair is a spare and its keeper. `roots` says which folders are references."""
    place, done, companions = check_destination(folder), Moved(), Companions(fresh=True)
    for root, is_reference in roots.items():
        if root.is_relative_to(place) or (is_reference and place.is_relative_to(root)):
            raise InputError(
                f"{folder} overlaps {root}, which is compared; move the spares elsewhere"
            )
    if not pairs:
        return done
    prefixes = _prefixes([root for root, is_reference in roots.items() if not is_reference])
    place.mkdir(parents=True, exist_ok=True)
    with _locked(place), open(place / MOVES_RECORD, "ab", buffering=0) as record:
        sync(place)
        sync(place.parent)
        origins = {own["to"]: Path(own["root"], own["path"]) for own in _recorded(place)}
        # A photo goes before its companions, which stay if it does.
        pairs = sorted(pairs, key=lambda pair: rank(pair[0].path.name, pair[0].stamp.size))
        show = progress and len(pairs) > _QUICK_FILES
        for spare, keeper in track(pairs, len(pairs), "moving", show=show, unit="file"):
            within = spare.path.relative_to(spare.root).as_posix()
            entry = {"root": str(spare.root), "path": within, "to": prefixes[spare.root] + within}
            entry |= {"sha256": str(spare.content), "kept": str(keeper.path)}
            target = place / entry["to"]
            try:
                _check_again(spare, keeper, companions)
                # A file that is there already must be this one, from a move that was cut off.
                if os.path.lexists(target) and origins.get(entry["to"]) != spare.path:
                    raise OSError("another file has its place")
                # A line that a full disk has cut short must not spoil the next.
                if record.write(line := f"\n{json.dumps(entry)}".encode()) != len(line):
                    raise OSError("the disk is full")
                os.fsync(record.fileno())
                move_file(spare.path, target)
                if not keeper.path.exists():
                    move_file(target, spare.path)
                    raise OSError("it is the kept file under another name")
                done.moved.append(printed(spare.path))
            except (OSError, UnreadableImageError) as error:
                done.left[printed(spare.path)] = _reason(error)
    return done


def restore_spares(folder: str | os.PathLike[str], *, progress: bool = True) -> Moved:
    """Put back the files that `move_spares` has moved into a folder. Nothing is overwritten.

    >>> import shutil
    >>> from one_jax import find_duplicates
    >>> _ = shutil.copy("photos/cup/0.jpg", "photos/cup/0 again.jpg")
    >>> find_duplicates("photos").move_spares("spares").moved
    ['photos/cup/0 again.jpg']
    >>> restore_spares("spares").moved
    ['photos/cup/0 again.jpg']
    """
    place, done = Path(folder).expanduser().resolve(), Moved()
    if not (place / MOVES_RECORD).is_file():
        raise InputError(
            f"{folder} has no {MOVES_RECORD}; give the folder that spares were moved to"
        )
    with _locked(place):
        entries = {own["to"]: own for own in _recorded(place)}
        show = progress and len(entries) > _QUICK_FILES
        for own in track(entries.values(), len(entries), "restoring", show=show, unit="file"):
            moved, origin = place / own["to"], Path(own["root"], own["path"])
            try:
                partial_of(moved).unlink(missing_ok=True)
                if not moved.is_file():
                    if Path(own["root"]).is_dir() and not origin.exists():
                        raise OSError(f"it is no longer in {folder}")
                    continue
                if not Path(own["root"]).is_dir():
                    raise OSError(
                        f"there is no folder {own['root']}; mount its drive, or rename it back"
                    )
                move_file(moved, origin)
                done.moved.append(printed(origin))
            except (OSError, UnreadableImageError) as error:
                done.left[printed(origin)] = _reason(error)
        for stray in _unrecorded(place, entries):
            done.left[printed(stray)] = f"{MOVES_RECORD} does not say where it came from"
        _clear_away(place, entries)
    return done


def _check_again(spare: File, keeper: File, companions: Companions) -> None:
    if not keeper.path.is_file() or content_hash(keeper.path) != keeper.content:
        raise OSError(f"the file to keep, {printed(keeper.path)}, has changed or gone")
    if spare.path.is_symlink() or content_hash(spare.path) != spare.content:
        raise OSError("it has changed")
    if os.path.realpath(keeper.path) == os.path.realpath(spare.path):
        raise OSError("it is the kept file under another name")
    if (own := surroundings(spare, companions)).is_bound:
        raise OSError("the file that it belongs to stays")
    if lost := own.facts - surroundings(keeper, companions).facts:
        raise OSError(f"the file to keep lacks what it has: {min(fact.what for fact in lost)}")


def _recorded(place: Path) -> Iterator[dict[str, Any]]:
    for line in (place / MOVES_RECORD).read_bytes().splitlines():
        # A line that was cut short is of a move that was never begun.
        with suppress(ValueError, KeyError, TypeError):
            entry = json.loads(line)
            paths = [PurePosixPath(entry[name]) for name in ("path", "to")]
            if os.path.isabs(entry["root"]) and not any(
                p.is_absolute() or ".." in p.parts for p in paths
            ):
                yield entry


def _unrecorded(place: Path, recorded: Iterable[str]) -> list[Path]:
    known = {place / path for path in (*recorded, MOVES_RECORD)}
    others = (path for path in place.rglob("[!.]*") if path.name not in _CLUTTER)
    return sorted(path for path in others if path.is_file() and path not in known)


def _prefixes(roots: Sequence[Path]) -> dict[Path, str]:
    """Several folders' spares are kept apart, under the folders' names."""
    names = [root.name for root in roots]
    names = [f"{n}-{at}" if not n or names.count(n) > 1 else n for at, n in enumerate(names, 1)]
    return {root: f"{name}/" * (len(roots) > 1) for root, name in zip(roots, names, strict=True)}


def _clear_away(place: Path, recorded: Iterable[str]) -> None:
    """The empty folders and, once no file is left there, the record."""
    for folder, _, _ in os.walk(place, topdown=False):
        with suppress(OSError):
            os.rmdir(folder)
    others = (name for name in os.listdir(place) if name != MOVES_RECORD and name[0] != ".")
    if not any(others) and not any(os.path.lexists(place / path) for path in recorded):
        (place / MOVES_RECORD).unlink()


@contextmanager
def _locked(place: Path) -> Iterator[None]:
    try:
        lock = FileLock(place / _LOCK).acquire(timeout=1)
    except Timeout as error:
        raise BusyError(f"another process is moving files in {place}; wait for it") from error
    with lock:
        yield


def _reason(error: Exception) -> str:
    return getattr(error, "reason", None) or getattr(error, "strerror", None) or str(error)
