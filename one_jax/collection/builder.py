"""Describes photos into segments, and refits the models once the collection has outgrown them.

A large run describes a sample first and fits to that, so it refits at most once.
"""

import logging
import time
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from one_jax.collection import limits
from one_jax.collection.describers import Descriptions, RegionDescriber
from one_jax.collection.generations import (
    Generation,
    fit_generation,
    load_model,
    store_model,
)
from one_jax.collection.plan import outgrown
from one_jax.collection.roots import Roots
from one_jax.collection.sharing import WorkQueue
from one_jax.io.folders import Listing
from one_jax.io.images import UnreadableImageError
from one_jax.model.classifier import make_gists
from one_jax.model.recipes import recipe_regions
from one_jax.progress import Progress, track
from one_jax.store.catalog import Entry, Segment, as_bytes
from one_jax.store.columns import DESCRIPTORS, GISTS, SKETCHES, Column, Selection
from one_jax.store.compaction import compact
from one_jax.store.state import StoredModel
from one_jax.store.writer import Writer

log = logging.getLogger(__name__)


class _Described(NamedTuple):
    entry: Entry
    descriptors: np.ndarray
    sketch: np.ndarray


class Builder:
    def __init__(
        self,
        writer: Writer,
        roots: Roots,
        listing: Listing,
        labels: Mapping[str, str],
        skip: Callable[[str, str], None],
        queue: WorkQueue,
    ) -> None:
        self.queue = queue
        self.writer, self.catalog, self.recipe = writer, writer.catalog, writer.state.recipe
        self.roots, self.listing, self.labels, self.skip = roots, listing, labels, skip
        self.regions = recipe_regions(self.recipe)
        self._models: dict[str, Generation] = {}

    def run(self, wanted: Sequence[str], progress: bool) -> int:
        """Returns how many of `wanted` could be described."""
        self.progress, self.described = progress, 0
        reused = len(set(self.catalog.paths()) - set(wanted))
        if progress and reused and wanted:
            log.info(f"reusing {reused:,} images that are indexed already; {len(wanted):,} remain")
        with Progress(
            reused + len(wanted), "describing", show=progress and bool(wanted), done=reused
        ) as self.bar:
            self._run(wanted)
        return self.described

    def _run(self, wanted: Sequence[str]) -> None:
        paths = sorted({*self.catalog.paths(), *wanted}, key=_shuffled)
        pending, planned = sorted(wanted, key=_shuffled), len(paths)
        self.keeps_descriptors = planned <= limits.MAX_IMAGES_WITH_DESCRIPTORS
        if (generation := self.writer.state.generation) and generation.structure is None:
            self._refit(paths, pending=0, planned=self.catalog.count())
        if self.writer.state.next_generation:
            self._carry_over()
        if outgrown(self.writer.state, planned, len(pending)):
            sample = paths[: limits.FITTED_IMAGES]
            ready = self._with_descriptors().keys() - set(pending)
            needed = [p for p in sample if p not in ready and p in self.listing.images]
            self.bar.extend(len(set(needed) - set(pending)))
            self._add(needed, keep=True)
            pending = sorted(set(pending) - set(sample), key=_shuffled)
            if outgrown(self.writer.state, planned, len(pending)):
                self._refit(sample, len(pending), planned)
        self._add(pending, keep=self.keeps_descriptors)
        if not self.keeps_descriptors and not self.writer.state.next_generation:
            self.writer.drop_column(DESCRIPTORS)

    def _add(self, paths: Sequence[str], keep: bool) -> None:
        for chunk in self._describe(paths):
            entries, descriptors, sketches = zip(*chunk, strict=True)
            if self.writer.state.generation is None:
                # So that the first commit can be searched, it gets models of its own.
                models = fit_generation(self.recipe, np.stack(descriptors), len(chunk), False)
                store_model(self.writer, "generation", vars(models), self._covers(len(chunk)))
            assert self.writer.state.generation
            self._store(
                self.writer.state.generation,
                [entry.path for entry in entries],
                np.stack(descriptors),
                np.stack(sketches),
                keep,
                entries,
            )
            self.described += len(chunk)

    def _refit(self, sample: Sequence[str], pending: int, planned: int) -> None:
        held = self._with_descriptors()
        if not (rows := sorted(held[path] for path in sample if path in held) or [*held.values()]):
            if not self.catalog.count():
                self.writer.edit(generation=None)
            return
        descriptors = Selection(self._column(DESCRIPTORS), np.array(rows[: limits.FITTED_IMAGES]))
        models = fit_generation(self.recipe, descriptors, planned, self.progress)
        store_model(self.writer, "next_generation", vars(models), self._covers(pending))
        self._carry_over()

    def _carry_over(self) -> None:
        """Give every image rows in the next generation, and then switch to it in one commit."""
        target = self.writer.state.next_generation
        assert target
        held, missing = self._with_descriptors(), self.catalog.paths(lacking=target.folder)
        copied = sorted((path for path in missing if path in held), key=held.__getitem__)
        if copied:
            columns = [self._column(name) for name in (DESCRIPTORS, SKETCHES)]
            step = max(1, limits.CHUNK_BYTES // columns[0][:1].nbytes)
            starts = range(0, len(copied), step)
            show = self.progress and len(copied) > limits.MAX_EXACT_IMAGES
            for start in track(starts, len(starts), "encoding", show=show, unit="segment"):
                some = copied[start : start + step]
                rows = np.array([held[path] for path in some])
                descriptors, sketches = (column[rows] for column in columns)
                self._store(target, some, descriptors, sketches, self.keeps_descriptors)
        again = [p for p in missing if p not in held and p in self.listing.images]
        self.bar.extend(len(again))
        for chunk in self._describe(again):
            entries, fresh, small = zip(*chunk, strict=True)
            paths = [entry.path for entry in entries]
            self._store(target, paths, np.stack(fresh), np.stack(small), self.keeps_descriptors)
        # An image that cannot be read just now keeps its old rows, so the switch has to wait.
        if not self.catalog.paths(lacking=target.folder):
            self.writer.edit(generation=target, next_generation=None, label_model=None)

    def _store(
        self,
        generation: StoredModel,
        paths: Sequence[str],
        descriptors: np.ndarray,
        sketches: np.ndarray,
        keep: bool,
        entries: Sequence[Entry] = (),
    ) -> None:
        if generation.folder not in self._models:
            self._models = {generation.folder: Generation(**load_model(self.catalog, generation))}
        columns = self._models[generation.folder].encode(descriptors) | {SKETCHES: sketches}
        if keep:
            columns[DESCRIPTORS] = descriptors
        if self.recipe.class_slem:
            columns[GISTS] = np.asarray(make_gists(self.recipe, self.regions, descriptors))
        blocks = {name: [column] for name, column in columns.items()}
        self.writer.add_segment(generation, paths, blocks, entries)
        compact(self.writer, generation)

    def _describe(self, paths: Sequence[str]) -> Iterator[list[_Described]]:
        if not paths:
            return
        if not hasattr(self, "describer"):
            self.describer = RegionDescriber(self.writer.state)
            if self.writer.state.weights_hash is None:
                self.writer.edit(weights_hash=self.describer.backbone.fingerprint)
        files, state = list(map(self.roots.file, paths)), self.writer.state
        results = self.queue.describe(self.describer, state, files)
        yield from _chunks(self._readable(paths, self.bar.over(results)))

    def _readable(self, paths: Sequence[str], results: Descriptions) -> Iterator[_Described]:
        for path, found in zip(paths, results, strict=True):
            if isinstance(found, UnreadableImageError):
                self.skip(path, found.reason)
                continue
            stamp, label = self.listing.images[path], self.labels.get(path)
            (width, height), taken = map(int, found["size"]), str(found["taken"]) or None
            entry = Entry(path, stamp, str(found["content"]), (width, height), label, taken)
            yield _Described(entry, found["descriptors"], found["sketch"])

    def _covers(self, pending: int) -> int:
        return self.writer.state.changes + pending

    def _segments_with_descriptors(self) -> list[Segment]:
        generation = self.writer.state.generation
        segments = self.catalog.segments(generation.folder) if generation else []
        return [segment for segment in segments if DESCRIPTORS in segment.columns]

    def _with_descriptors(self) -> dict[str, int]:
        """The images that still have their descriptors, with their rows in `_column`."""
        held, start = dict[str, int](), 0
        for segment in self._segments_with_descriptors():
            held |= {path: start + row for row, path in self.catalog.places(segment).items()}
            start += segment.rows
        return held

    def _column(self, name: str) -> Column:
        return self.writer.column(self._segments_with_descriptors(), name)


def _shuffled(path: str) -> tuple[int, str]:
    """An order that is the same in every run, and whose start is a fair sample."""
    return zlib.crc32(as_bytes(path)), path


def _chunks(described: Iterator[_Described]) -> Iterator[list[_Described]]:
    chunk: list[_Described] = []
    since = time.monotonic()
    for item in described:
        chunk.append(item)
        full = len(chunk) * item.descriptors.nbytes >= limits.CHUNK_BYTES
        if full or time.monotonic() - since >= limits.COMMIT_SECONDS:
            yield chunk
            chunk, since = [], time.monotonic()
    if chunk:
        yield chunk
