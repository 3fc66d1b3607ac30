"""One committed state of an index, which stays whole whatever a writer does next."""

import functools
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.backbone_specs import SIGLIP
from one_jax.collection.generations import Generation, load_model
from one_jax.collection.roots import Roots
from one_jax.core.pq import decode_pq
from one_jax.engine.index import CASCADE_IMAGES, UNLABELLED, Index
from one_jax.engine.signatures import Signatures
from one_jax.errors import InputError, index_command, option
from one_jax.io.folders import file_identity
from one_jax.model.model import Model
from one_jax.store.catalog import ENTRY_COLUMNS, Catalog, Entry, as_bytes, as_text, no_index
from one_jax.store.columns import CODES, DESCRIPTORS, GISTS, SIGNATURES, VECTORS, Column
from one_jax.store.files import map_column
from one_jax.store.meanings import StoredMeanings

log = logging.getLogger(__name__)

_IMAGES_PER_READ = 1024
_PLACED = "FROM places JOIN images ON image = images.id"


class Snapshot:
    """An image's number is its row among all the segments' rows, dead ones included."""

    def __init__(self, catalog: Catalog) -> None:
        state = catalog.state()
        if state is None:
            raise no_index(catalog.folder)
        if state.generation is None or not catalog.count():
            raise InputError(
                f"the index in {catalog.folder} has no images; run {index_command(catalog.folder)}"
            )
        if state.generation.structure is None:
            raise _damaged(catalog.folder, "its repair was interrupted")
        self.catalog, self.state, self.recipe = catalog, state, state.recipe
        self.segments = catalog.segments(state.generation.folder)
        self._starts = np.cumsum([0, *(segment.rows for segment in self.segments)])
        self._start_of = {s.id: int(n) for s, n in zip(self.segments, self._starts, strict=False)}
        # Mapped now, the files outlive their deletion by a writer.
        self._maps = [
            {name: map_column(catalog.folder, segment.folder, name) for name in segment.columns}
            for segment in self.segments
        ]
        self._meanings = StoredMeanings(catalog.folder, state.text_parts)
        self.generation = Generation(**load_model(catalog, state.generation))
        self.label_model = load_model(catalog, state.label_model) if state.label_model else None

    @classmethod
    def open(cls, folder: Path) -> "Snapshot":
        files = None
        while True:
            catalog = Catalog.copy_of(folder)
            try:
                return cls(catalog)
            except InputError:
                raise
            except (FileNotFoundError, ValueError, EOFError) as error:
                # If the list of files has changed, a writer merged a segment away meanwhile.
                if files == (files := catalog.files()):
                    raise _damaged(folder, str(error)) from error

    def has_column(self, name: str) -> bool:
        return all(name in maps for maps in self._maps)

    def column(self, name: str, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> Column:
        parts = [functools.partial(maps.__getitem__, name) for maps in self._maps]
        return Column(parts, [segment.rows for segment in self.segments], convert)

    @functools.cached_property
    def live(self) -> np.ndarray:
        live = np.ones(self._starts[-1], bool)
        for segment in (s for s in self.segments if s.live < s.rows):
            rows = live[self._start_of[segment.id] :][: segment.rows]
            rows[:] = False
            rows[list(self.catalog.places(segment))] = True
        return live

    @functools.cached_property
    def model(self) -> Model:
        """Without labels, which take a while to read and which a search does not need."""
        regions, projection, quantizer, planes = vars(self.generation).values()
        rows: Any = self.column(CODES if quantizer else VECTORS)
        mask = np.broadcast_to(self.live[:, None], rows.shape[:2])
        unlabelled = np.full(len(rows), UNLABELLED, np.int32)
        signatures = None
        if planes is not None and len(rows) >= CASCADE_IMAGES:
            signatures = Signatures(planes, self.column(SIGNATURES)[:])
        index = Index(rows, mask, unlabelled, projection, quantizer, 0, signatures)
        gists = self.column(GISTS) if self.recipe.class_slem else None
        return Model(self.recipe, regions, index, gists)

    @functools.cached_property
    def meanings(self) -> np.ndarray:
        """Each image's vector for words. It is zero for a dead row, and one that still lacks it."""
        if not (rows := self._meanings.rows()):
            folder, roots = self.catalog.folder, self.roots.folders.values()
            raise InputError(
                f"the index in {folder} has no column for words; add one with: "
                + index_command(folder, next(iter(roots)), text=True)
            )
        placed = self.catalog.rows(f"SELECT segment, row, content {_PLACED}")
        known = {
            self._start_of[segment] + row: rows[key]
            for segment, row, content in placed
            if segment in self._start_of and (key := content.hex()) in rows
        }
        meanings = np.zeros((len(self.live), SIGLIP.descriptor_width), np.float16)
        meanings[list(known)] = self._meanings.vectors[np.array(list(known.values()), int)]
        return meanings

    @property
    def lacking_meanings(self) -> int:
        known = self.meanings.any(axis=1) if self.state.text_parts else False
        return int(np.count_nonzero(self.live & ~np.asarray(known)))

    @property
    def descriptors(self) -> Column | None:
        return self.column(DESCRIPTORS) if self.has_column(DESCRIPTORS) else None

    def labels(self) -> tuple[np.ndarray, list[str]]:
        """Each image's class number, and the name of each class."""
        query = f"SELECT segment, row, label {_PLACED} WHERE label NOT NULL"
        found = {
            self._start_of[segment] + row: label
            for segment, row, label in self.catalog.rows(query)
            if segment in self._start_of
        }
        if not found:
            raise InputError(
                f"the index in {self.catalog.folder} has no labels; index the photos again with "
                f"{option('labels', 'FILE.csv')}, or with {option('labels', 'folders')} and a "
                "subfolder for each class"
            )
        numbers = {name: number for number, name in enumerate(sorted(set(found.values())))}
        labels = np.full(len(self.live), UNLABELLED, np.int32)
        labels[list(found)] = [numbers[name] for name in found.values()]
        return labels, list(map(as_text, numbers))

    def ids(self) -> dict[int, int]:
        """Each image's id in the catalog, which lasts while its rows move, by its row."""
        query = "SELECT segment, row, image FROM places ORDER BY image"
        return {
            self._start_of[segment] + row: image
            for segment, row, image in self.catalog.rows(query)
            if segment in self._start_of
        }

    def whole_image_vectors(self, images: np.ndarray) -> np.ndarray:
        """The projected first region of each, which is the whole image."""
        reads = np.split(images, range(_IMAGES_PER_READ, len(images), _IMAGES_PER_READ))
        return np.vstack([self._decoded(self.model.index.rows[some][:, 0]) for some in reads])

    def entry(self, image: int) -> Entry:
        return Entry.from_row(self._columns_of(image, ENTRY_COLUMNS))

    def id_of(self, image: int) -> int:
        return int(self._columns_of(image, "image")[0])

    def row_of(self, id: int) -> int | None:
        places = self.catalog.rows("SELECT segment, row FROM places WHERE image = ?", id)
        return next((self._start_of[s] + row for s, row in places if s in self._start_of), None)

    def newest_first(self) -> np.ndarray:
        """By EXIF's date, or else the file's."""
        modified = "datetime(modified_ns / 1e9, 'unixepoch', 'localtime')"
        query = f"SELECT segment, row {_PLACED} ORDER BY coalesce(taken, {modified}) DESC, path"
        places = self.catalog.rows(query)
        return np.array([self._start_of[s] + row for s, row in places if s in self._start_of], int)

    def is_offline(self, entry: Entry) -> bool:
        """Whether its file cannot be opened just now, as when its drive is away."""
        file = self.roots.file(entry.path)
        return self.roots.is_offline(entry.path) or not os.path.exists(file)

    def entries(self) -> dict[int, Entry]:
        return self._entries("TRUE")

    def find(self, file: str | os.PathLike[str]) -> int | None:
        """The image that is this very file, however its path is written. A copy is not."""
        for path in self.roots.paths_of(file):
            for image in self._entries("path = ?", as_bytes(path)):
                return image
        for image, entry in self._entries("size = ?", os.stat(file).st_size).items():
            with suppress(OSError):
                if file_identity(file) == file_identity(self.roots.file(entry.path)):
                    return image
        return None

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

    def printed(self, path: str) -> str:
        return self.roots.printed(path)

    def _columns_of(self, image: int, columns: str) -> Any:
        number = np.searchsorted(self._starts, image, side="right") - 1
        place = self.segments[number].id, int(image - self._starts[number])
        query = f"SELECT {columns} {_PLACED} WHERE segment = ? AND row = ?"
        return self.catalog.rows(query, *place)[0]

    def _entries(self, condition: str, *parameters: object) -> dict[int, Entry]:
        query = f"SELECT segment, row, {ENTRY_COLUMNS} {_PLACED} WHERE {condition}"
        return {
            self._start_of[segment] + row: Entry.from_row(fields)
            for segment, row, *fields in self.catalog.rows(query, *parameters)
            if segment in self._start_of
        }

    def _decoded(self, rows: Any) -> np.ndarray:
        quantizer = self.generation.quantizer
        return np.asarray(rows if quantizer is None else decode_pq(quantizer, rows), np.float32)


def _damaged(folder: Path, reason: str) -> InputError:
    return InputError(
        f"the index in {folder} is damaged ({reason}); repair it with: {index_command(folder)}"
    )
