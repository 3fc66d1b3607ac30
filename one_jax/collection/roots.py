"""An index's folders of photos: where each is now, and which of them a run names."""

import dataclasses
import functools
import itertools
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from one_jax.errors import InputError, option
from one_jax.io.folders import Listing, find_images
from one_jax.store.catalog import Catalog
from one_jax.store.selection import Condition, Selection, compiled, labelled, within
from one_jax.store.state import Root
from one_jax.store.values import tidy_label


class Roots:
    """Turns the catalog's paths, which start with the number of a root, into files and back."""

    def __init__(self, catalog: Catalog, roots: Sequence[Root]) -> None:
        self.roots, self._catalog = list(roots), catalog
        found = {root.number: _locate(catalog, root) for root in roots}
        self.folders = {r.number: found[r.number] or Path(r.absolute) for r in roots}
        self.offline = {number for number, folder in found.items() if folder is None}

    def file(self, path: str) -> Path:
        number, _, within = path.partition("/")
        return self.folders[int(number)] / within

    def is_offline(self, path: str) -> bool:
        return root_of(path) in self.offline

    def paths_of(self, file: str | os.PathLike[str]) -> Iterator[str]:
        """What the catalog may call a file or folder, as it is written or with links followed."""
        given = Path(os.path.abspath(file))
        for spelling in dict.fromkeys(
            [given.parent.resolve() / given.name, given, given.resolve()]
        ):
            for number, folder in self.folders.items():
                if spelling.is_relative_to(folder):
                    yield "/".join([str(number), *spelling.relative_to(folder).parts])

    def indexed_folders(self, typed: str, argument: str = "under") -> list[str]:
        """What the catalog calls a folder: from the working directory, or else within a root."""
        folder = os.path.expanduser(typed)
        real, relative = os.path.realpath(folder), os.path.normpath(folder).replace(os.sep, "/")
        above = (str(n) for n, root in self.folders.items() if root.is_relative_to(real))
        for places in (*self.paths_of(folder), *above), (f"{n}/{relative}" for n in self.folders):
            if found := [spelling for place in places for spelling in self._spellings(place)]:
                return found
        raise InputError(f"no indexed photo is in {folder}; check the path in {option(argument)}")

    def condition(self, selection: Selection) -> Condition:
        """A folder or a label that no photo has is an error."""
        labels = [
            own if self._catalog.has(labelled([own])) else tidy_label(own)
            for own in selection.label
        ]
        for label in labels:
            if not self._catalog.has(labelled([label])):
                raise InputError(f"no photo has the label {label!r}; check how it is spelt")
        under = [own for name in selection.under for own in self.indexed_folders(name)]
        return compiled(dataclasses.replace(selection, under=under, label=labels))

    def _spellings(self, folder: str) -> list[str]:
        """Those that hold photos. Each of its names may have its accents composed or apart."""
        above, _, name = folder.rpartition("/")
        names = {name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))}
        tried = [f"{own}/{n}" for own in self._spellings(above) for n in names] if above else names
        return [spelling for spelling in tried if self._catalog.has(within(spelling))]

    def printed(self, path: str) -> str:
        return printed(self.file(path))

    def named(self, path: str) -> str:
        """Within its root if there is only one, and otherwise in full."""
        return path.partition("/")[2] if len(self.roots) == 1 else str(self.file(path))

    def last_named(self, path: str | None) -> str:
        """The same for a file that has gone, perhaps with its root."""
        if path is None:
            return "a photo that has gone"
        return self.named(path) if root_of(path) in self.folders else path.partition("/")[2]

    def walk(self, excluded: Callable[[Path, str], bool], avoid: Sequence[Path]) -> Listing:
        """All the roots as one listing. One that is offline hides its paths."""
        whole = Listing()
        for number, folder in self.folders.items():
            if number in self.offline:
                whole.unreadable[str(number)] = "it is offline"
                continue
            others = [other for other in self.folders.values() if other != folder]
            covered = functools.partial(excluded, folder)
            part = find_images(folder, excluded=covered, avoid=[*avoid, *others])
            whole.images |= {f"{number}/{path}": stamp for path, stamp in part.images.items()}
            whole.unreadable |= {f"{number}/{p}".rstrip("/"): r for p, r in part.unreadable.items()}
            whole.others |= {f"{number}/{path}": stamp for path, stamp in part.others.items()}
        return whole


def printed(file: Path) -> str:
    """A path that opens from the working directory."""
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)


def root_of(path: str) -> int:
    return int(path.partition("/")[0])


def count_by_root(paths: Collection[str]) -> Counter[int]:
    return Counter(map(root_of, paths))


def agree_roots(
    catalog: Catalog,
    stored: Sequence[Root],
    named: Sequence[Path],
    forget: Sequence[Path],
    prune: bool,
) -> Roots:
    """The stored roots and the named ones. A new folder may be an old root that has moved."""
    known = Roots(catalog, stored)
    folders, unnamed = dict(known.folders), {root.number: root for root in stored}
    for folder in forget:
        if (number := _number_of(known, folder)) is None:
            listed = ", ".join(map(str, known.folders.values()))
            raise InputError(
                f"{folder} is no folder of this index; {option('forget')} one of {listed}"
            )
        folders.pop(number, None)
        unnamed.pop(number, None)
    new, present = [], set()
    for folder in dict.fromkeys(folder.resolve() for folder in named):
        if (number := _number_of(known, folder)) is not None and number in folders:
            unnamed.pop(number, None)
            if folder.is_dir():
                folders[number] = folder
                present.add(number)
        elif folder.is_dir():
            new.append(folder)
        else:
            raise no_folder(folder)
    alone = len(folders) == len(unnamed) == len(new) == 1
    for folder in new:
        offline = (number for number in unnamed if number in known.offline)
        moved = (number for number in offline if _holds(catalog, unnamed[number], folder))
        # One folder given to an index of one has always meant the same photos in a new place.
        fresh = max([*folders, *known.folders], default=0) + 1
        number = next(iter(unnamed)) if alone else next(moved, fresh)
        folders[number] = folder
        unnamed.pop(number, None)
        present.add(number)
    _refuse_overlap(list(folders.values()))
    away = {root.number: root for root in stored if root.number in known.offline - present}
    agreed = [away.get(n) or _stored(n, folder, catalog.folder) for n, folder in folders.items()]
    roots = Roots(catalog, agreed)
    for number in present:
        roots.folders[number] = folders[number]
        # An empty folder among others is where a drive would be mounted.
        if len(folders) == 1 or prune or _has_entries(folders[number]):
            roots.offline.discard(number)
    return roots


def no_folder(folder: Path) -> InputError:
    return InputError(f"there is no folder {folder}; check the path, and that its drive is mounted")


def _locate(catalog: Catalog, root: Root) -> Path | None:
    """The photos may have moved with the index, or it without them."""
    places = [Path(os.path.normpath(catalog.folder.resolve() / place)) for place in root[1:]]
    if not (sample := catalog.sample(root.number)):
        return next(filter(os.path.isdir, places), None)
    found = {place: sum(os.path.lexists(place / path) for path in sample) for place in places}
    if any(found.values()):
        return max(found, key=found.__getitem__)
    # Its photos may have been renamed, but a folder with nothing in it is a drive's mount point.
    return next((place for place in places[1:] if _has_entries(place)), None)


def _has_entries(folder: Path) -> bool:
    try:
        with os.scandir(folder) as entries:
            return any(not entry.name.startswith(".") for entry in entries)
    except OSError:
        return False


def _holds(catalog: Catalog, root: Root, folder: Path) -> bool:
    files = {folder / path: size for path, size in catalog.sample(root.number).items()}
    held = sum(file.is_file() and file.stat().st_size == size for file, size in files.items())
    return 2 * held > len(files)


def _number_of(known: Roots, folder: Path) -> int | None:
    places = (
        (r.number, place) for r in known.roots for place in (known.folders[r.number], r.absolute)
    )
    return next((number for number, place in places if Path(place) == folder.resolve()), None)


def _stored(number: int, folder: Path, index: Path) -> Root:
    same_drive = folder.drive == index.resolve().drive
    relative = Path(os.path.relpath(folder, index.resolve())) if same_drive else folder
    return Root(number, relative.as_posix(), str(folder))


def _refuse_overlap(folders: list[Path]) -> None:
    for inner, outer in itertools.permutations(folders, 2):
        if inner.is_relative_to(outer):
            raise InputError(
                f"{inner} lies within {outer}, so its photos would be indexed twice; name only "
                f"one, and take the other out of an index with {option('forget', 'FOLDER')}"
            )
