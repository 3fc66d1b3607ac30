"""Compares a folder with its index, and decides what has to change."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from one_jax.collection import limits
from one_jax.errors import InputError, option
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.progress import track
from one_jax.store.catalog import Entry
from one_jax.store.state import State

_SAFE_DROPS, _SAFE_SHARE = 10, 0.2
_QUICK_HASHES = 200


@dataclass(frozen=True)
class Plan:
    """What an update will do.

    Attributes:
        kept: by its old path, the entry of each image whose rows are still right.
        replaced: paths whose content has changed. They keep their old rows until described.
        dropped: paths that are gone.
        wanted: paths to describe: the new and the replaced.
    """

    kept: dict[str, Entry]
    replaced: set[str]
    dropped: set[str]
    wanted: list[str]


def make_plan(root: Path, listing: Listing, entries: Mapping[str, Entry], progress: bool) -> Plan:
    found = listing.images
    kept = {
        path: entry
        for path, entry in entries.items()
        if found.get(path) == entry.stamp or listing.hides(path)
    }
    loose = {path: entry for path, entry in entries.items() if path not in kept}
    # Only a file of a size that has gone missing can be one that was touched or renamed.
    sizes = {entry.stamp.size for entry in loose.values()}
    suspects = [path for path, stamp in found.items() if path not in kept and stamp.size in sizes]
    contents = {}
    for path in track(
        suspects, len(suspects), "comparing", show=progress and len(suspects) > _QUICK_HASHES
    ):
        with suppress(UnreadableImageError):
            contents[path] = content_hash(root / path)

    for path in [path for path in suspects if path in loose]:
        # A file that cannot be read just now is not known to have changed.
        if path not in contents:
            kept[path] = loose.pop(path)
        elif contents[path] == loose[path].content:
            kept[path] = loose.pop(path)._replace(stamp=found[path])
            del contents[path]
    by_content = defaultdict(list)
    for entry in loose.values():
        by_content[entry.content].append(entry)
    for path, content in contents.items():
        if by_content[content]:
            entry = loose.pop(by_content[content].pop().path)
            kept[entry.path] = entry._replace(path=path, stamp=found[path])

    settled = {entry.path for entry in kept.values()}
    wanted = [path for path in found if path not in settled]
    replaced = loose.keys() & wanted
    return Plan(kept, replaced, loose.keys() - replaced, wanted)


def refuse_mass_drop(root: Path, lost: int, total: int) -> None:
    if lost and (lost == total or lost > max(_SAFE_DROPS, _SAFE_SHARE * total)):
        raise InputError(
            f"this would drop {lost:,} of the {total:,} indexed images, which are not in {root}; "
            "check that it is the right folder and that its drive is mounted, or add "
            + option("prune", True)
        )


def outgrown(state: State, images: int, pending: int) -> bool:
    """Whether new models are due once there are `images`, of which `pending` are to come."""
    models = state.next_generation or state.generation
    if models is None:
        return pending > 0
    if models.structure is None or (images > limits.MAX_EXACT_IMAGES and not models.quantized):
        return True
    share = limits.QUANTIZED_REFIT_SHARE if models.quantized else limits.EXACT_REFIT_SHARE
    return images > 0 and state.changes + pending - models.covers > share * images
