"""PQ codes as bytes on disk: one byte each up to 256 codewords, and else two in three bytes."""

import numpy as np
from jaxtyping import Integer, UInt8, UInt16

from one_jax.arrays import Tensor


def pack_codes(
    codes: Integer[Tensor, "... segments"], codewords: int
) -> UInt8[np.ndarray, "... bytes"]:
    """Each code's low byte, then the high four bits of code m and code m + half in one byte.

    >>> packed = pack_codes(np.array([[4095, 1, 256]]), 4096)
    >>> packed.tolist(), unpack_codes(packed, 3).tolist()
    ([[255, 1, 0, 31, 0]], [[4095, 1, 256]])
    """
    wide = np.asarray(codes, np.uint16)
    if codewords <= 256:
        return wide.astype(np.uint8)
    half = -(-wide.shape[-1] // 2)
    high = (wide >> 8).astype(np.uint8)
    high[..., : wide.shape[-1] - half] |= high[..., half:] << 4
    return np.concatenate([wide.astype(np.uint8), high[..., :half]], axis=-1)


def unpack_codes(
    packed: Integer[Tensor, "... bytes"], segments: int
) -> UInt16[Tensor, "... segments"]:
    """The inverse, in NumPy or in JAX. Codes that are not packed pass through."""
    low, high = packed[..., :segments].astype(np.uint16), packed[..., segments:].astype(np.uint16)
    if not high.shape[-1]:
        return low
    nibbles = packed.__array_namespace__().concatenate([high & 15, high >> 4], axis=-1)
    return low | nibbles[..., :segments] << 8
