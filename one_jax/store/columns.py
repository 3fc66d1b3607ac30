"""One column of many segments as a single array."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from one_jax.engine.aligned import aligned_empty


class StoredColumn:
    """Rows that are read on demand, by slice or by an array of row numbers.

    Args:
        parts: each gives a segment's rows when called, so a part need not stay mapped.
        starts: the first row of each part, and then the end of the last.
    """

    def __init__(self, parts: Sequence[Callable[[], np.ndarray]], starts: np.ndarray) -> None:
        self._parts, self._starts, first = parts, starts, parts[0]()
        self.shape: tuple[int, ...] = (int(starts[-1]), *first.shape[1:])
        self.dtype = first.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        wanted = np.ravel(rows)
        found, start = aligned_empty((len(wanted), *self.shape[1:]), self.dtype), 0
        for part, own in self.in_place(wanted):
            part.take(own, 0, out=found[start : (start := start + len(own))], mode="clip")
        return found.reshape(*np.shape(rows), *self.shape[1:])

    def in_place(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each run of these rows from one segment: all its rows, and their numbers in it."""
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        for start, stop in itertools.pairwise(edges):
            yield self._parts[owners[start]](), rows[start:stop] - self._starts[owners[start]]


class Subset:
    """Some rows of a column, still on disk. Row -1 is not `present`, and reads as zeros."""

    def __init__(self, column: StoredColumn, rows: np.ndarray) -> None:
        self._column, self._rows, self.present = column, rows, rows >= 0
        self.shape: tuple[int, ...] = (len(rows), *column.shape[1:])
        self.dtype = column.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        found = self._column[self._rows[rows].clip(0)]
        found[~self.present[rows]] = 0
        return found
