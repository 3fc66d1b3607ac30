"""Compares a folder with its index, and decides what has to change."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from one_jax.collection import limits
from one_jax.collection.roots import Roots, count_by_root
from one_jax.collection.updating.renames import Sighting, paired
from one_jax.errors import InputError, option
from one_jax.io.folders import Listing, Stamp
from one_jax.io.images import UnreadableImageError, content_hash, is_jpeg_or_raw, read_notes
from one_jax.io.kinds import TIFF, kind_by_name
from one_jax.io.pictures import tiff_length
from one_jax.progress import track
from one_jax.settings import READING_VERSION
from one_jax.store.records import Entry
from one_jax.store.state import State

_SAFE_DROPS, _SAFE_SHARE = 10, 0.2
_QUICK_HASHES = 200


@dataclass(frozen=True)
class AtMost:
    """In place of `prune=True`, when the user has agreed to lose this many images in all."""

    images: int


class MassDropError(InputError):
    """An update would drop `count` images in all, which takes the user's word."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


@dataclass(frozen=True)
class Plan:
    """What an update will do.

    Attributes:
        kept: by its old path, the entry of each image whose rows are still right.
        replaced: paths whose content has changed. They keep their old rows until described.
        dropped: paths that are gone, and the undecodable.
        wanted: paths to describe: the new, the replaced, and those that are now read differently.
        undecodable: paths that an earlier reading took in, with black for what it could not decode.
    """

    kept: dict[str, Entry]
    replaced: set[str]
    dropped: set[str]
    wanted: list[str]
    undecodable: set[str]


def make_plan(
    roots: Roots, listing: Listing, entries: Mapping[str, Entry], *, rehash: bool, progress: bool
) -> Plan:
    """Without `rehash`, a file with the same size and date is taken to be the same."""
    found = listing.images
    kept = {
        path: entry
        for path, entry in entries.items()
        if (found.get(path) == entry.stamp and not rehash) or listing.hides(path)
    }
    loose = {path: entry for path, entry in entries.items() if path not in kept}
    # Only a file of a size that has gone missing can be one that was touched or renamed.
    sizes = {entry.stamp.size for entry in loose.values()}
    suspects = [path for path, stamp in found.items() if path not in kept and stamp.size in sizes]
    contents = {}
    show = progress and len(suspects) > _QUICK_HASHES
    for path in track(suspects, len(suspects), "comparing", show=show):
        with suppress(UnreadableImageError):
            contents[path] = content_hash(roots.file(path))

    for path in [path for path in suspects if path in loose]:
        # A file that cannot be read just now is not known to have changed.
        if path not in contents:
            kept[path] = loose.pop(path)
        elif contents[path] == loose[path].content:
            kept[path] = loose.pop(path)._replace(stamp=found[path])
            del contents[path]
    gone = [_sighting(e.path, e.content, e.stamp) for e in loose.values()]
    come = [_sighting(path, content, found[path]) for path, content in contents.items()]
    for old, new in paired(gone, come).items():
        entry, path = loose.pop(gone[old].path), come[new].path
        kept[entry.path] = entry._replace(path=path, stamp=found[path])

    stale, undecodable = _revise(roots, listing, kept, progress)
    _count_pages(roots, listing, kept)
    settled = {entry.path for entry in kept.values()}
    wanted = [path for path in found if path not in settled]
    replaced = loose.keys() & wanted
    wanted += [entry.path for entry in stale]
    return Plan(kept, replaced, loose.keys() - replaced | undecodable, wanted, undecodable)


def _sighting(path: str, content: str, stamp: Stamp) -> Sighting:
    """Under the suffix of another kind, the same bytes have other pictures."""
    kind = kind_by_name(path)
    return Sighting(path, content + (kind.suffixes[0] if kind else ""), stamp.modified_ns)


def _revise(
    roots: Roots, listing: Listing, kept: dict[str, Entry], progress: bool
) -> tuple[list[Entry], set[str]]:
    """Bring entries of an older reading up to date, and take the undecodable out of `kept`.

    Returns the entries that need describing again, and the old paths of the undecodable.
    """
    old = [p for p, e in kept.items() if e.reading < READING_VERSION and e.path in listing.images]
    stale, undecodable = [], set()
    for key in track(old, len(old), "checking", show=progress and len(old) > _QUICK_HASHES):
        entry, file = kept[key], roots.file(kept[key].path)
        try:
            # That step left these as they were, and they are most of an archive.
            if (entry.reading, READING_VERSION) == (2, 3) and is_jpeg_or_raw(file):
                kept[key] = entry._replace(reading=READING_VERSION)
            elif (notes := read_notes(file)).revised_in > entry.reading:
                stale.append(entry)
            else:
                kept[key] = entry._replace(taken=notes.taken, reading=READING_VERSION)
        except UnreadableImageError as error:
            if error.is_lasting:  # Any other is checked again by a later update.
                undecodable.add(key)
                del kept[key]
    return stale, undecodable


def _count_pages(roots: Roots, listing: Listing, kept: dict[str, Entry]) -> None:
    """Formats 1 and 2 did not note how many a TIFF has."""
    for old, entry in kept.items():
        is_tiff = entry.path.lower().endswith(TIFF.suffixes)
        if is_tiff and entry.length is None and entry.path in listing.images:
            with suppress(UnreadableImageError):
                kept[old] = entry._replace(length=tiff_length(roots.file(entry.path)))


def refuse_mass_drop(
    roots: Roots, lost: Collection[str], indexed: Collection[str], newly_excluded: bool
) -> None:
    totals = count_by_root(indexed)
    for number, count in count_by_root(lost).items():
        total = totals[number]
        many = count == total or count > max(_SAFE_DROPS, _SAFE_SHARE * total)
        if many and number in roots.folders:
            loss = f"this would drop {count:,} of the {total:,} indexed images"
            if newly_excluded:
                raise InputError(
                    f"{loss}, so the exclusion was not saved; if you mean it, give it again with "
                    f"{option('prune', True)}"
                )
            raise MassDropError(
                f"{loss}, which are excluded or not in {roots.folders[number]}; check that it is "
                f"the right folder and that its drive is mounted, or add {option('prune', True)}. "
                "To add a folder to an index, name the old one too",
                len(lost),
            )


def outgrown(state: State, pictures: int, pending: int) -> bool:
    """Whether new models are due at so many pictures, of which `pending` are to come."""
    models = state.next_generation or state.generation
    if models is None:
        return pending > 0
    if models.structure is None or (pictures > limits.MAX_EXACT_IMAGES and not models.quantized):
        return True
    share = limits.QUANTIZED_REFIT_SHARE if models.quantized else limits.EXACT_REFIT_SHARE
    return pictures > 0 and state.changes + pending - models.covers > share * pictures
