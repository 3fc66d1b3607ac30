"""The copies among an index's photos, with what a person has typed and decided about them."""

import logging
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from one_jax.collection.duplicates.decisions import mark
from one_jax.collection.duplicates.finding import Duplicates, settled, warn_of_changes
from one_jax.collection.duplicates.groups import Group
from one_jax.collection.duplicates.similar import find_similar
from one_jax.collection.duplicates.sources import (
    holds_spares,
    indexed_files,
    named_folders,
    unindexed_files,
    with_reference,
)
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError, index_command, option
from one_jax.settings import check_share
from one_jax.store.history import recording
from one_jax.store.selection import Selection, among, listed

log = logging.getLogger(__name__)


def indexed_duplicates(
    snapshot: Snapshot,
    selection: Selection,
    *,
    threshold: float,
    similar: bool,
    prefer: Any,
    against: Any,
    progress: bool,
    ids: Collection[int] | None = None,
) -> Duplicates:
    """With `ids`, only those files are compared."""
    check_share("threshold", threshold)
    roots, index = snapshot.roots, snapshot.catalog.folder
    if len(roots.offline) == len(roots.folders):
        raise InputError("copies are confirmed on the photos themselves; mount their drive")
    if (reference := named_folders(against, "against")) and similar:
        raise InputError(f"{option('against')} lists only copies; leave out {option('similar')}")
    preferred = [own for name in listed(prefer) for own in _preferred(snapshot, name)]
    if ids:
        files = indexed_files(snapshot, snapshot.rows.entries(among("id", ids)))
    else:
        files = indexed_files(snapshot, snapshot.entries(selection))
        files += unindexed_files(snapshot, selection)
    for root in filter(holds_spares, {file.root for file in files}):
        log.warning("left out %s, which holds spares that were moved away", root)
        files = [file for file in files if file.root != root]
    files = with_reference(files, reference)
    for file in files:
        file.is_preferred = any(map(file.path.is_relative_to, preferred))
    mark(files, snapshot.catalog)
    found = settled(files, threshold, bool(reference), True, progress)
    if not _name_heirs(snapshot, (group for _, group in found)):
        found = settled(files, threshold, bool(reference), False, progress)
    if similar:
        shown = {file for _, group in found for file in (*group.spares, *group.variants)}
        found += find_similar(snapshot, [own for own in files if own not in shown], progress)
    warn_of_changes(files, "since they were indexed", f"run {index_command(index)}")
    return Duplicates(found, files)


def _preferred(snapshot: Snapshot, name: Any) -> list[Path]:
    if (file := Path(name).expanduser()).is_file():
        if (row := snapshot.find(file)) is None:
            raise InputError(f"{name} is not in the index; check the path in {option('prefer')}")
        return [snapshot.picture(row).file]
    return list(map(snapshot.roots.file, snapshot.roots.indexed_folders(name, "prefer")))


def _name_heirs(snapshot: Snapshot, groups: Iterable[Group]) -> bool:
    """Note where each spare's typed label is to go, since the spare may be deleted by any means."""
    stored, heirs = snapshot.catalog.heirs(), dict[Any, Any]()
    keepers = {file: group.keeper.id for group in groups for file in group.spares}
    successors = {file.id: keeper for file, keeper in keepers.items() if keeper}
    # An heir may have become a spare itself.
    heirs |= {content: successors[heir] for content, heir in stored.items() if heir in successors}
    heirs |= {
        file.content: keeper for file, keeper in keepers.items() if any(file.typed) and keeper
    }
    if not heirs.items() <= stored.items():
        try:
            with recording(snapshot.catalog.folder) as history:
                history.name_heirs(heirs)
        except (InputError, OSError) as error:
            log.warning("labelled photos are no spares, as their labels cannot pass on: %s", error)
            return False
    return True
