"""Query regions, prepared for one way of measuring their distances to stored rows.

Each probe's `nearest` takes a few images and finds, in each, the row nearest to every query
region. Work that cannot change which row that is waits until after the minimum.
"""

import functools
import operator
from typing import Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, UInt8

from one_jax.arrays import HIGHEST, round_up
from one_jax.compress.pq import Quantizer, decode_pq, split_segments

# How distances to PQ codes are found: by decoding them and multiplying, or by look-up in
# float32 tables, or in tables rounded to bytes.
Form: TypeAlias = Literal["decode", "tables", "bytes"]

# Table rows are padded to whole SIMD registers.
_LANES = 32


class Nearest(NamedTuple):
    """Each query region's squared distance to the nearest region, and which region that is."""

    distances: Float[Array, "images queries"]
    regions: Int[Array, "images queries"] | None


class ProductProbe(NamedTuple):
    """Exact distances by a matrix product, after decoding if the rows are codes."""

    queries: Float[Array, "queries dim"]
    quantizer: Quantizer | None

    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        vectors = rows if self.quantizer is None else decode_pq(self.quantizer, rows)
        vectors = vectors.astype(jnp.float32).reshape(mask.size, -1)
        halves = jnp.where(mask, jnp.square(vectors).sum(axis=1).reshape(mask.shape) / 2, jnp.inf)
        products = jnp.einsum("qd,nd->qn", self.queries, vectors, precision=HIGHEST)
        costs = halves - products.reshape(-1, *mask.shape)
        distances = 2 * costs.min(axis=2).T + jnp.square(self.queries).sum(axis=1)
        return Nearest(distances.clip(0), costs.argmin(axis=2).T if locate else None)


class TableProbe(NamedTuple):
    """Asymmetric distances by look-up: `offsets + steps * (sum of a code's entries)`.

    One code fetches one contiguous row that serves all the query regions.
    """

    tables: Float[Array, "segments codewords lanes"] | UInt8[Array, "segments codewords lanes"]
    steps: Float[Array, " queries"]
    offsets: Float[Array, " queries"]

    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        segments, codewords, lanes = self.tables.shape
        entries = self.tables.reshape(-1, lanes)
        codes = rows.reshape(-1, segments).astype(jnp.int32)
        total, worst = _accumulator(self.tables)
        # Written out, the look-ups fuse into one loop that keeps the sum in registers.
        looked_up = (
            entries.at[codes[:, segment] + segment * codewords]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
            .astype(total)
            for segment in range(segments)
        )
        sums = functools.reduce(operator.add, looked_up).reshape(*mask.shape, lanes)
        sums = jnp.where(mask[..., None], sums, worst)
        real = slice(len(self.steps))
        distances = (self.offsets + self.steps * sums.min(axis=1)[:, real]).clip(0)
        distances = jnp.where(mask.any(axis=1, keepdims=True), distances, jnp.inf)
        return Nearest(distances, sums.argmin(axis=1)[:, real] if locate else None)


Probe: TypeAlias = ProductProbe | TableProbe


def make_probe(
    queries: Float[Array, "queries dim"], quantizer: Quantizer | None, *, form: Form
) -> Probe:
    if quantizer is None or form == "decode":
        return ProductProbe(queries, quantizer)
    count, codebooks = len(queries), quantizer.codebooks
    padded = jnp.pad(queries, ((0, round_up(count, _LANES) - count), (0, 0)))
    parts = split_segments(padded, len(codebooks), quantizer.interleave).transpose(1, 2, 0)
    lengths = jnp.square(queries).sum(axis=1)

    def table(segment: tuple[Array, Array]) -> Array:
        codebook, part = segment
        products = jnp.matmul(codebook, part, precision=HIGHEST)
        return jnp.square(codebook).sum(axis=1, keepdims=True) - 2 * products

    if form == "tables":
        return TableProbe(jax.lax.map(table, (codebooks, parts)), jnp.ones(count), lengths)

    def limits(segment: tuple[Array, Array]) -> tuple[Array, Array]:
        entries = table(segment)
        return entries.min(axis=0), entries.max(axis=0)

    # Making each table twice, in cache, is faster than keeping them all in float32.
    lows, highs = jax.lax.map(limits, (codebooks, parts))
    steps = jnp.maximum((highs - lows).max(axis=0) / 255, jnp.finfo(jnp.float32).tiny)

    def rounded(segment: tuple[Array, Array, Array]) -> Array:
        return ((table(segment[:2]) - segment[2]) / steps + 0.5).astype(jnp.uint8)

    tables = jax.lax.map(rounded, (codebooks, parts, lows))
    return TableProbe(tables, steps[:count], lengths + lows.sum(axis=0)[:count])


def _accumulator(tables: Array) -> tuple[jnp.dtype, Array]:
    """The narrowest type that holds a sum of entries, and a value above any such sum."""
    if tables.dtype != jnp.uint8:
        return tables.dtype, jnp.array(jnp.inf, tables.dtype)
    total = jnp.dtype("uint16" if len(tables) <= 256 else "uint32")
    return total, jnp.array(jnp.iinfo(total).max, total)
