"""What a person has said are not duplicates. No two files of one decision share a group."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from one_jax.collection.roots import Roots
from one_jax.errors import InputError, counted, spelt
from one_jax.store.catalog import Catalog, no_index
from one_jax.store.history import recording
from one_jax.store.selection import listed

if TYPE_CHECKING:
    from one_jax.collection.duplicates.files import File


def tell_apart(index: str | os.PathLike[str], photos: Iterable[Any]) -> int:
    """Say that no two of some indexed photos are duplicates. Returns the step's number.

    The photos are paths or ids. The decision follows their contents through renames and copies.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> tell_apart("photos.index", ["photos/cup/0.jpg", "photos/cup/1.jpg"])
    1
    """
    with recording(index) as history:
        catalog, entries = history.catalog, {}
        roots, by_path = Roots(catalog, history.state.roots), None
        for photo in listed(photos):
            if isinstance(photo, str | os.PathLike):
                by_path = by_path or catalog.ids()
                paths = (own for own in roots.paths_of(os.path.expanduser(photo)) if own in by_path)
                if (path := next(paths, None)) is None:
                    raise InputError(
                        f"{photo} is no photo of the index; check its path, or index it"
                    )
                entry = catalog.entry(by_path[path])
            else:
                entry = catalog.entry(int(photo))
            entries[entry.id] = entry
        if len(entries) < 2:
            raise InputError("it takes two photos to tell apart; name another")
        first, others = next(iter(entries.values())), counted(len(entries) - 1, "other photo")
        return history.tell_apart(
            f"told {roots.named(first.path)} and {others} apart", entries.values()
        )


def told_apart(index: str | os.PathLike[str]) -> dict[int, list[str]]:
    """By the number of each decision of `tell_apart`, the indexed photos that it is about.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> _ = tell_apart("photos.index", ["photos/cup/0.jpg", "photos/cup/1.jpg"])
    >>> told_apart("photos.index")
    {1: ['photos/cup/0.jpg', 'photos/cup/1.jpg']}
    """
    catalog = Catalog.copy_of(Path(index).expanduser())
    if (state := catalog.state()) is None:
        raise no_index(catalog.folder)
    roots, paths = Roots(catalog, state.roots), defaultdict(list)
    for path, entry in catalog.entries().items():
        paths[entry.content].append(path)
    return {
        number: sorted({roots.printed(path) for content in dict(files) for path in paths[content]})
        for number, files in catalog.told_apart().items()
    }


def take_back(index: str | os.PathLike[str], decisions: int | Iterable[int]) -> None:
    """Undo one decision of `tell_apart` or several, by number.

    >>> from one_jax import index_folder
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> take_back("photos.index", tell_apart("photos.index", [1, 2]))
    >>> told_apart("photos.index")
    {}
    """
    with recording(index) as history:
        numbers = listed(decisions)
        if unknown := set(numbers) - history.catalog.told_apart().keys():
            lister = spelt("told_apart", "--told-apart")
            raise InputError(f"no decision has the number {min(unknown)}; {lister} lists them")
        history.mark(numbers, undone=True)


def mark(files: Sequence["File"], catalog: Catalog) -> None:
    """A further copy of a file that was told apart counts as that file."""
    by_content: dict[Any, dict[int, list[int | None]]] = defaultdict(dict)
    for number, members in catalog.told_apart().items():
        for content, id in members:
            by_content[content].setdefault(number, []).append(id)
    for file in files:
        for number, ids in by_content.get(file.content, {}).items():
            file.marks[number] = file.content, file.id if file.id in ids else ids[0]
