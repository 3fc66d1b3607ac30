"""Describes photos into segments, and refits the encoder once the collection has outgrown it.

A large run describes a sample first and fits to that, so it refits at most once.
"""

import logging
import zlib
from collections.abc import Sequence

import numpy as np

from one_jax.collection import generations, limits
from one_jax.collection.columns import Column, Descriptors
from one_jax.collection.updating.chunks import Chunk, Chunks
from one_jax.collection.updating.plan import outgrown
from one_jax.io.kinds import kind_by_name
from one_jax.lazy import batched
from one_jax.model.encoder import Encoder
from one_jax.progress import Progress, track
from one_jax.store.columns import Subset
from one_jax.store.family import Family
from one_jax.store.records import Segment
from one_jax.store.spool import in_blocks, transformed
from one_jax.store.state import StoredModel
from one_jax.store.values import as_bytes

log = logging.getLogger(__name__)


class Builder:
    def __init__(self, chunks: Chunks, progress: bool) -> None:
        self.chunks, self.writer, self.progress = chunks, chunks.writer, progress
        self.catalog, self.listed = self.writer.catalog, chunks.listing.images
        self._encoders: dict[str, Encoder] = {}

    def run(self, wanted: Sequence[str]) -> None:
        paths = sorted({*self.catalog.paths(), *wanted}, key=_shuffled)
        reused, show = len(paths) - len(wanted), self.progress and bool(wanted)
        if show and reused:
            log.info(f"reusing {reused:,} images that are indexed already; {len(wanted):,} remain")
        with Progress(len(paths), "describing", show=show, done=reused) as self.bar:
            self._run(paths, sorted(wanted, key=_shuffled))

    @property
    def keeps_descriptors(self) -> bool:
        return max(self._files, self.catalog.pictures()) <= limits.MAX_IMAGES_WITH_DESCRIPTORS

    def _run(self, paths: list[str], pending: list[str]) -> None:
        self._files = len(paths)
        if (generation := self.writer.state.generation) and generation.structure is None:
            self._refit(paths, pending=0, planned=self.catalog.pictures())
        if self.writer.state.next_generation:
            self._carry_over()
        self._add(self._refit_if_due(paths, pending))
        if any(map(kind_by_name, pending)):  # Only now is it known how many pictures they have.
            self._refit_if_due(sorted(self.catalog.paths(), key=_shuffled), [])
        if not self.keeps_descriptors and not self.writer.state.next_generation:
            self.writer.drop_column(Descriptors.name)

    def _refit_if_due(self, paths: list[str], pending: list[str]) -> list[str]:
        """Returns those that are still pending."""

        def planned() -> int:
            return len(paths) + self.catalog.pictures() - self.catalog.count()

        if outgrown(self.writer.state, planned(), len(pending)):
            sample, waiting = self._sample(paths), set(pending)
            ready = Family(self.catalog, self._with_descriptors()).by_path().keys() | waiting
            needed = [path for path in sample if path not in ready]
            self._describe_again(needed, self.writer.state.generation, keep=True)
            self._add([path for path in sample if path in waiting], keep=True)
            pending = sorted(waiting - set(sample), key=_shuffled)
            if outgrown(self.writer.state, planned(), len(pending)):
                self._refit(sample, len(pending), planned())
        return pending

    def _sample(self, paths: list[str]) -> list[str]:
        counts = np.cumsum(
            [self.catalog.pictures([path]) for path in paths[: limits.FITTED_IMAGES]]
        )
        return paths[: 1 + np.searchsorted(counts, limits.FITTED_IMAGES)]

    def _add(self, paths: Sequence[str], keep: bool = False) -> None:
        columns: list[type[Column]] = [Descriptors, *self.chunks.loadable()] if paths else []
        for chunk in self.chunks.describe(paths, columns, self.bar, new=True):
            if not (state := self.writer.state).generation:
                # So that the first commit can be searched, it gets an encoder of its own.
                sample, count = chunk.columns[Descriptors.name], sum(chunk.counts.values())
                encoder = generations.fit_generation(state.recipe, sample, count, False)
                generations.store_encoder(self.writer, "generation", encoder, state.changes + count)
            self._store(self.writer.state.generation, chunk, keep or self.keeps_descriptors)

    def _describe_again(self, paths: list[str], target: StoredModel | None, keep: bool) -> None:
        self.bar.extend(len(paths := [path for path in paths if path in self.listed]))
        for chunk in self.chunks.describe(paths, [Descriptors], self.bar):
            self._store(target, chunk, keep)

    def _refit(self, sample: Sequence[str], pending: int, planned: int) -> None:
        table = self.writer.checked_rows(self._with_descriptors())
        held, state = table.by_path(), self.writer.state
        chosen = sorted(held[path] for path in sample if path in held) or list(held.values())
        if not chosen:
            if not self.catalog.count():
                self.writer.edit(generation=None)
            return
        rows = np.concatenate(chosen)
        rows = rows[:: -(-len(rows) // limits.FITTED_IMAGES)]
        descriptors = Subset(table.column(Descriptors.name), rows)
        encoder = generations.fit_generation(state.recipe, descriptors, planned, self.progress)
        generations.store_encoder(self.writer, "next_generation", encoder, state.changes + pending)
        self._carry_over(table)

    def _carry_over(self, table: Family | None = None) -> None:
        """Give every image rows in the next generation, and then switch to it in one commit."""
        target, keep = self.writer.state.next_generation, self.keeps_descriptors
        assert target
        table = table or self.writer.checked_rows(self._with_descriptors())
        held, missing = table.by_path(), self.catalog.lacking(target.folder)
        if copied := sorted((path for path in missing if path in held), key=held.__getitem__):
            column = table.column(Descriptors.name)
            step = max(1, limits.CHUNK_BYTES // column[:1].nbytes)
            groups = list(batched(iter(copied), step, lambda path: len(held[path])))
            show = self.progress and len(copied) > limits.MAX_EXACT_IMAGES
            for some in track(groups, len(groups), "encoding", show=show, unit="segment"):
                columns = {
                    Descriptors.name: Subset(column, np.concatenate([held[p] for p in some]))
                }
                self._store(target, Chunk({p: len(held[p]) for p in some}, columns, []), keep)
        self._describe_again([path for path in missing if path not in held], target, keep)
        # An image that cannot be read just now keeps its old rows, so the switch has to wait.
        if not self.catalog.lacking(target.folder):
            self.writer.edit(generation=target, next_generation=None, label_model=None)

    def _store(self, generation: StoredModel | None, chunk: Chunk, keep: bool) -> None:
        assert generation
        if (family := generation.folder) not in self._encoders:
            self.writer.check_files([(family, None)])
            self._encoders = {
                family: generations.load_encoder(self.catalog, self.writer.state, generation)
            }
        encoder, descriptors = self._encoders[family], chunk.columns[Descriptors.name]
        columns = transformed(
            lambda some: generations.encoded_columns(encoder, encoder.encode(some)),
            descriptors,
            self.writer.folder,
        )
        columns |= {Descriptors.name: descriptors} if keep else {}
        self.chunks.commit(chunk, {family: {name: in_blocks(own) for name, own in columns.items()}})

    def _with_descriptors(self) -> list[Segment]:
        generation = self.writer.state.generation
        segments = self.catalog.segments(generation.folder) if generation else []
        return [segment for segment in segments if Descriptors.name in segment.columns]


def _shuffled(path: str) -> tuple[int, str]:
    """An order that is the same in every run, and whose start is a fair sample."""
    return zlib.crc32(as_bytes(path)), path
