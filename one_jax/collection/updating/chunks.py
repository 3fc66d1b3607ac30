"""Describes files and commits their rows a chunk at a time, so that a run can resume."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from one_jax.collection import limits
from one_jax.collection.columns import (
    Column,
    Descriptors,
    Meanings,
    Patches,
    inverted_families,
    kept_columns,
)
from one_jax.collection.roots import Roots
from one_jax.collection.updating.describer import Describer, Description, Facts, Job, is_long
from one_jax.collection.updating.patch_coding import PatchCoding, Results
from one_jax.collection.updating.sharing import WorkQueue
from one_jax.errors import InputError
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError
from one_jax.progress import Progress
from one_jax.store.compaction import compact
from one_jax.store.files import Columns
from one_jax.store.records import Entry
from one_jax.store.spool import in_blocks, inverted, size_in_bytes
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
        names = [column.name for column in columns]
        for column in self.describer.columns(names):
            if any(getattr(self.writer.state, part) is None for part in column.weights):
                self.writer.edit(**column.weights)
        if coding := Patches in columns and PatchCoding(
            self.writer, self.roots, self.describer, paths, self.listing
        ):
            paths = sorted(paths, key=lambda path: path not in coding.sample)
        paths = sorted(paths, key=is_long)
        places = self.writer.catalog.places
        jobs = [Job(self.roots.file(path), None if new else places(path)) for path in paths]
        described = self.queue.describe(self.writer.state, jobs, names, self.progress)
        results: Results = zip(paths, bar.over(described), strict=True)
        results = coding.coded(results) if coding else results
        held, size, since = dict[str, Description](), 0, 0.0
        for number, (path, found) in enumerate(results, 1):
            # Not before, since the first results come together, once their coder is fitted.
            since = since or time.monotonic()
            if not isinstance(found, UnreadableImageError):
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
            names = ("words" if own is Meanings else own.name for own in columns)
            action = f"adding {' and '.join(names)}"
            if self.progress:
                log.info(
                    f"{action} for {len(paths):,} of the images; you can stop, and resume later"
                )
            with Progress(len(paths), action, show=self.progress) as bar:
                for chunk in self.describe(paths, columns, bar):
                    self.commit(chunk, {})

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
