"""Finds the copies among some files, looking ever more closely at ever fewer pairs."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from one_jax.collection.duplicates.comparisons import Comparisons
from one_jax.collection.duplicates.files import File, by_content
from one_jax.collection.duplicates.groups import Group, Grouping
from one_jax.collection.duplicates.holdings import Holdings
from one_jax.collection.duplicates.linking import linked_sets
from one_jax.collection.duplicates.moves import Moved, move_spares
from one_jax.collection.duplicates.sources import folder_files, named_folders, with_reference
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.collection.roots import printed
from one_jax.errors import InputError, option
from one_jax.io.companions import Companions, rank
from one_jax.io.raw import RAW_SUFFIXES
from one_jax.progress import track
from one_jax.report.results import Copies, Results
from one_jax.settings import check_share

log = logging.getLogger(__name__)

_QUICK_SETS = 200


class Duplicates(Results[Copies]):
    """Groups of copies, in a list that can move their spares away.

    Attributes:
        compared: how many files were looked at.
    """

    def __init__(self, found: Iterable[tuple[Copies, Group]], files: Sequence[File]) -> None:
        found = sorted(found, key=lambda pair: pair[0].paths)
        super().__init__(copies for copies, _ in found)
        self.compared, self._roots = len(files), {f.root: f.is_reference for f in files}
        self._keepers = {printed(f.path): (f, own.keeper) for _, own in found for f in own.spares}

    def move_spares(self, folder: str | os.PathLike[str], *, progress: bool = True) -> Moved:
        """Move the spares of the groups that are in this list now into a new or empty folder.

        Each is checked again first, with the file that is kept. `restore_spares` puts them back.
        """
        pairs = [self._keepers[path] for group in self for path in group.spares]
        return move_spares(pairs, self._roots, folder, progress)


def find_duplicates(
    folders: Any,
    *,
    threshold: float = DUPLICATE_THRESHOLD,
    prefer: Any = None,
    against: Any = None,
    progress: bool = True,
) -> Duplicates:
    """Groups of copies in one folder or several, with no index and no weights. They are only read.

    The other arguments are those of `Collection.duplicates`.

    >>> import shutil
    >>> _ = shutil.copy("photos/cup/0.jpg", "photos/cup/0 again.jpg")
    >>> [group.spares for group in find_duplicates("photos", progress=False)]
    [['photos/cup/0 again.jpg']]
    """
    check_share("threshold", threshold)
    if not (roots := named_folders(folders)):
        raise InputError("there is no folder to search; give one")
    preferred, reference = (
        named_folders(prefer, "prefer"),
        named_folders(against, "against"),
    )
    files = with_reference(folder_files(roots), reference)
    for folder in preferred:
        if not (within := [file for file in files if file.path.is_relative_to(folder)]):
            raise InputError(
                f"no file to compare is in {folder}; check the path in {option('prefer')}"
            )
        for file in within:
            file.is_preferred = True
    found = settled(files, threshold, bool(reference), False, progress)
    warn_of_changes(files, "while they were compared", "run this again")
    return Duplicates(found, files)


def settled(
    files: Sequence[File], threshold: float, against: bool, labels_pass: bool, progress: bool
) -> list[tuple[Copies, Group]]:
    """Photos come first, since a sidecar or a video goes only with its photo."""
    companions, gone = Companions(), set[Path]()

    def settle(linked: list[File], pixels: Comparisons) -> list[tuple[Copies, Group]]:
        grouping = Grouping(Holdings(pixels, companions, gone), against, labels_pass)
        groups = (own for own in grouping.groups(linked) if own.spares or own.variants)
        return [(grouping.as_copies(group), group) for group in groups]

    twins = by_content(files, progress)
    # Identical RAWs wait too, for the JPEGs beside them.
    videos = [own for own in twins if all(file.is_video for file in own)]
    later = [own for own in twins if len(own) > 1 and not any(map(_is_developed, own))]
    later = [own for own in later if not all(file.is_video for file in own)]
    pictures = [
        own
        for own in twins
        if (own[0].is_picture and len(own) == 1) or any(map(_is_developed, own))
    ]
    found = [pair for own in linked_sets(pictures, settle, threshold, progress) for pair in own]
    gone.update(file.path for _, group in found for file in group.spares)
    if videos:
        sets = linked_sets(videos, settle, threshold, progress, of_videos=True)
        found += [pair for own in sets for pair in own]
        gone.update(file.path for _, group in found for file in group.spares)
    later.sort(key=lambda own: rank(own[0].path.name, own[0].stamp.size))
    for own in track(
        later, len(later), "grouping", show=progress and len(later) > _QUICK_SETS, unit="set"
    ):
        found += (more := settle(own, Comparisons(threshold)))
        gone.update(file.path for _, group in more for file in group.spares)
    # If no video could be read, the decoder may be missing, which has been said.
    pictures += videos if any(own[0].sketch is not None for own in videos) else []
    if unread := [own[0].path for own in pictures if own[0].sketch is None]:
        log.warning(
            "compared %d by their bytes alone, since they cannot be read as pictures, such as %s",
            len(unread),
            printed(unread[0]),
        )
    return found


def warn_of_changes(files: Iterable[File], when: str, remedy: str) -> None:
    if changed := [file for file in files if file.has_changed]:
        log.warning(
            "left out %d that have changed or gone %s, such as %s; to take them in, %s",
            *(len(changed), when, printed(changed[0].path), remedy),
        )


def _is_developed(file: File) -> bool:
    return file.is_picture and file.path.suffix.lower() not in RAW_SUFFIXES
