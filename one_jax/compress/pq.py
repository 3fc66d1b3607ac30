"""Product quantisation with the paper's interleaved segments."""

import functools
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Integer, UInt16

from one_jax.arrays import Rows, Tensor, is_traced, map_vectors, static
from one_jax.compress.kmeans import fit_kmeans, nearest_centroids
from one_jax.compress.packing import unpack_codes
from one_jax.errors import InputError, TooLittleDataError
from one_jax.lazy import prefetched
from one_jax.progress import track
from one_jax.settings import check_codebook, check_divisible

_BLOCK = 1024
# More training vectors than this for each codeword no longer lower the error.
_VECTORS_PER_CODEWORD = 256


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Quantizer:
    """A codebook for each segment.

    With `interleave`, segment m holds dimensions m, m + segments, and so on, which shares out
    PCA's energy evenly. Without it, segments are runs of neighbouring dimensions.
    """

    codebooks: Float[Tensor, "segments codewords segment_dim"]
    interleave: bool = static(default=True)

    @property
    def dim(self) -> int:
        return self.codebooks.shape[-3] * self.codebooks.shape[-1]


def fit_pq(
    key: Array,
    vectors: Float[Tensor, "... dim"],
    *,
    segments: int = 32,
    codewords: int = 4096,
    interleave: bool = True,
    iterations: int = 25,
    progress: bool = False,
) -> Quantizer:
    """Run k-means in each segment of projected training or database vectors.

    >>> vectors = np.random.default_rng(0).normal(size=(20, 5, 16))
    >>> quantizer = fit_pq(jax.random.key(0), vectors, segments=4, codewords=8)
    >>> codes = encode_pq(quantizer, vectors)
    >>> codes.shape, decode_pq(quantizer, codes).shape
    ((20, 5, 4), (20, 5, 16))
    """
    check_codebook(segments, codewords)
    check_divisible(vectors.shape[-1], segments)
    count = math.prod(vectors.shape[:-1])
    if codewords > count:
        raise TooLittleDataError(
            f"codewords={codewords} is more than the {count} training vectors; "
            f"use at most {count}, or more images"
        )
    sample_key, *segment_keys = jax.random.split(key, segments + 1)
    sample = vectors.reshape(count, -1)
    if count > (enough := codewords * _VECTORS_PER_CODEWORD):
        rows = jax.random.choice(sample_key, count, (enough,), replace=False)
        sample = (jnp.asarray(sample) if isinstance(rows, jax.core.Tracer) else sample)[rows]
    parts = split_segments(sample, segments, interleave)

    def fit_segment(segment: int) -> Array:
        part, part_key = parts[:, segment], segment_keys[segment]
        codebook = fit_kmeans(part_key, part, clusters=codewords, iterations=iterations)
        return jax.block_until_ready(codebook)

    # A trace belongs to its thread. Otherwise one segment's serial steps overlap another's.
    each = map if is_traced(key, parts) else functools.partial(prefetched, workers=2, ahead=2)
    fitted = track(
        each(fit_segment, range(segments)), segments, "training", show=progress, unit="codebook"
    )
    return Quantizer(jnp.stack(list(fitted)), interleave)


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
    resident = jax.device_put(quantizer)
    return map_vectors(lambda block: _encode_block(resident, block), vectors, _BLOCK)


@jax.jit
def decode_pq(
    quantizer: Quantizer, codes: Integer[Tensor, "*batch segments"]
) -> Float[Array, "*batch dim"]:
    """The vectors that codes stand for.

    >>> quantizer = Quantizer(np.array([[[0.0], [1.0]], [[5.0], [7.0]]]))
    >>> decode_pq(quantizer, np.array([[1, 0]])).tolist()
    [[1.0, 5.0]]
    """
    segments = len(quantizer.codebooks)
    parts = quantizer.codebooks[jnp.arange(segments), unpack_codes(codes, segments)]
    ordered = parts.swapaxes(-1, -2) if quantizer.interleave else parts
    return ordered.reshape(*codes.shape[:-1], quantizer.dim)


def split_segments(
    vectors: Float[Tensor, "count dim"], segments: int, interleave: bool
) -> Float[Tensor, "count segments segment_dim"]:
    if interleave:
        return vectors.reshape(len(vectors), -1, segments).swapaxes(1, 2)
    return vectors.reshape(len(vectors), segments, -1)


@jax.jit
def _encode_block(quantizer: Quantizer, block: Array) -> Array:
    parts = split_segments(block, len(quantizer.codebooks), quantizer.interleave).swapaxes(0, 1)
    codes = jax.lax.map(lambda pair: nearest_centroids(*pair), (quantizer.codebooks, parts))
    return codes.T.astype(np.uint16)
