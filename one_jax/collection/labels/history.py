"""Lists what a person has done to an index's labels and duplicates, and takes it back."""

import os
from pathlib import Path

from one_jax.errors import InputError, spelt
from one_jax.store.catalog import Catalog
from one_jax.store.history import Step, recording, steps


def label_history(index: str | os.PathLike[str]) -> list[Step]:
    """Every change of labels, merge and decision of `tell_apart`, from the first on.

    >>> from one_jax import index_folder, label_photos
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> _ = label_photos("photos.index", {"photos/cat": "cat"})
    >>> [(step.number, step.summary) for step in label_history("photos.index")]
    [(1, "labelled 3 photos as 'cat'")]
    """
    return steps(Catalog.copy_of(Path(index).expanduser()))


def undo_step(index: str | os.PathLike[str], number: int | None = None) -> Step:
    """Take back one step of `label_history`, by default the last that stands. Later ones stay.

    It returns the step, with how many labels have changed now.

    >>> from one_jax import index_folder, label_photos
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> _ = label_photos("photos.index", {"photos/cat": "cat"})
    >>> undo_step("photos.index").relabelled
    3
    """
    return _mark(index, number, undone=True)


def redo_step(index: str | os.PathLike[str], number: int | None = None) -> Step:
    """Let a step stand again, by default the one that was undone last.

    >>> from one_jax import index_folder, label_photos
    >>> _ = index_folder("photos", "photos.index", progress=False)
    >>> _ = label_photos("photos.index", {"photos/cat": "cat"}), undo_step("photos.index")
    >>> redo_step("photos.index").undone
    False
    """
    return _mark(index, number, undone=False)


def _mark(index: str | os.PathLike[str], number: int | None, undone: bool) -> Step:
    lister = spelt("label_history", "one-jax label --history")
    with recording(index) as history:
        if number is None and (number := history.latest(not undone)) is None:
            raise InputError(f"there is no step to {'undo' if undone else 'redo'}")
        if not (found := steps(history.catalog, number)):
            raise InputError(f"no step has the number {number}; {lister} lists them")
        if found[0].undone == undone:
            standing = "has been undone already" if undone else "has not been undone"
            raise InputError(f"step {number} {standing}; {lister} lists the others")
        return found[0]._replace(relabelled=history.mark([number], undone), undone=undone)
