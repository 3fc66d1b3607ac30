"""Trains and applies a product quantiser, with the tuned k-means and in blocks."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Integer, UInt8, UInt16

from one_jax.arrays import Rows, Tensor
from one_jax.core import pq as core
from one_jax.core.pq import Quantizer, split_segments
from one_jax.engine.blocks import map_vectors
from one_jax.engine.checks import broadcast, require_finite
from one_jax.engine.kmeans import fit_kmeans, nearest_centroids
from one_jax.engine.tracing import is_known, is_traced
from one_jax.errors import InputError, TooLittleDataError
from one_jax.lazy import prefetched
from one_jax.progress import track
from one_jax.settings import check_codebook, check_divisible

_BLOCK = 1024
# More training vectors than this for each codeword no longer lower the error.
_VECTORS_PER_CODEWORD = 256

_encode_block = jax.jit(functools.partial(core.encode_pq, nearest=nearest_centroids))


def fit_pq(
    key: Array,
    vectors: Float[Tensor, "... dim"],
    *,
    segments: int = 32,
    codewords: int = 4096,
    interleave: bool = True,
    iterations: int = 25,
    mask: Bool[Tensor, "..."] | None = None,
    progress: bool = False,
) -> Quantizer:
    """Run k-means in each segment of projected training or database vectors, where `mask` is true.

    >>> vectors = np.random.default_rng(0).normal(size=(20, 5, 16))
    >>> quantizer = fit_pq(jax.random.key(0), vectors, segments=4, codewords=8)
    >>> codes = encode_pq(quantizer, vectors)
    >>> codes.shape, core.decode_pq(quantizer, codes).shape
    ((20, 5, 4), (20, 5, 16))
    """
    check_codebook(segments, codewords)
    check_divisible(vectors.shape[-1], segments)
    used = broadcast(True if mask is None else mask, vectors.shape[:-1], "mask", bool)
    count = int(used.sum()) if is_known(used) else used.size
    if codewords > count:
        raise TooLittleDataError(
            f"codewords={codewords} is more than the {count} training vectors; "
            f"use at most {count}, or more images"
        )
    require_finite(vectors, "the training vectors", used=used)
    traced, keys = is_traced(key, vectors, used), jax.random.split(key, segments + 1)
    xp, enough = jnp if traced else np, codewords * _VECTORS_PER_CODEWORD
    sample, used = xp.asarray(vectors).reshape(used.size, -1), xp.ravel(used)
    if len(used) > enough or mask is not None:
        rows = xp.arange(len(used))
        rows = xp.asarray(jax.random.permutation(keys[0], rows)) if len(rows) > enough else rows
        # Used vectors come first, since a traced mask cannot shorten the sample.
        rows = rows[xp.argsort(~used[rows], stable=True)][: min(count, enough)]
        sample, used = sample[rows], used[rows]
    if traced:
        fit = functools.partial(core.fit_pq, codewords=codewords, iterations=iterations)
        return fit(keys[1:], sample, used, interleave=interleave)
    parts, segment_keys = split_segments(sample, segments, interleave), list(keys[1:])

    def fit_segment(segment: int) -> Array:
        part, part_key = parts[:, segment], segment_keys[segment]
        codebook = fit_kmeans(part_key, part, clusters=codewords, iterations=iterations)
        return jax.block_until_ready(codebook)

    # One segment's serial steps overlap another's.
    fitted = prefetched(fit_segment, range(segments), workers=2, ahead=2)
    shown = track(fitted, segments, "training", show=progress, unit="codebook")
    return Quantizer(jnp.stack(list(shown)), interleave)


def encode_pq(quantizer: Quantizer, vectors: Rows) -> UInt16[Tensor, "... segments"]:
    """The nearest codeword in each segment of `[..., dim]` vectors.

    >>> quantizer = Quantizer(np.array([[[0.0], [1.0]], [[5.0], [7.0]]]))
    >>> encode_pq(quantizer, np.array([[0.9, 5.2]])).tolist()
    [[1, 0]]
    """
    if vectors.shape[-1] != quantizer.dim:
        raise InputError(
            f"vectors have {vectors.shape[-1]} dimensions, but the quantizer was fitted to "
            f"{quantizer.dim}; fit it to vectors from the same projection"
        )
    if is_traced(quantizer, vectors):
        return core.encode_pq(quantizer, vectors[:])
    return map_vectors(_encode_block, quantizer, vectors, _BLOCK)


def pack_codes(
    codes: Integer[Tensor, "... segments"], codewords: int
) -> UInt8[np.ndarray, "... bytes"]:
    """Codes as an index stores them: one byte each up to 256 codewords, or two in three bytes.

    That is each code's low byte, then the high four bits of code m and code m + half in one byte.

    >>> packed = pack_codes(np.array([[4095, 1, 256]]), 4096)
    >>> packed.tolist(), core.unpack_codes(packed, 3).tolist()
    ([[255, 1, 0, 31, 0]], [[4095, 1, 256]])
    """
    wide = np.asarray(codes, np.uint16)
    if codewords <= 256:
        return wide.astype(np.uint8)
    half = -(-wide.shape[-1] // 2)
    high = (wide >> 8).astype(np.uint8)
    high[..., : wide.shape[-1] - half] |= high[..., half:] << 4
    return np.concatenate([wide.astype(np.uint8), high[..., :half]], axis=-1)
