"""One committed state of an index, whose photos stay whole whatever a writer does next."""

import copy
import dataclasses
import functools
import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.collection.columns import Column, Descriptors, LocalFeatures, Meanings, Patches
from one_jax.collection.generations import load_encoder, load_model, stored_model
from one_jax.collection.roots import Roots
from one_jax.engine.index import UNLABELLED, Index
from one_jax.engine.postings import Postings
from one_jax.errors import InputError, index_command, option
from one_jax.io.companions import LIVE_SECONDS, is_live_pair, live_stem
from one_jax.io.folders import Stamp, file_identity
from one_jax.io.images import ImageSource, UnreadableImageError, content_hash, is_path, read_notes
from one_jax.io.pictures import PictureFile
from one_jax.model.details import Details
from one_jax.model.model import Model
from one_jax.model.timeline import Timeline
from one_jax.store.catalog import Catalog, no_index
from one_jax.store.columns import StoredColumn, Subset
from one_jax.store.family import Family
from one_jax.store.records import Entry
from one_jax.store.selection import (
    EVERY_IMAGE,
    EVERYTHING,
    EXAMPLES,
    TIMED,
    Condition,
    Selection,
    starting,
)
from one_jax.store.values import as_bytes

log = logging.getLogger(__name__)

_UNMAPPED = FileNotFoundError, ValueError, EOFError
_BRIEF_VIDEOS = Condition(f"length <= {LIVE_SECONDS} AND {TIMED.sql}")


class NoExamplesError(InputError):
    pass


class Snapshot:
    """A picture is known by its row in `rows`, which is its number in the `Model` too.

    Attributes:
        last_fit: holds the `parts` of the latest whole fit to labels, for later snapshots too.
    """

    _dated = False
    _last_mask: tuple[Any, Any]

    def __init__(self, catalog: Catalog) -> None:
        if (state := catalog.state()) is None:
            raise no_index(catalog.folder)
        if state.generation is None or not catalog.count():
            raise InputError(
                f"the index in {catalog.folder} has no images; run {index_command(catalog.folder)}"
            )
        if state.generation.structure is None:
            raise _damaged(catalog.folder, "its repair was interrupted")
        self.catalog, self.encoder = catalog, load_encoder(catalog, state, state.generation)
        self.rows = Family(catalog, catalog.segments(state.generation.folder), held=True)
        self._families = {f: Family(catalog, catalog.segments(f), held=True) for f in state.columns}
        self._patch_coder = state.patch_coder and load_model(catalog, state.patch_coder)["coder"]
        self.last_fit: dict[str, Any] = {}
        self._read_state()

    @classmethod
    def open(cls, folder: Path, held: Catalog | None = None) -> "Snapshot":
        """A writer gives the catalog that it holds."""
        files = None
        while True:
            catalog = held or Catalog.copy_of(folder)
            try:
                return cls(catalog)
            except InputError:
                raise
            except _UNMAPPED as error:
                # If the list of files has changed, a writer merged a segment away meanwhile.
                if files == (files := catalog.files()):
                    raise _damaged(folder, str(error)) from error

    def latest(self) -> "Snapshot":
        """If only labels were typed since, it shares its catalog with this one, which sees them."""
        with suppress(*_UNMAPPED):
            if self.catalog.catch_up():
                (fresh := copy.copy(self))._read_state()
                vars(fresh).pop("roots", None)
                return fresh
        return self.open(self.catalog.folder)

    @functools.cached_property
    def model(self) -> Model:
        """Without labels, which take a while to read and which a search does not need."""
        return stored_model(self.encoder, self.rows)

    @functools.cached_property
    def details(self) -> Details:
        present = np.zeros(len(self.rows), bool)
        if not (stored := self._families.get(LocalFeatures.family())):
            return Details((), (), present)
        own, rows = stored.shared_with(self.rows)
        present[rows] = True
        try:
            for file in (files := stored.arrays(LocalFeatures.name)):
                Postings.of(file).check()
        except ValueError as error:
            raise _damaged(self.catalog.folder, "its details cannot be read") from error
        return Details(files, stored.renumbered(own, rows), present)

    @functools.cached_property
    def timeline(self) -> Timeline | None:
        """None if it has no video."""
        if not self.catalog.has(TIMED):
            return None
        rows, ids, times, lengths = self.rows.frames()
        stills: dict[int, int] = {}
        for path, video in self.catalog.entries(_BRIEF_VIDEOS).items():
            for row, entry in self.rows.entries(starting(live_stem(path) + ".")).items():
                stills |= {video.id: row} if is_live_pair(entry.path, path) else {}
        return Timeline(len(self.rows), rows, ids, times / 1000, lengths / 1000, stills)

    @functools.cached_property
    def patches(self) -> Index | None:
        if self._patch_coder and (column := self.column(Patches)) is not None:
            return cast(Index, self._patch_coder.index(column, column.present))
        return None

    @property
    def with_patches(self) -> Model:
        if self.patches is None:
            remedy = index_command(self.catalog.folder, switch="patches")
            raise InputError(f"the index has no patches to look in; add them with: {remedy}")
        return dataclasses.replace(self.model, patches=self.patches)

    def column(self, kind: type[Column]) -> Subset | None:
        """With a row for each picture; None if no picture has it."""
        stored = self._families.get(kind.family())
        return stored.column_for(self.rows, kind.name) if stored else None

    @property
    def descriptors(self) -> StoredColumn | None:
        name = Descriptors.name
        return self.rows.column(name) if self.rows.has_column(name) else None

    @functools.cached_property
    def meanings(self) -> tuple[Float[np.ndarray, "rows dim"], Bool[np.ndarray, " rows"]]:
        """Each picture's vector for words, and whether it has one yet."""
        if (column := self.column(Meanings)) is None:
            folder, roots = self.catalog.folder, self.roots.folders.values()
            raise InputError(
                f"the index in {folder} has no column for words; add one with: "
                + index_command(folder, next(iter(roots)), "text")
            )
        return column[:], column.present

    @functools.cached_property
    def has_all_meanings(self) -> bool:
        return not self.catalog.lacking(Meanings.family())

    def mask(self, selection: Selection) -> Bool[np.ndarray, " rows"]:
        """The last is kept, since one selection often serves many questions."""
        if (last := self._last_mask)[0] != selection:
            mask = self.rows.mask(self.condition(selection)) if selection else self.rows.live
            last = self._last_mask = selection, mask
        return last[1]

    def entries(self, selection: Selection = EVERYTHING) -> dict[int, Entry]:
        return self.rows.entries(self.condition(selection))

    def labels(self, selection: Selection) -> tuple[Int[np.ndarray, " rows"], list[str]]:
        """Each example's class number, and the name of each class. A prediction is no example."""
        if not (found := self.rows.examples(self.condition(selection))):
            if selection and self.catalog.has(EXAMPLES):
                raise NoExamplesError("no labelled photo passes the filters; widen them")
            raise NoExamplesError(
                f"the index in {self.catalog.folder} has no labels; index the photos again with "
                f"{option('labels', 'FILE.csv')}, or with {option('labels', 'folders')} and a "
                "subfolder for each class"
            )
        names = sorted(set(found.values()), key=as_bytes)
        numbers = {name: number for number, name in enumerate(names)}
        labels = np.full(len(self.rows), UNLABELLED, np.int32)
        labels[list(found)] = [numbers[name] for name in found.values()]
        return labels, names

    def condition(self, selection: Selection) -> Condition:
        if (selection.after or selection.before) and not self._dated:
            self.catalog.note_dates({path: self.date_in(path) for path in self.catalog.undated()})
            self._dated = not self.roots.offline
        return self.roots.condition(selection) if selection else EVERY_IMAGE

    def date_in(self, path: str) -> str | None:
        with suppress(UnreadableImageError):
            return read_notes(self.roots.file(path)).taken
        return None

    def picture(self, row: int) -> PictureFile:
        entry = self.rows.entry(row)
        return PictureFile(self.roots.file(entry.path), entry.place, entry.content)

    def is_offline(self, entry: Entry) -> bool:
        """Whether its file cannot be opened just now, as when its drive is away."""
        file = self.roots.file(entry.path)
        return self.roots.is_offline(entry.path) or not os.path.exists(file)

    def has_changed(self, entry: Entry) -> bool:
        """Since it was indexed. A video is too long to read for that, unless its stamp differs."""
        file = self.roots.file(entry.path)
        with suppress(OSError):
            if entry.place.time is not None and Stamp.of(file.stat()) == entry.stamp:
                return False
        return content_hash(file) != entry.content

    def find(self, file: str | os.PathLike[str]) -> int | None:
        """The row of this very file, however its path is written. A copy is not it."""
        for path in self.roots.paths_of(file):
            for row in self.rows.entries_with("path", path):
                return row
        for row, entry in self.rows.entries_with("size", os.stat(file).st_size).items():
            with suppress(OSError):
                if file_identity(file) == file_identity(self.roots.file(entry.path)):
                    return row
        return None

    def twins(self, source: ImageSource) -> list[int]:
        """The rows of the files with these bytes, or with this file's."""
        if isinstance(source, bytes):
            size = len(source)
        elif is_path(source):
            size = os.stat(source).st_size
        else:
            return []
        if not (alike := self.rows.entries_with("size", size)):
            return []
        content = content_hash(source) if is_path(source) else hashlib.sha256(source).hexdigest()
        return [row for row, entry in alike.items() if entry.content == content]

    @functools.cached_property
    def roots(self) -> Roots:
        roots = Roots(self.catalog, self.state.roots)
        for number in sorted(roots.offline):
            log.warning(
                "%s is offline; mount its drive or, if it has moved, give its new place to: %s",
                roots.folders[number],
                index_command(self.catalog.folder),
            )
        return roots

    def look_for_drives(self) -> None:
        """Whether a folder is offline is otherwise found out once."""
        now = Roots(self.catalog, self.state.roots)
        if (now.folders, now.offline) != (self.roots.folders, self.roots.offline):
            self.roots = now

    def _read_state(self) -> None:
        state = self.catalog.state()
        assert state
        self.state, self._last_mask = state, (None, None)
        if state.label_model and self.last_fit.get("folder") != state.label_model.folder:
            parts = load_model(self.catalog, state.label_model)
            self.last_fit.update(parts=parts, folder=state.label_model.folder)


def _damaged(folder: Path, reason: str) -> InputError:
    remedy = index_command(folder, switch="rehash")
    return InputError(f"the index in {folder} is damaged ({reason}); repair it with: {remedy}")
