"""The columns that a segment may have, and one column of many segments as a single array."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from one_jax.engine.aligned import aligned_empty

# As the backbone gave them. Only these can be fitted to again.
DESCRIPTORS = "descriptors"
# What is searched: projected vectors, or packed codes with what the cascade shortlists by.
VECTORS, CODES, SIGNATURES = "vectors", "codes", "signatures"
# What class SLEM is fitted to. Every image has one, so that labelling it describes nothing.
GISTS = "gists"
# Tiny grey pictures, by which `duplicates` chooses the pairs to look at closely.
SKETCHES = "sketches"


class Column:
    """Rows that are read on demand, by slice or by an array of row numbers.

    Args:
        parts: each gives a segment's rows when called, so a part need not stay mapped.
        lengths: the number of rows in each part.
        convert: applied to whatever is read.
    """

    def __init__(
        self,
        parts: Sequence[Callable[[], np.ndarray]],
        lengths: Sequence[int],
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> None:
        self._parts, self._convert = parts, convert
        self._starts = np.cumsum([0, *lengths])
        self._nothing = np.array(parts[0]()[:0])
        example = convert(self._nothing)
        self.shape: tuple[int, ...] = (int(self._starts[-1]), *example.shape[1:])
        self.dtype = example.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> np.ndarray:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(len(self)))
        wanted = np.ravel(rows)
        owners = np.searchsorted(self._starts, wanted, side="right") - 1
        found = aligned_empty((len(wanted), *self._nothing.shape[1:]), self._nothing.dtype)
        # Each run of rows from one segment is copied straight into its place.
        edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1))
        for start, stop in itertools.pairwise(edges):
            local = wanted[start:stop] - self._starts[owners[start]]
            self._parts[owners[start]]().take(local, 0, out=found[start:stop], mode="clip")
        return self._convert(found).reshape(*np.shape(rows), *self.shape[1:])


class Selection:
    """Some rows of a column, still on disk."""

    def __init__(self, column: Column, rows: np.ndarray) -> None:
        self._column, self._rows = column, rows
        self.shape: tuple[int, ...] = (len(rows), *column.shape[1:])
        self.dtype = column.dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._column[self._rows[rows]]
