"""Product quantisation with the paper's interleaved segments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer, UInt16

from one_jax.arrays import Tensor, static
from one_jax.core.kmeans import assign, fit_kmeans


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
    keys: Array,
    vectors: Float[Tensor, "count dim"],
    mask: Bool[Tensor, " count"] | None = None,
    *,
    codewords: int,
    interleave: bool = True,
    iterations: int = 25,
) -> Quantizer:
    """k-means in as many segments as there are `keys`."""
    parts = split_segments(vectors, len(keys), interleave).swapaxes(0, 1)
    fit = functools.partial(fit_kmeans, mask=mask, clusters=codewords, iterations=iterations)
    return Quantizer(jax.lax.map(lambda pair: fit(*pair), (keys, parts)), interleave)


def encode_pq(
    quantizer: Quantizer, vectors: Float[Tensor, "*batch dim"], *, nearest: Callable = assign
) -> UInt16[Array, "*batch segments"]:
    flat, segments = vectors.reshape(-1, quantizer.dim), len(quantizer.codebooks)
    parts = split_segments(flat, segments, quantizer.interleave).swapaxes(0, 1)
    codes = jax.lax.map(lambda pair: nearest(*pair), (quantizer.codebooks, parts))
    return codes.T.astype(jnp.uint16).reshape(*vectors.shape[:-1], segments)


@jax.jit
def decode_pq(
    quantizer: Quantizer, codes: Integer[Tensor, "*batch segments"]
) -> Float[Array, "*batch dim"]:
    """The vectors that codes stand for.

    >>> quantizer = Quantizer(jnp.array([[[0.0], [1.0]], [[5.0], [7.0]]]))
    >>> decode_pq(quantizer, jnp.array([[1, 0]])).tolist()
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


def unpack_codes(
    packed: Integer[Tensor, "... bytes"], segments: int
) -> UInt16[Tensor, "... segments"]:
    """Twelve-bit codes from the bytes that an index stores. Other codes pass through."""
    low = packed[..., :segments].astype(jnp.uint16)
    high = packed[..., segments:].astype(jnp.uint16)
    if not high.shape[-1]:
        return low
    return low | jnp.concatenate([high & 15, high >> 4], axis=-1)[..., :segments] << 8
