"""What an index leaves out. An exclusion holds until it is taken back by name.

A relative one is a glob for the names and paths within every root. An absolute one is a place.
"""

import glob
import os
import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from one_jax.collection.roots import Roots, root_of
from one_jax.errors import InputError, option
from one_jax.store.selection import listed
from one_jax.store.state import State


class Exclusions:
    """Says what a walk passes over, and notes which exclusions it had a use for."""

    def __init__(self, exclusions: Sequence[str]) -> None:
        self._given = {_plain(given): given for given in exclusions}
        places = [Path(given) for given in exclusions if os.path.isabs(given)]
        # A link may lead into these by another name.
        self.folders = [p for p in places if os.path.isdir(p) and not os.path.islink(p)]
        self._used = {_plain(str(place)) for place in places if os.path.lexists(place)}

    def covers(self, root: Path, path: str) -> bool:
        path, start = unicodedata.normalize("NFC", path), f"{_plain(str(root))}/"
        for plain in self._given:
            texts = [path] if plain.startswith(start) else [path, path.rpartition("/")[2]]
            # Brackets may be a set of letters, or part of a name.
            pattern = plain.removeprefix(start)
            if any(text == pattern or fnmatch(text, pattern) for text in texts):
                self._used.add(plain)
                return True
        return False

    def idle(self) -> list[str]:
        """The names that were not met: each is a slip, or a private folder that was renamed."""
        unused = (given for plain, given in self._given.items() if plain not in self._used)
        return [given for given in unused if not {"*", "?"} & set(given)]


def agree_exclusions(
    stored: State | None,
    roots: Roots,
    added: str | Sequence[str] | None,
    taken_back: str | Sequence[str],
) -> list[str]:
    remembered = {_plain(own): own for own in (_moved(stored, roots) if stored else ())}
    new = {_plain(own := _meant(roots, typed)): own for typed in _listed(added)}
    # One that was stored as it was typed gives way to the place that it meant.
    dropped = set(map(_plain, _listed(added))) - new.keys()
    for typed in _listed(taken_back):
        spellings = {_plain(typed), _plain(_meant(roots, typed))}
        if spellings & new.keys():
            raise InputError(f"{typed!r} is both excluded and taken back; leave one of the two out")
        if not spellings & remembered.keys():
            listed = ", ".join(map(repr, remembered.values())) or "nothing"
            raise InputError(
                f"{typed!r} is no exclusion of this index, which excludes {listed}; "
                f"check the spelling in {option('unexclude')}"
            )
        dropped |= spellings
    kept = [own for plain, own in remembered.items() if plain not in dropped]
    return kept + [own for plain, own in new.items() if plain not in remembered]


def _moved(stored: State, roots: Roots) -> list[str]:
    """A place within a root goes where that root goes."""
    starts = {
        _start(root.absolute): _start(roots.folders[root.number])
        for root in stored.roots
        if root.number in roots.folders
    }
    return [
        next((new + own[len(old) :] for old, new in starts.items() if own.startswith(old)), own)
        for own in stored.exclude
    ]


def _meant(roots: Roots, typed: str) -> str:
    """A shell completes `photos/private`, which within `photos` would match nothing."""
    if not _is_place(place := Path(os.path.expanduser(typed)), list(roots.folders.values())):
        return typed
    if path := next(roots.paths_of(place), None):
        return _start(roots.folders[root_of(path)]) + path.partition("/")[2]
    return os.path.abspath(place) if place.is_absolute() or ".." in place.parts else typed


def _is_place(typed: Path, folders: list[Path]) -> bool:
    """Whether it starts from the top or from the working directory, and not from a root."""
    if typed.is_absolute() or ".." in typed.parts:
        return True
    if len(typed.parts) < 2 or Path.cwd() in folders:
        return False
    if set(Path.cwd().parents) & set(folders) and not os.path.lexists(typed.parts[0]):
        return False
    return not any(
        os.path.lexists(own / typed) or glob.glob(str(typed), root_dir=own) for own in folders
    )


def _start(folder: str | Path) -> str:
    return str(folder).rstrip("/\\") + "/"


def _plain(exclusion: str) -> str:
    """With composed letters, as a keyboard types them, since a Mac's names have decomposed ones."""
    composed = unicodedata.normalize("NFC", exclusion)
    return composed.replace(os.sep, "/").removeprefix("./").rstrip("/")


def _listed(exclusions: str | Sequence[str] | None) -> list[str]:
    return [os.fspath(own) for own in listed(exclusions) if own]
