"""Host arrays that a CPU device can read without copying them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

# XLA's CPU backend reads a host buffer in place only at this alignment.
_ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return _aligned(np.zeros, shape, dtype)


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    return _aligned(np.empty, shape, dtype)


def in_large_pages(table: Any) -> np.ndarray:
    """NumPy asks the system for huge pages and XLA does not; random look-ups gain a sixth."""
    copy = aligned_empty(table.shape, table.dtype)
    copy[:] = table
    return copy


def _aligned(
    make: Callable[..., np.ndarray], shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = make(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    return buffer[start : start + size].view(dtype).reshape(shape)
