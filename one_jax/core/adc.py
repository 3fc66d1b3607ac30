"""Asymmetric distance computation: ONE's distance from an exact query to PQ codes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Integer

from one_jax.arrays import Tensor
from one_jax.core.nbnn import nearest, weighted_mean
from one_jax.core.pq import Quantizer, split_segments, unpack_codes
from one_jax.errors import InputError


@jax.jit
def adc_distances(
    query: Float[Tensor, "regions dim"],
    codes: Integer[Tensor, "images stored segments"],
    quantizer: Quantizer,
    *,
    weights: Float[Tensor, " regions"] | None = None,
    mask: Bool[Tensor, "#images stored"] | None = None,
) -> Float[Array, " images"]:
    """`nbnn_distances` to the vectors that the codes stand for, without decoding them.

    >>> quantizer = Quantizer(jnp.array([[[0.0], [1.0], [2.0], [5.0]]]))
    >>> codes = jnp.array([[[0], [3]], [[1], [2]]])
    >>> adc_distances(jnp.array([[0.0], [4.0]]), codes, quantizer).tolist()
    [0.5, 2.5]
    """
    return weighted_mean(nearest(code_distances(query, codes, quantizer), mask), weights)


def adc_tables(
    query: Float[Tensor, "regions dim"], quantizer: Quantizer
) -> Float[Array, "segments codewords regions"]:
    """The squared distance from each segment of each region to each of its codewords."""
    parts = split_segments(query, len(quantizer.codebooks), quantizer.interleave).swapaxes(0, 1)
    return jnp.square(quantizer.codebooks[:, :, None] - parts[:, None]).sum(axis=-1)


def code_distances(
    query: Float[Tensor, "regions dim"],
    codes: Integer[Tensor, "images stored segments"],
    quantizer: Quantizer,
) -> Float[Array, "images regions stored"]:
    """A code's distance is the sum of one table entry for each segment."""
    segments = len(quantizer.codebooks)
    if query.shape[1:] != (quantizer.dim,) or codes.ndim != 3 or codes.shape[2] < segments:
        raise InputError(
            f"the query has shape {query.shape} and the codes {codes.shape}; give "
            f"[regions, {quantizer.dim}] and [images, regions, {segments}] for this quantizer"
        )
    tables, numbers = adc_tables(query, quantizer), unpack_codes(codes, segments)
    entries = (jnp.take(tables[m], numbers[..., m], axis=0, mode="clip") for m in range(segments))
    return jnp.swapaxes(sum(entries), 1, 2)
