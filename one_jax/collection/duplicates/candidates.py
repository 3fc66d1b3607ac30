"""Finds the pairs of photos that may be copies, from what the index stores of them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import jax
import numpy as np

from one_jax.collection.columns import Sketches
from one_jax.collection.snapshot import Snapshot
from one_jax.engine.blocks import pad_rows
from one_jax.engine.neighbours import near_pairs
from one_jax.errors import InputError, index_command
from one_jax.io.images import UnreadableImageError
from one_jax.model.rerank import stored_vectors
from one_jax.pixels.copies import CloseUp
from one_jax.pixels.sketches import Placement, glances, refined_placements, rough_placements
from one_jax.progress import track
from one_jax.store.records import Entry

_NEIGHBOURS = 6
# What a pair may differ by, beyond the threshold, and still be looked at more closely.
_ROUGH_SLACK, _SKETCH_SLACK = 0.2, 0.15
_PAIRS_PER_STEP = 256
# An edge of a sketch whose levels lie this close together may be a border.
_PLAIN_EDGE = 6
_BORDER_SIDE = 256


class Candidates:
    """Each photo is seen whole and, if its sketch shows a border, once more without that."""

    def __init__(self, snapshot: Snapshot, entries: Mapping[int, Entry], progress: bool) -> None:
        rows = np.array(sorted(entries))
        if (column := snapshot.column(Sketches)) is None or not column.present[rows].all():
            remedy = index_command(snapshot.catalog.folder)
            raise InputError(f"the index lacks some photos' sketches; make them with: {remedy}")
        sketches, self._progress = column[rows], progress
        edges = np.hstack([sketches[:, [0, -1]], sketches.swapaxes(1, 2)[:, [0, -1]]])
        bordered, inner = rows[(np.ptp(edges, axis=2) <= _PLAIN_EDGE).any(axis=1)], {}
        show = progress and len(bordered) > 200
        for row in track(bordered.tolist(), len(bordered), "trimming", show=show):
            with suppress(UnreadableImageError):
                picture = snapshot.picture(row).read(_BORDER_SIDE)
                if len(views := CloseUp(picture.image).sketches) > 1:
                    inner[row] = views[1]
        self._owners = np.array([*rows, *inner])
        self._sketches = np.array([*sketches, *inner.values()])
        self._vectors = np.asarray(stored_vectors(snapshot.model.index, rows, regions=1))
        self._seen: set[tuple[int, int]] = set()

    def pairs(self, among: list[int], threshold: float) -> list[tuple[int, int]]:
        """Pairs whose sketches fit each other and that were not given before, the closest first."""
        views = np.flatnonzero(np.isin(self._owners, among))
        wholes, sketches = views[views < len(self._vectors)], self._sketches
        # Descriptors see through a cut, and sketches through a turn.
        by_descriptors = wholes[near_pairs(self._vectors[wholes][:, None], _NEIGHBOURS)]
        by_sketches = views[near_pairs(np.asarray(glances(sketches[views])), _NEIGHBOURS)]
        inner = np.arange(len(self._vectors))
        has_inner = np.searchsorted(self._owners[inner], self._owners[len(inner) :])
        inner[has_inner] = range(len(inner), len(sketches))
        first, second = by_descriptors.T
        trimmed = map(np.column_stack, [(inner[first], second), (first, inner[second])])
        pairs = np.unique(np.sort(np.vstack([by_descriptors, by_sketches, *trimmed])), axis=0)
        fresh = [p for p in map(tuple, pairs.tolist()) if p not in self._seen]
        self._seen.update(fresh)

        def rough(some: np.ndarray) -> tuple[np.ndarray, Placement]:
            both = np.vstack([some, some[:, ::-1]])
            placements = jax.device_get(rough_placements(*sketches[both.T]))
            better = np.arange(len(some)) + len(some) * placements.distance.reshape(2, -1).argmin(0)
            return both[better], _some(placements, better)

        def refined(some: np.ndarray, placements: Placement) -> tuple[np.ndarray, Placement]:
            return some, refined_placements(*sketches[some.T][..., None], placements, sides=(8, 12))

        pairs = np.array(fresh, int).reshape(-1, 2)
        sifted = _sifted(rough, (pairs,), threshold + _ROUGH_SLACK, self._progress)
        pairs, placements = _sifted(refined, sifted, threshold + _SKETCH_SLACK, self._progress)
        ordered = np.sort(self._owners[pairs[np.argsort(placements.distance, kind="stable")]])
        return [pair for pair in dict.fromkeys(map(tuple, ordered.tolist())) if pair[0] != pair[1]]


def _sifted(
    measure: Callable[..., tuple[np.ndarray, Placement]], inputs: Any, limit: float, progress: bool
) -> tuple[np.ndarray, Placement]:
    """Measure pairs in steps of one size, and keep those within the limit."""

    def steps() -> Iterator[tuple[np.ndarray, Placement]]:
        for start in starts:
            some = _some(inputs, slice(start, start + _PAIRS_PER_STEP))
            found = measure(*jax.tree.map(lambda part: pad_rows(part, _PAIRS_PER_STEP), some))
            close = np.asarray(found[1].distance)[: len(some[0])] <= limit
            yield _some(jax.device_get(found), np.flatnonzero(close))

    starts = range(0, max(len(inputs[0]), 1), _PAIRS_PER_STEP)
    kept = track(steps(), len(starts), "comparing", show=progress and len(starts) > 20, unit="step")
    return jax.tree.map(lambda *parts: np.concatenate(parts), *kept)


def _some(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda part: part[rows], tree)
