"""Brings an index up to date with its folder. A run with nothing to describe needs no JAX."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from one_jax.collection.labels import FOLDERS, read_labels
from one_jax.collection.plan import Plan, make_plan, outgrown, refuse_mass_drop
from one_jax.collection.terms import agreed_recipe, with_sources
from one_jax.errors import InputError, option
from one_jax.io.folders import Listing, find_images
from one_jax.io.images import UnreadableImageError, read_image
from one_jax.store.catalog import CATALOG, Entry
from one_jax.store.columns import DESCRIPTORS
from one_jax.store.compaction import compact
from one_jax.store.files import damaged_files
from one_jax.store.state import State
from one_jax.store.writer import Writer, locked_catalog

log = logging.getLogger(__name__)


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
    """

    images: int = 0
    described: int = 0
    renamed: int = 0
    relabelled: int = 0
    dropped: int = 0
    repaired: int = 0
    skipped: dict[str, str] = field(default_factory=dict)
    unsupported: dict[str, int] = field(default_factory=dict)


def index_folder(
    folder: str | os.PathLike[str],
    index: str | os.PathLike[str],
    *,
    preset: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    exclude: Sequence[str] | None = None,
    prune: bool = False,
    weights: str | os.PathLike[str] | None = None,
    progress: bool = True,
    **settings: Any,
) -> Update:
    """Index the photos under `folder`, or bring an index of them up to date.

    Args:
        folder: the photos, which are only read.
        index: the folder to keep the index in. Open it with `Collection`.
        preset: the recipe of a new index.
        labels: `folders`, `none`, or a CSV file with the columns `path` and `label`.
        exclude: globs of names or relative paths to leave out.
        prune: allows dropping all the images, or more than ten and over a fifth of them.
        weights: the backbone's weights, in place of the published ones.
        progress: whether to show progress on standard error.
        settings: parts of the recipe to override, as in `layers=3`.

    The index remembers all of these but `prune` and `progress`.

    >>> index_folder("photos", "photos.index", labels="folders", progress=False).images
    6
    """
    root, store = Path(folder).expanduser(), Path(index).expanduser()
    _check_folders(root, store)
    if not (store / CATALOG).exists():
        agreed_recipe(None, preset, settings)  # A slip is refused before anything is made.
    with locked_catalog(store) as catalog:
        stored = catalog.state()
        # Settings bind only once something has been described with them.
        stored = stored if stored and stored.weights_hash else None
        state = agreed_recipe(stored, preset, settings)
        state = with_sources(state, root, store, labels=labels, exclude=exclude, weights=weights)
        run = _Run(Writer(catalog, stored or state), state, root, prune, progress)
        run.settle(labels_given=labels is not None)
        run.describe()
        return run.finish()


class _Run:
    def __init__(
        self, writer: Writer, state: State, root: Path, prune: bool, progress: bool
    ) -> None:
        self.writer, self.state, self.root = writer, state, root
        self.prune, self.progress = prune, progress
        self.listing = find_images(root, exclude=state.exclude, avoid=[writer.folder])
        self.update = Update(unsupported=dict(self.listing.unsupported.most_common()))
        self.labels: dict[str, str] = {}
        self.wanted: list[str] = []
        for path, reason in self.listing.unreadable.items():
            self._skip(path, reason)

    def settle(self, labels_given: bool) -> None:
        """Commit every change that needs no backbone."""
        catalog, entries = self.writer.catalog, self.writer.catalog.entries()
        if not entries and not self.listing.images:
            raise _no_photos(self.root, self.listing)
        self.plan = plan = make_plan(self.root, self.listing, entries, self.progress)
        self.before = len(entries)
        # In another folder, a different photo under a known name is no edit.
        moved = not any(map(str.__eq__, self.state.roots, self.writer.state.roots))
        self._allow_loss(len(plan.dropped) + moved * len(plan.replaced))
        self.labels = self._read_labels(plan, entries, labels_given)
        if self.state.weights_hash and self.state.weights != self.writer.state.weights:
            from one_jax.collection.generations import stored_backbone

            stored_backbone(self.state)
        kept = {old: e._replace(label=self.labels.get(e.path)) for old, e in plan.kept.items()}
        edited = {old: entry for old, entry in kept.items() if entry != entries[old]}
        self.update.renamed = sum(entry.path != old for old, entry in edited.items())
        self.update.relabelled = sum(e.label != entries[old].label for old, e in edited.items())
        self.update.dropped = len(plan.dropped)
        sources = {n: getattr(self.state, n) for n in ("roots", "labels", "exclude", "weights")}
        if self.update.relabelled:
            sources["label_model"] = None
        if edited or plan.dropped or self.state != catalog.state():
            self.writer.edit(dropped=plan.dropped, edited=edited, **sources)
        lost_rows = self._forget_damage()
        skipped = catalog.skipped()
        wanted = dict.fromkeys([*plan.wanted, *(p for p in lost_rows if p in self.listing.images)])
        self.wanted = [path for path in wanted if path not in skipped or self._mended(path)]

    def describe(self) -> None:
        catalog, state = self.writer.catalog, self.writer.state
        if not (self.wanted or state.next_generation or outgrown(state, catalog.count(), 0)):
            return
        from one_jax.collection.builder import Builder

        builder = Builder(self.writer, self.root, self.listing, self.labels, self._skip)
        self.update.described = builder.run(self.wanted, self.progress)

    def finish(self) -> Update:
        catalog = self.writer.catalog
        spoilt = self.plan.replaced & self.update.skipped.keys()
        self.update.dropped += len(spoilt)
        self._allow_loss(self.update.dropped)
        if spoilt or self.update.skipped != catalog.skipped():
            self.writer.edit(dropped=spoilt, skipped=self.update.skipped)
        if self.writer.state.generation:
            compact(self.writer, self.writer.state.generation)
        labelled = catalog.value("SELECT 1 FROM images WHERE label NOT NULL LIMIT 1")
        if labelled and not self.writer.state.label_model:
            self._fit_to_labels()
        self.update.images = catalog.count()
        return self.update

    def _fit_to_labels(self) -> None:
        from one_jax.collection.classes import labelled_model
        from one_jax.collection.generations import store_model
        from one_jax.collection.snapshot import Snapshot

        model, _ = labelled_model(Snapshot(self.writer.catalog), self.progress)
        fitted = {"classifier": model.classifier, "calibration": model.calibration}
        store_model(self.writer, "label_model", fitted, self.writer.state.changes)

    def _allow_loss(self, lost: int) -> None:
        if not self.prune:
            refuse_mass_drop(self.root, lost, self.before)

    def _skip(self, path: str, reason: str) -> None:
        if path not in self.update.skipped:
            log.warning("skipped %s: %s", self.root / path, reason)
        self.update.skipped[path] = reason

    def _mended(self, path: str) -> bool:
        """Trying a known bad file here spares the backbone's start."""
        try:
            return bool(read_image(self.root / path, at_least=1))
        except UnreadableImageError as error:
            self._skip(path, error.reason)
            return False

    def _read_labels(self, plan: Plan, entries: dict[str, Entry], given: bool) -> dict[str, str]:
        source, paths = self.state.labels, [*(e.path for e in plan.kept.values()), *plan.wanted]
        if source is None or not paths:
            return {}
        if source == FOLDERS or given or os.path.exists(source):
            return read_labels(source, self.root, paths)
        remedy = f"give {option('labels')} again"
        log.warning("the labels stay as they are, since %s is gone; %s", source, remedy)
        known = [*plan.kept.values(), *(entries[path] for path in plan.replaced)]
        return {entry.path: entry.label for entry in known if entry.label}

    def _forget_damage(self) -> list[str]:
        """Drop whatever fails its checksum, and return the images that are left with no rows."""
        catalog, state = self.writer.catalog, self.writer.state
        damaged = damaged_files(self.writer.folder, catalog.files())
        self.update.repaired = len(damaged)
        for file in damaged:
            log.warning("%s/%s.npy is damaged, and is being made again", file.folder, file.name)
        if not damaged:
            return []
        broken = {file.folder for file in damaged}
        changes: dict[str, Any] = {"next_generation": None, "label_model": None}
        if state.generation and state.generation.folder in broken:
            # Without the models, only descriptors are of any use. New models are fitted to them.
            segments = catalog.segments(state.generation.folder)
            broken |= {s.folder for s in segments if DESCRIPTORS not in s.columns}
            changes["generation"] = dataclasses.replace(state.generation, structure=None)
        return self.writer.drop_segments(broken, **changes)


def _check_folders(root: Path, store: Path) -> None:
    if not root.is_dir():
        raise InputError(
            f"there is no folder {root}; check the path, and that its drive is mounted"
        )
    if root.resolve().is_relative_to(store.resolve()):
        raise InputError(
            "the index needs a folder of its own, not the photos'; "
            f"try {option('index', str(store / 'index'))}"
        )
    with os.scandir(root):  # A folder that cannot be read is an error, not an empty folder.
        pass


def _no_photos(root: Path, listing: Listing) -> InputError:
    others = ", ".join(f"{count} {suffix}" for suffix, count in listing.unsupported.most_common(5))
    return InputError(
        f"there are no photos in {root}{f', only other files ({others})' if others else ''}; "
        "give a folder of JPEG, PNG, TIFF, WebP, GIF, BMP, AVIF or HEIC files"
    )
