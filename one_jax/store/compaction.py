"""Merges small segments, and gives back the space of dropped images."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from one_jax.engine.postings import MAX_ROWS, merged
from one_jax.store.columns import Subset
from one_jax.store.records import Segment
from one_jax.store.spool import in_blocks
from one_jax.store.writer import Writer

# Segments are merged this many at a time, with others of their size, so that a row is
# rewritten only a logarithmic number of times.
_FAN_IN = 8
_FULL_BYTES = 2**27
# A full segment is rewritten only once this share of it is dead.
_DEAD_SHARE = 0.1


def compact(writer: Writer, families: Sequence[str], inverted: Collection[str]) -> None:
    """Those that are `inverted` hold an inverted file, and not an array of rows."""
    for family in families:
        most = MAX_ROWS // _FAN_IN if family in inverted else math.inf
        while group := _next_group(writer.catalog.segments(family), most):
            table = writer.checked_rows(group)
            held = table.by_path()
            rows = np.concatenate(list(held.values()))
            columns = {
                name: merged(table.arrays(name), table.renumbered(rows, np.arange(len(rows))))
                if family in inverted
                else in_blocks(Subset(table.column(name), rows))
                for name in group[0].columns
            }
            writer.add_rows({path: len(own) for path, own in held.items()}, {family: columns})


def _next_group(segments: Sequence[Segment], full_rows: float) -> list[Segment]:
    tiers: dict[tuple[frozenset[str], int], list[Segment]] = defaultdict(list)
    for segment in segments:
        full = segment.bytes >= _FULL_BYTES or segment.rows >= full_rows
        if segment.rows - segment.live > full * _DEAD_SHARE * segment.rows:
            return [segment]
        if not full:
            tiers[segment.columns, segment.rows.bit_length() // 3].append(segment)
    return next((tier[:_FAN_IN] for tier in tiers.values() if len(tier) >= _FAN_IN), [])
