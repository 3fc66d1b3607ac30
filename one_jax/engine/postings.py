"""An inverted file: the binary codes of some images' local features, in rising order.

A code's first bits are its visual word, so each word's list is one run, for words of any length.
The file is the four arrays of `Postings` end to end, with `rows` padded to an even length.
This needs no JAX, so that the store can merge such files.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8, UInt16, UInt32, UInt64

MAX_ROWS, MAX_WORD_BITS = 2**16, 22
_MERGED_CODES = 2**20
_KINDS = "<u8", "<u4", "<u2", "<u4"


class Postings(NamedTuple):
    """For each feature: its code, its packed frame, and its image's row among these.

    `starts` says where the codes with each value of their first bits begin, and then the end.
    """

    codes: UInt64[np.ndarray, " features"]
    frames: UInt32[np.ndarray, " features"]
    rows: UInt16[np.ndarray, " features"]
    starts: UInt32[np.ndarray, " cells+1"]

    @classmethod
    def of(cls, file: UInt8[np.ndarray, " bytes"]) -> "Postings":
        count = int(file[-4:].view(np.uint32)[0])
        parts = np.split(np.asarray(file), [8 * count, 12 * count, 14 * count + count % 2 * 2])
        codes, frames, rows, starts = map(np.ndarray.view, parts, _KINDS)
        return cls(codes, frames, rows[:count], starts)

    def check(self) -> None:
        """Raises `ValueError` unless every list lies within the file, as the search assumes."""
        starts = self.starts
        whole = len(starts) > 2 and len(starts) == 2**self.cell_bits + 1
        if not whole or (starts[1:] < starts[:-1]).any() or starts[-1] != len(self.rows):
            raise ValueError("an inverted file's lists are out of order")

    @property
    def cell_bits(self) -> int:
        return (len(self.starts) - 1).bit_length() - 1


def binary_codes(sides: Float[np.ndarray, "features 64"]) -> UInt64[np.ndarray, " features"]:
    """The first side gives the highest bit."""
    return np.packbits(sides > 0, axis=1).view(">u8")[:, 0].astype(np.uint64)


def invert(features: UInt64[np.ndarray, "images features 2"]) -> UInt8[np.ndarray, " bytes"]:
    """From each image's codes and frames. The frame 0 is padding."""
    rows, places = np.nonzero(features[..., 1])
    codes, frames = features[rows, places].T
    return np.concatenate(list(_file(lambda: [(codes, frames, rows)], len(codes))))


def merged(
    files: Sequence[UInt8[np.ndarray, " bytes"]], new_rows: Sequence[Int[np.ndarray, " rows"]]
) -> Iterator[UInt8[np.ndarray, " bytes"]]:
    """Their union, in blocks. A row whose new number is -1 is left out."""
    parts = list(map(Postings.of, files))
    most = sum(len(part.codes) for part in parts)
    steps = 1 << (most // _MERGED_CODES).bit_length()
    edges = np.array([2**64 // steps * step for step in range(steps)], np.uint64)
    bounds = [[*np.searchsorted(part.codes, edges), len(part.codes)] for part in parts]

    def blocks() -> Iterator[Sequence[np.ndarray]]:
        for step in range(steps):
            runs = (slice(*own[step : step + 2]) for own in bounds)
            pieces = zip(parts, new_rows, runs, strict=True)
            columns = [(p.codes[run], p.frames[run], new[p.rows[run]]) for p, new, run in pieces]
            codes, frames, rows = map(np.concatenate, zip(*columns, strict=True))
            yield [column[rows >= 0] for column in (codes, frames, rows)]

    return _file(blocks, most)


def _file(blocks: Callable[[], Iterable[Sequence[np.ndarray]]], most: int) -> Iterator[np.ndarray]:
    """Each block has codes, frames and rows, and all its codes are above the last block's."""
    counts = np.zeros(1 << (bits := _cell_bits(most)), np.int64)
    for column, kind in enumerate(_KINDS[:3]):
        for block in blocks():
            counts += 0 if column else _counts(block[0], bits)
            yield block[column][np.argsort(block[0], kind="stable")].astype(kind).view(np.uint8)
    yield np.zeros(counts.sum() % 2 * 2, np.uint8)
    yield np.r_[0, counts.cumsum()].astype(_KINDS[3]).view(np.uint8)


def _cell_bits(codes: int) -> int:
    """At least 16 codes to a cell, so that `starts` adds little."""
    return int(np.clip(codes.bit_length() - 5, 1, MAX_WORD_BITS))


def _counts(codes: np.ndarray, bits: int) -> np.ndarray:
    return np.bincount((codes >> np.uint64(64 - bits)).astype(np.int64), minlength=1 << bits)
