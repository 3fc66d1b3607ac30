"""One run of the writer. With nothing to describe, it needs no JAX."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from one_jax.collection.columns import (
    Descriptors,
    LocalFeatures,
    Meanings,
    Patches,
    inverted_families,
)
from one_jax.collection.labels.sources import FOLDERS, XMP, sheet_labels
from one_jax.collection.roots import Roots, no_folder, root_of
from one_jax.collection.updating.annotator import Annotator
from one_jax.collection.updating.chunks import Chunks
from one_jax.collection.updating.exclusions import Exclusions
from one_jax.collection.updating.following import follow_pictures
from one_jax.collection.updating.label_report import LabelReport
from one_jax.collection.updating.plan import AtMost, Plan, make_plan, outgrown, refuse_mass_drop
from one_jax.collection.updating.sharing import WorkQueue
from one_jax.errors import InputError, import_extra, option
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError
from one_jax.io.kinds import DOCUMENTS, VIDEO, VIDEOS, kind_by_name, needed_switch
from one_jax.progress import track
from one_jax.store.compaction import compact
from one_jax.store.files import damaged_files, restamped
from one_jax.store.last_update import note_update
from one_jax.store.records import Entry
from one_jax.store.selection import EXAMPLES, FIRST_PAGE_ONLY, PAGED
from one_jax.store.state import State
from one_jax.store.writer import Writer

log = logging.getLogger(__name__)

_SOURCES = ["roots", "labels", "exclude", "weights", "max_pixels", "details", "patches"]
_SOURCES += [VIDEOS, DOCUMENTS, "text", "text_weights", "text_hash", "text_precision", "columns"]
# The coder of so few photos is outgrown by so many times as many.
_GROWTHS = (32, 4), (512, 16)


@dataclass
class Update:
    """What a run of `index_folder` did.

    Attributes:
        images: how many the index now holds.
        described: new and changed images, and those whose stored rows were damaged.
        renamed: images that were recognised under another path.
        relabelled: images whose label alone changed.
        dropped: images that are no longer in the folder.
        repaired: damaged files of the index that were made again.
        skipped: why each image or folder that could not be read was left out, by its path.
        unsupported: how many files of each other suffix were left out.
        reused: images that needed no describing.
        offline: folders that are absent, and have kept their photos.
        described_for_text: pictures that were added to the column for words.
        given_details: images that were indexed already, and gained their details.
        labels_waiting: typed labels whose pictures are in no indexed file. They are kept.
        given_patches: images that were indexed already, and gained their patches.
        left_out: how many files it would take more of with `videos`, and with `documents`.
    """

    images: int = 0
    described: int = 0
    renamed: int = 0
    relabelled: int = 0
    dropped: int = 0
    repaired: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    unsupported: dict[str, int] = field(default_factory=dict)
    reused: int = 0
    offline: list[str] = field(default_factory=list)
    described_for_text: int = 0
    given_details: int = 0
    labels_waiting: int = 0
    given_patches: int = 0
    left_out: dict[str, int] = field(default_factory=dict)


class IndexRun:
    """The writer's steps, in the order that they are taken."""

    def __init__(
        self,
        writer: Writer,
        state: State,
        roots: Roots,
        queue: WorkQueue,
        prune: bool | AtMost,
        progress: bool,
    ) -> None:
        self.writer, self.state, self.roots = writer, state, roots
        self.prune, self.progress = prune, progress
        if len(roots.offline) == len(roots.roots):
            raise no_folder(roots.folders[min(roots.offline)])
        exclusions = Exclusions(state.exclude)
        self.listing = roots.walk(exclusions.covers, avoid=[writer.folder, *exclusions.folders])
        self.listing.take(state.switches)
        for idle in () if self.listing.unreadable else exclusions.idle():
            remedy = f"check its spelling, or take it back with {option('unexclude')}"
            log.warning("the exclusion %r leaves nothing out; %s", idle, remedy)
        self.annotator = Annotator(roots, self.listing, state.labels)
        self.update = Update(
            unsupported=self.annotator.unsupported(),
            offline=[str(roots.folders[number]) for number in sorted(roots.offline)],
        )
        self.chunks = Chunks(
            writer, roots, self.listing, queue, self._skip, self.annotator, progress
        )
        self.skipped: dict[str, str] = {}
        self.wanted: list[str] = []
        for folder in self.update.offline:
            log.warning("%s is offline, so its photos stay as they are", folder)
        for path, reason in self.listing.unreadable.items():
            if not roots.is_offline(path):
                self._skip(path, reason)

    def settle(self, labels_given: bool, rehash: bool) -> None:
        """Commit every change that needs no backbone."""
        catalog, entries = self.writer.catalog, self.writer.catalog.entries()
        if not entries and not self.listing.images:
            raise _no_photos(self.roots, self.listing)
        plan = make_plan(self.roots, self.listing, entries, rehash=rehash, progress=self.progress)
        self.plan, self.before = plan, entries.keys()
        # In another folder, a different photo under a known name is no edit.
        places = {(root.number, place) for root in self.writer.state.roots for place in root[1:]}
        stayed = {r.number for r in self.state.roots if places & {(r.number, p) for p in r[1:]}}
        self._allow_loss(plan.dropped | {p for p in plan.replaced if root_of(p) not in stayed})
        self.report = LabelReport(catalog, self.annotator)
        self._read_sheet(plan, entries, labels_given)
        if self.state.weights_hash and self.state.weights != self.writer.state.weights:
            from one_jax.collection.generations import stored_backbone

            stored_backbone(self.state)
        edited = {old: e for old, e in self._annotated(plan, rehash) if e != entries[old]}
        moved = [old for old, entry in edited.items() if entry.path != old]
        self.update.renamed = len(moved)
        self.update.dropped = len(plan.dropped)
        sources = {name: getattr(self.state, name) for name in _SOURCES}
        if self.state.text != self.writer.state.text:
            sources["label_model"] = None
        skipped = {p: r for p, r in catalog.skipped().items() if root_of(p) in self.roots.folders}
        if edited or plan.dropped or self.state != catalog.state():
            vacated = set(moved).intersection(plan.wanted)
            changes = plan.dropped, edited.values(), skipped, vacated
            self.update.relabelled = self.writer.edit(*changes, **sources)
        self.report.explain_merges(edited, entries, plan.wanted, labels_given)
        self.report.explain_renames(edited, entries)
        lost_rows = self._forget_damage(rehash)
        self._forget_outgrown_patches(
            catalog.pictures() + len(set(plan.wanted) - skipped.keys() - entries.keys())
        )
        # A TIFF gains or loses its further pages.
        again = [*lost_rows, *catalog.paths(FIRST_PAGE_ONLY if self.state.documents else PAGED)]
        wanted = dict.fromkeys([*plan.wanted, *(p for p in again if p in self.listing.images)])
        self.wanted = [path for path in wanted if path not in skipped or self._mended(path)]

    def describe(self) -> None:
        catalog, state = self.writer.catalog, self.writer.state
        if not (self.wanted or state.next_generation or outgrown(state, catalog.pictures(), 0)):
            return
        if any(kind_by_name(path) is VIDEO for path in self.wanted):
            import_extra("av", extra="videos")
        from one_jax.collection.updating.builder import Builder

        Builder(self.chunks, self.progress).run(self.wanted)

    def finish(self) -> Update:
        catalog = self.writer.catalog
        spoilt = self.plan.replaced & self.skipped.keys()
        self.update.dropped += len(spoilt)
        self._allow_loss(self.plan.dropped | spoilt)
        if spoilt or self.skipped != catalog.skipped():
            self.writer.edit(dropped=spoilt, skipped=self.skipped)
        self.update.skipped = {self.roots.named(path): why for path, why in self.skipped.items()}
        compact(self.writer, self.writer.state.families, inverted_families())
        before = self.chunks.described.copy()
        self.chunks.fill()
        filled = self.chunks.described - before
        self.update.given_details = filled[LocalFeatures.name]
        self.update.given_patches = filled[Patches.name]
        self.update.described = self.chunks.described[Descriptors.name]
        self.update.described_for_text = self.chunks.described[Meanings.name]
        follow_pictures(self.writer, self.roots, self.progress)
        self.update.labels_waiting = self.report.conclude()
        self._store_label_model()
        left_out = Counter(filter(None, map(needed_switch, self.listing.others)))
        left_out[DOCUMENTS] += 0 if self.state.documents else catalog.count(FIRST_PAGE_ONLY)
        self.update.left_out = dict(+left_out)
        note_update(self.writer.folder, self.update.left_out, self.update.unsupported)
        self.update.images = catalog.count()
        self.update.reused = max(self.update.images - self.update.described, 0)
        return self.update

    def _allow_loss(self, lost: Collection[str]) -> None:
        if self.prune is not True:
            # Those of a kind that has been switched off are still there.
            lost = set(lost) - self.plan.undecodable - self.listing.others.keys()
            if self.prune and len(lost) <= self.prune.images:
                return
            new = set(self.state.exclude) - set(self.writer.state.exclude)
            still_there = (
                p not in self.listing.images and self.roots.file(p).exists() for p in lost
            )
            refuse_mass_drop(self.roots, lost, self.before, bool(new) and all(still_there))

    def _skip(self, path: str, reason: str) -> None:
        if path not in self.skipped:
            log.warning("skipped %s: %s", self.roots.printed(path), reason)
        self.skipped[path] = reason

    def _mended(self, path: str) -> bool:
        """Trying a known bad file here spares the backbone's start."""
        try:
            file = self.roots.file(path)
            return bool(next(self.chunks.describer.pictures(file, at_least=1)))
        except UnreadableImageError as error:
            self._skip(path, error.reason)
            return False

    def _read_sheet(self, plan: Plan, entries: dict[str, Entry], given: bool) -> None:
        if (source := self.state.labels) in (None, FOLDERS, XMP):
            return
        photos = dict.fromkeys(plan.wanted) | {path: entries[path] for path in plan.replaced}
        photos |= {entry.path: entries[old] for old, entry in plan.kept.items()}
        if photos:
            known = photos if source == self.writer.state.labels else dict.fromkeys(photos)
            self.annotator.rows = sheet_labels(Path(source), self.roots, known, given)

    def _annotated(self, plan: Plan, rehash: bool) -> Iterator[tuple[str, Entry]]:
        """The kept entries, by their old paths."""
        new_source = self.state.labels != self.writer.state.labels
        show = self.progress and new_source and self.state.labels == XMP
        for old in track(iter(plan.kept), len(plan.kept), "reading keywords", show=show):
            entry = plan.kept[old]._replace(beside=None) if rehash else plan.kept[old]
            entry = entry._replace(given=None, named_as=None) if new_source else entry
            yield old, self.annotator(entry)

    def _store_label_model(self) -> None:
        """So that the first question need not wait for a fit."""
        catalog, state = self.writer.catalog, self.writer.state
        is_current = state.label_model and state.label_revision == catalog.revision()
        if not is_current and catalog.has(EXAMPLES):
            from one_jax.collection.labels.fits import store_fit

            store_fit(self.writer, self.progress)

    def _forget_outgrown_patches(self, images: int) -> None:
        """A coder that was fitted to a few photos is made again, with their codes, as more come."""
        if not (coder := self.writer.state.patch_coder):
            return
        is_outgrown = any(
            coder.covers < few and images >= times * coder.covers for few, times in _GROWTHS
        )
        if (is_outgrown and not self.roots.offline) or not self.state.patches:
            self.writer.drop_family(Patches.family(), patch_coder=None)

    def _forget_damage(self, rehash: bool) -> list[str]:
        """Drop whatever fails its checksum, and return the images that are left with no rows."""
        catalog, state, known = self.writer.catalog, self.writer.state, self.writer.catalog.files()
        files = restamped(self.writer.folder, known)
        touched = [now for now, then in zip(files, known, strict=True) if now != then]
        damaged = damaged_files(self.writer.folder, files if rehash else touched)
        if sound := set(touched) - set(damaged):
            self.writer.restamp(sound)
        self.update.repaired = len(damaged)
        for file in damaged:
            log.warning("%s/%s.npy is damaged, and is being made again", file.folder, file.name)
        if not damaged:
            return []
        broken = {(file.folder, file.family) for file in damaged}
        changes: dict[str, Any] = {"next_generation": None, "label_model": None}
        if state.generation and (state.generation.folder, None) in broken:
            # Without the encoder, only descriptors are of any use. A new one is fitted to them.
            segments = catalog.segments(state.generation.folder)
            broken |= {(s.folder, s.family) for s in segments if Descriptors.name not in s.columns}
            changes["generation"] = dataclasses.replace(state.generation, structure=None)
        if state.patch_coder and (state.patch_coder.folder, None) in broken:
            self.writer.drop_family(Patches.family(), patch_coder=None)
        return self.writer.drop_segments(broken, **changes)


def _no_photos(roots: Roots, listing: Listing) -> InputError:
    others = ", ".join(f"{count} {suffix}" for suffix, count in listing.unsupported.most_common(5))
    where = " or ".join(map(str, roots.folders.values()))
    switches = sorted(set(filter(None, map(needed_switch, listing.others))))
    return InputError(
        f"there are no photos in {where}{f', only other files ({others})' if others else ''}; "
        + "".join(f"add {option(name, True)} for its {name}, or " for name in switches)
        + "give a folder of JPEG, PNG, TIFF, WebP, GIF, BMP, AVIF, HEIC or camera RAW files"
    )
