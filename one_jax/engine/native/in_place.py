"""The kernels that read images where they lie in the host's memory. Ask `available` first.

They are called directly, so nothing is copied, padded or compiled.
"""

import ctypes
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt16

from one_jax.engine.native.build import native_build

_THREADS = ctypes.c_int64(os.cpu_count() or 1)


class Images:
    """Some rows of each of some `[images, regions, width]` arrays, which it keeps alive."""

    def __init__(
        self,
        runs: Iterable[tuple[np.ndarray, Int[np.ndarray, " some"]]],
        mask: Bool[np.ndarray, "images regions"],
        coded: bool,
    ) -> None:
        self._runs = [_readable(*run, coded) for run in runs]
        starts = (a.ctypes.data + own.astype(np.intp) * a.strides[0] for a, own in self._runs)
        self._addresses, self.mask = np.concatenate(list(starts)), np.ascontiguousarray(mask)
        first = self._runs[0][0]
        self.fields = _struct(
            None, self._addresses, self.mask, *mask.shape, first.shape[2], first.itemsize
        )


def least_sums(
    table: UInt8[np.ndarray, "segments entries lanes"], images: Images
) -> UInt16[np.ndarray, "images lanes"]:
    """As in `calls.py`."""
    table, minima = np.ascontiguousarray(table), np.empty((len(images.mask), table.shape[2]), "u2")
    _call("least_sums_in_place", _struct(table, *table.shape), images.fields, _address(minima))
    return minima


def least_distances(
    queries: Float[np.ndarray, "queries dim"],
    codebooks: Float[np.ndarray, "segments codewords segment_dim"] | None,
    images: Images,
    *,
    rounded: bool,
) -> Float[np.ndarray, "images queries"]:
    """As in `calls.py`."""
    book = np.zeros((0, 0, 0)) if codebooks is None else codebooks
    queries, book = (np.ascontiguousarray(own, np.float32) for own in (queries, book))
    minima = np.empty((len(images.mask), len(queries)), np.float32)
    given = _struct(queries, *queries.shape), _struct(book, *book.shape), images.fields
    _call("least_distances_in_place", *given, ctypes.c_bool(rounded), _address(minima))
    return minima


def hamming_costs(
    bits: UInt8[np.ndarray, "images summaries 64"],
    asked: UInt8[np.ndarray, "4 64"],
    weights: Float[np.ndarray, " 4"],
) -> Float[np.ndarray, " images"]:
    bits, asked = map(np.ascontiguousarray, (bits, asked))
    weights, costs = np.ascontiguousarray(weights, np.float32), np.empty(len(bits), np.float32)
    sizes = map(ctypes.c_int64, bits.shape[:2])
    _call("hamming_costs", _address(bits), *sizes, *map(_address, (asked, weights, costs)))
    return costs


def _readable(rows: np.ndarray, own: np.ndarray, coded: bool) -> tuple[np.ndarray, np.ndarray]:
    """Rows of another type or layout than the kernels' are copied."""
    if len(own) and not 0 <= own.min() <= own.max() < len(rows):
        raise IndexError("an image lies outside its array")
    narrow, wide = (np.uint8, np.uint16) if coded else (np.float16, np.float32)
    if rows.dtype in (narrow, wide) and rows[:1].flags.c_contiguous:
        return rows, own
    kind = narrow if rows.dtype == narrow else wide
    return np.ascontiguousarray(rows[own], kind), np.arange(len(own))


def _address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _struct(*fields: np.ndarray | int | None) -> Any:
    """One of scan.h's, whose fields are all pointers or sizes of 64 bits."""
    words = [own.ctypes.data if isinstance(own, np.ndarray) else own or 0 for own in fields]
    return (ctypes.c_uint64 * len(words))(*words)


def _call(name: str, *arguments: Any) -> None:
    getattr(native_build().library, name)(_THREADS, *arguments)
