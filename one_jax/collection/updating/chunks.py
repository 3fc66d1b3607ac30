"""Describes files and commits their rows a chunk at a time, so that a run can resume."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from one_jax.collection import limits
from one_jax.collection.columns import Column, Descriptors, Patches, inverted_families, kept_columns
from one_jax.collection.roots import Roots
from one_jax.collection.updating.describer import Describer, Description, Facts, Job, is_long
from one_jax.collection.updating.sharing import WorkQueue
from one_jax.errors import InputError
from one_jax.io.decoding import Place
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError
from one_jax.progress import Progress
from one_jax.store.compaction import compact
from one_jax.store.files import Columns
from one_jax.store.records import Entry
from one_jax.store.spool import in_blocks, inverted, size_in_bytes, transformed
from one_jax.store.writer import Writer

log = logging.getLogger(__name__)


class Chunk(NamedTuple):
    """How many pictures each file has, their rows, and their entries if the files are new."""

    counts: dict[str, int]
    columns: dict[str, Any]
    new: list[list[Entry]]


@dataclass
class Chunks:
    """`described` counts the files that each column was made of."""

    writer: Writer
    roots: Roots
    listing: Listing
    queue: WorkQueue
    skip: Callable[[str, str], None]
    annotated: Callable[[Entry], Entry]
    progress: bool
    described: Counter[str] = field(default_factory=Counter)

    @property
    def describer(self) -> Describer:
        return self.queue.describer(self.writer.state)

    def describe(
        self,
        paths: Sequence[str],
        columns: Sequence[type[Column]],
        bar: Progress,
        new: bool = False,
    ) -> Iterator[Chunk]:
        if not paths:
            return
        names, paths = [column.name for column in columns], sorted(paths, key=is_long)
        for column in self.describer.columns(names):
            if any(getattr(self.writer.state, part) is None for part in column.weights):
                self.writer.edit(**column.weights)
        if Patches in columns:
            coder = self._patch_coder(paths)
        places = self.writer.catalog.places
        jobs = [Job(self.roots.file(path), None if new else places(path)) for path in paths]
        results = self.queue.describe(self.writer.state, jobs, names, self.progress)
        held, size, since = dict[str, Description](), 0, time.monotonic()
        for number, (path, found) in enumerate(zip(paths, bar.over(results), strict=True), 1):
            if not isinstance(found, UnreadableImageError):
                if Patches in columns:
                    maps, folder = found.columns[Patches.name], self.writer.folder
                    coded = transformed(lambda own: {Patches.name: coder.encode(own)}, maps, folder)
                    found.columns.update(coded)
                if held and len(found.pictures) > 1:  # Its rows may be on the disk.
                    yield self._chunk(held, new)
                    held = {}
                held[path], size = found, size + sum(map(size_in_bytes, found.columns.values()))
            elif Descriptors in columns:
                self.skip(path, found.reason)
            else:
                lacks = " and ".join(names)
                log.warning("%s lacks its %s: %s", self.roots.printed(path), lacks, found.reason)
            is_due = time.monotonic() - since >= limits.COMMIT_SECONDS or size >= limits.CHUNK_BYTES
            if held and (is_due or number == len(paths) or is_long(paths[number])):
                yield self._chunk(held, new)
                held, size, since = {}, 0, time.monotonic()

    def loadable(self) -> Iterator[type[Column]]:
        """One whose weights are missing must not hold up new photos. `fill` then says why."""
        for column in kept_columns(self.writer.state):
            with suppress(InputError):
                self.describer.columns([column.name])
                yield column

    def commit(self, chunk: Chunk, encoded: Mapping[str, Columns]) -> None:
        """With `encoded` in place of its descriptors."""
        kept = [c for c in kept_columns(self.writer.state) if c.name in chunk.columns]
        rows, folder = {c: chunk.columns[c.name] for c in kept}, self.writer.folder
        families = {
            c.family(): {c.name: inverted(own, folder) if c.inverted else in_blocks(own)}
            for c, own in rows.items()
        }
        self.writer.add_rows(chunk.counts, {**encoded, **families}, chunk.new)
        self.described.update({Descriptors.name: len(chunk.new)})
        self.described.update({column.name: len(chunk.counts) for column in kept})
        # Only these, since a refit may be reading another.
        compact(self.writer, [*encoded, *families], inverted_families())

    def fill(self) -> None:
        """Make the columns that indexed files lack. An offline one waits for a later run."""
        lacking, groups = defaultdict(list), defaultdict(list)
        for column in kept_columns(self.writer.state):
            for path in self.writer.catalog.lacking(column.family()):
                lacking[path].append(column)
        for path in filter(self.listing.images.__contains__, lacking):
            groups[tuple(lacking[path])].append(path)
        for columns, paths in groups.items():
            action = f"making {' and '.join(column.name for column in columns)}"
            if self.progress:
                log.info(
                    f"{action} for {len(paths):,} of the images; you can stop, and resume later"
                )
            with Progress(len(paths), action, show=self.progress) as bar:
                for chunk in self.describe(paths, columns, bar):
                    self.commit(chunk, {})

    def _patch_coder(self, paths: Sequence[str]) -> Any:
        """The index's. If it has none, one is fitted to a sample of all its photos."""
        from one_jax.collection.generations import load_model, store_model
        from one_jax.model.patches import FITTED_IMAGES, fit_patch_coder

        if stored := self.writer.state.patch_coder:
            self.writer.check_files([(stored.folder, None)])
            return load_model(self.writer.catalog, stored)["coder"]
        known = sorted({*paths, *self.listing.images.keys() & set(self.writer.catalog.paths())})
        order = np.random.default_rng(0).permutation(len(known))
        for start in range(0, len(known), FITTED_IMAGES):
            files = [self.roots.file(known[n]) for n in order[start : start + FITTED_IMAGES]]
            jobs = [Job(file, self._sampled(file, FITTED_IMAGES // len(files))) for file in files]
            found = self.describer(jobs, [Patches.name])
            if maps := [own.columns[Patches.name][:] for own in found if isinstance(own, tuple)]:
                coder = fit_patch_coder(sample := np.concatenate(maps))
                covers = len(known) if len(known) > FITTED_IMAGES else len(sample)
                store_model(self.writer, "patch_coder", {"coder": coder}, covers)
                return coder
        return None  # No photo can be read.

    def _sampled(self, file: Path, most: int) -> list[Place]:
        """The places of a file's first few pictures."""
        if most > 1 and is_long(file):
            with (
                suppress(UnreadableImageError),
                closing(self.describer.pictures(file, at_least=1)) as own,
            ):
                return [place for place, _ in itertools.islice(own, most)]
        return [Place()]

    def _chunk(self, held: Mapping[str, Description], new: bool) -> Chunk:
        first, *others = (own.columns for own in held.values())
        joined = (np.concatenate([own[name][:] for own in (first, *others)]) for name in first)
        return Chunk(
            {path: len(own.pictures) for path, own in held.items()},
            dict(zip(first, joined, strict=True)) if others else first,
            [self._entries(path, own.pictures) for path, own in held.items() if new],
        )

    def _entries(self, path: str, pictures: Sequence[Facts]) -> list[Entry]:
        stamp = self.listing.images[path]
        first, *rest = (Entry(path, stamp, given=None, **facts._asdict()) for facts in pictures)
        return [self.annotated(first), *rest]
