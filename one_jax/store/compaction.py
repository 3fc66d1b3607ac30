"""Merges small segments, and gives back the space of dropped images."""

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from one_jax.engine.postings import MAX_ROWS, merged
from one_jax.store.columns import Subset
from one_jax.store.records import Segment
from one_jax.store.spool import in_blocks
from one_jax.store.writer import Writer

log = logging.getLogger(__name__)

# Segments are merged this many at a time, with others of their size, so that a row is
# rewritten only a logarithmic number of times.
_FAN_IN = 8
_FULL_BYTES, _SLOW_BYTES = 2**27, 2**30
# A large segment is rewritten only once this share of it is dead.
_DEAD_SHARE = 0.1


def compact(writer: Writer, families: Sequence[str], inverted: Collection[str]) -> None:
    """Those that are `inverted` hold an inverted file, and not an array of rows."""
    for family in families:
        while group := next_group(writer.catalog.segments(family), family in inverted):
            if (size := sum(segment.bytes for segment in group)) >= _SLOW_BYTES:
                log.info("merging %.1f GB of the index's files, to keep searches fast", size / 1e9)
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


def next_group(segments: Sequence[Segment], inverted: bool) -> list[Segment]:
    """A query looks each of its words up in every inverted file, so those grow to their limit."""
    most_rows = MAX_ROWS if inverted else math.inf
    tiers: dict[tuple[frozenset[str], int], list[Segment]] = defaultdict(list)
    for segment in segments:
        full = segment.rows > most_rows / 2 if inverted else segment.bytes >= _FULL_BYTES
        large = segment.bytes >= _FULL_BYTES or (inverted and segment.rows >= most_rows / _FAN_IN)
        if segment.rows - segment.live > large * _DEAD_SHARE * segment.rows:
            return [segment]
        if not full:
            tiers[segment.columns, segment.rows.bit_length() // 3].append(segment)
    for tier in tiers.values():
        totals = np.cumsum([segment.rows for segment in tier[:_FAN_IN]])
        if len(totals) == _FAN_IN or totals[-1] >= most_rows:
            return tier[: np.count_nonzero(totals <= most_rows)]
    return []
