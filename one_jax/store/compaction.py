"""Merges small segments, and gives back the space of dropped images."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from one_jax.store.catalog import Segment
from one_jax.store.columns import Column
from one_jax.store.state import StoredModel
from one_jax.store.writer import Writer

# Segments are merged this many at a time, with others of their size, so that a row is
# rewritten only a logarithmic number of times.
_FAN_IN = 8
_FULL_BYTES = 2**27
# A full segment is rewritten only once this share of it is dead.
_DEAD_SHARE = 0.1
_BLOCK_BYTES = 2**23


def compact(writer: Writer, generation: StoredModel) -> None:
    while group := _next_group(writer.catalog.segments(generation.folder)):
        places = [writer.catalog.places(segment) for segment in group]
        starts = np.cumsum([0, *(segment.rows for segment in group)])
        rows = np.hstack(
            [start + np.array(list(p)) for start, p in zip(starts, places, strict=False)]
        )
        columns = {name: _blocks(writer.column(group, name), rows) for name in group[0].columns}
        writer.add_segment(generation, [path for p in places for path in p.values()], columns)


def _next_group(segments: Sequence[Segment]) -> list[Segment]:
    tiers: dict[tuple[frozenset[str], int], list[Segment]] = defaultdict(list)
    for segment in segments:
        full = segment.bytes >= _FULL_BYTES
        if segment.rows - segment.live > full * _DEAD_SHARE * segment.rows:
            return [segment]
        if not full:
            tiers[segment.columns, segment.rows.bit_length() // 3].append(segment)
    return next((tier[:_FAN_IN] for tier in tiers.values() if len(tier) >= _FAN_IN), [])


def _blocks(column: Column, rows: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _BLOCK_BYTES // column[:1].nbytes)
    return (column[rows[start : start + step]] for start in range(0, len(rows), step))
