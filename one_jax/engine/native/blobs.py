"""The kernels of blobs.h, on NumPy's arrays. Ask `takes` first."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Complex, Float, Int

from one_jax.engine.native.build import native_build

# The widest vector, between the margins in which no peak is sought. Places are 32-bit.
_LEAST_WIDTH, _MOST_PIXELS = 16 + 6, 2**31 - 1


def takes(picture: Float[np.ndarray, "height width"]) -> bool:
    fits = picture.shape[1] >= _LEAST_WIDTH and picture.size <= _MOST_PIXELS
    return fits and native_build().library is not None


def blur(picture: Float[np.ndarray, "height width"], taps: np.ndarray, into: np.ndarray) -> None:
    """By a symmetric filter of an odd length, down and then across."""
    assert (into.shape, into.dtype, into.flags.c_contiguous) == (picture.shape, np.float32, True)
    radius = len(taps) // 2
    _call("blur", _floats(picture), into, _floats(taps[radius:]), *picture.shape, radius)


def peaks(
    blurs: Float[np.ndarray, "4 height width"], min_contrast: float
) -> Int[np.ndarray, " peaks"]:
    """Their places in the flattened pictures."""
    places = np.empty(blurs[0].size, np.int32)
    count = _call("find_peaks", *map(_floats, (*blurs, min_contrast)), places, *blurs[0].shape)
    return places[:count].astype(np.intp)


def pooled_gradients(
    kernel: str,
    pyramid: Sequence[np.ndarray],
    levels: Int[np.ndarray, " blobs"],
    squares: Complex[np.ndarray, "blobs 2"],
    weights: np.ndarray,
    width: int,
) -> Float[np.ndarray, "blobs width"]:
    """By `direction_votes` or `gradient_histograms`. A square is a centre and a side."""
    held = list(map(_floats, pyramid))
    pictures = np.array([(own.ctypes.data, *own.shape) for own in held], np.uint64)
    given = levels.astype(np.int32), np.ascontiguousarray(squares, np.complex64), _floats(weights)
    _call(kernel, pictures, *given, sums := np.zeros((len(levels), width), "f4"), len(levels))
    return sums


def _floats(values: Any) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


def _call(name: str, *arguments: np.ndarray | int) -> Any:
    return getattr(native_build().library, name)(
        *(
            ctypes.c_int64(own) if isinstance(own, int) else ctypes.c_void_p(own.ctypes.data)
            for own in arguments
        )
    )
