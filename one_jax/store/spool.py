"""Rows on their way into a segment. Those of a long video wait on the disk, and not in memory."""

import itertools
import math
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from one_jax.engine.postings import invert, merged
from one_jax.store.columns import StoredColumn

BLOCK_BYTES = 2**23


class Spool:
    """Its file in `folder` has no name, so nothing is left of it after a kill."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._held, self._count = folder, list[np.ndarray](), 0
        self._file: IO[bytes] | None = None

    def append(self, rows: np.ndarray) -> None:
        self._count, self._like = self._count + len(rows), np.empty_like(rows[:0])
        self._held.append(rows)
        if self._file or self._count * rows[:1].nbytes > BLOCK_BYTES:
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            self._file.writelines(own.tobytes() for own in self._held)
            self._file.flush()
            self._held.clear()

    def array(self) -> np.ndarray:
        if not self._file:
            return np.concatenate(self._held)
        shape = self._count, *self._like.shape[1:]
        return np.asarray(np.memmap(self._file, self._like.dtype, "r", shape=shape))

    def rows(self) -> Any:
        """If they are on the disk, they are mapped only while they are read."""
        whole = np.array([0, self._count])
        return StoredColumn([self.array], whole) if self._file else self.array()


def size_in_bytes(rows: Any) -> int:
    return int(math.prod(rows.shape) * rows.dtype.itemsize)


def in_blocks(rows: Any) -> Iterator[np.ndarray]:
    step = max(1, len(rows) * BLOCK_BYTES // max(size_in_bytes(rows), 1))
    step = len(rows) if isinstance(rows, np.ndarray) else step
    return (rows[start : start + step] for start in range(0, len(rows), step))


def transformed(
    function: Callable[[np.ndarray], Mapping[str, np.ndarray]], rows: Any, folder: Path
) -> dict[str, Any]:
    """The columns that a function makes of rows, a block at a time."""
    spools: dict[str, Spool] = {}
    for block in in_blocks(rows):
        for name, made in function(block).items():
            spools.setdefault(name, Spool(folder)).append(made)
    return {name: spool.rows() for name, spool in spools.items()}


def inverted(rows: Any, folder: Path) -> Iterator[np.ndarray]:
    """The blocks of their inverted file."""
    if isinstance(rows, np.ndarray):
        return iter([invert(rows)])
    spool, sizes = Spool(folder), []
    for block in in_blocks(rows):
        spool.append(file := invert(block))
        sizes.append((len(file), len(block)))
    ends, stops = (list(itertools.accumulate(own))[:-1] for own in zip(*sizes, strict=True))
    return merged(np.split(spool.array(), ends), np.split(np.arange(len(rows)), stops))
