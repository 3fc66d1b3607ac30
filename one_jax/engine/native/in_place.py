"""The kernels that read images where they lie in the host's memory. Ask `available` first.

They are called directly, so nothing is copied, padded or compiled.
"""

import ctypes
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8, UInt16

from one_jax.engine.native.build import native_build
from one_jax.errors import InputError, option
from one_jax.lazy import cores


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
        self._addresses, self.mask = np.concatenate(list(starts)), np.ascontiguousarray(mask, bool)
        first = self._runs[0][0]
        self.width = first.shape[2]
        _require(
            all(
                (a.shape[1:], a.dtype) == ((mask.shape[1], self.width), first.dtype)
                for a, _ in self._runs
            )
        )
        self.fields = _struct(
            None, self._addresses, self.mask, *mask.shape, self.width, first.itemsize
        )


def least_sums(
    table: UInt8[np.ndarray, "segments entries lanes"], images: Images
) -> UInt16[np.ndarray, "images lanes"]:
    """As in `calls.py`."""
    _require(_holds_codes(images, len(table)))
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
    _require(
        images.width == queries.shape[1]
        if codebooks is None
        else _holds_codes(images, len(codebooks))
    )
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
    _require(rows.ndim == 3 and 0 <= own.min() <= own.max() < len(rows))
    narrow, wide = (np.uint8, np.uint16) if coded else (np.float16, np.float32)
    if rows.dtype in (narrow, wide) and rows[:1].flags.c_contiguous:
        return rows, own
    kind = narrow if rows.dtype == narrow else wide
    return np.ascontiguousarray(rows[own], kind), np.arange(len(own))


def _holds_codes(images: Images, segments: int) -> bool:
    """Packed codes have half a byte more each."""
    return images.width in (segments, segments + -(-segments // 2))


def _require(fits: bool) -> None:
    """The kernels check nothing, and would read past the end."""
    if not fits:
        raise InputError(
            "the database's rows do not have the shape that its models give; build it again or, "
            f"if it is a stored index, update it with {option('rehash', True)}"
        )


def _address(array: np.ndarray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.ctypes.data)


def _struct(*fields: np.ndarray | int | None) -> Any:
    """One of scan.h's, whose fields are all pointers or sizes of 64 bits."""
    words = [own.ctypes.data if isinstance(own, np.ndarray) else own or 0 for own in fields]
    return (ctypes.c_uint64 * len(words))(*words)


def _call(name: str, *arguments: Any) -> None:
    getattr(native_build().library, name)(ctypes.c_int64(cores()), *arguments)
