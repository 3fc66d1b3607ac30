"""The scan's tuned kernels: query regions, prepared for one way of measuring distances.

Each kernel's `nearest` takes a few images and finds, in each, the row nearest to every query
region. Work that cannot change which row that is waits until after the minimum.
"""

import functools
import operator
from typing import Any, Literal, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Real

from one_jax.arrays import Tensor
from one_jax.core.linalg import HIGHEST
from one_jax.core.pq import Quantizer, split_segments, unpack_codes
from one_jax.engine.blocks import next_power_of_two, previous_power_of_two, round_up
from one_jax.engine.native import calls as native

# How distances are found: by a product in some type, after decoding any PQ codes, or by look-up
# in float32 tables, or in tables rounded to bytes. Only a native kernel multiplies in int8.
Form: TypeAlias = Literal["float32", "bfloat16", "int8", "tables", "bytes"]

# Query regions share a table, in whole SIMD registers, as far as it then stays in the last cache.
_MIN_LANES, _MAX_LANES = 32, 128
_TABLE_BYTES = 2**24


class Nearest(NamedTuple):
    """Each query region's squared distance to the nearest region, and which region that is."""

    distances: Float[Array, "images queries"]
    regions: Int[Array, "images queries"] | None


class ProductKernel(NamedTuple):
    """Distances by a matrix product in the queries' type, after decoding if the rows are codes."""

    queries: Float[Tensor, "queries dim"]
    codebooks: Float[Tensor, "segments codewords segment_dim"] | None

    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        if self.codebooks is not None:
            codebooks = jnp.asarray(self.codebooks, self.queries.dtype)
            codes = unpack_codes(rows, len(codebooks))
            rows = codebooks.at[jnp.arange(len(codebooks)), codes].get(mode="clip")
        vectors = rows.astype(self.queries.dtype).reshape(mask.size, -1)
        halves = jnp.where(mask, _squared_lengths(vectors).reshape(mask.shape) / 2, jnp.inf)
        products = jnp.einsum(
            "qd,nd->qn",
            self.queries,
            vectors,
            precision=HIGHEST if vectors.dtype == jnp.float32 else None,
            preferred_element_type=jnp.float32,
        )
        costs = halves - products.reshape(-1, *mask.shape)
        distances = 2 * costs.min(axis=2).T + _squared_lengths(self.queries)
        return Nearest(distances.clip(0), costs.argmin(axis=2).T if locate else None)


class TableKernel(NamedTuple):
    """Asymmetric distances by look-up: `offsets + steps * (sum of a code's entries)`.

    One code fetches one contiguous row of a table, which serves a group of query regions.
    """

    tables: tuple[Real[Array, "segments codewords lanes"], ...]
    steps: Float[Array, " queries"]
    offsets: Float[Array, " queries"]

    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        codes = unpack_codes(rows, len(self.tables[0]))
        sums = [_look_up(table, codes, mask) for table in self.tables]
        places = (group.argmin(axis=1) for group in sums)
        where = jnp.hstack(list(places))[:, : len(self.steps)] if locate else None
        return Nearest(self._distances([group.min(axis=1) for group in sums], mask), where)

    def _distances(self, least_sums: list[Array], mask: Array) -> Array:
        distances = self.offsets + self.steps * jnp.hstack(least_sums)[:, : len(self.steps)]
        return jnp.where(mask.any(axis=1, keepdims=True), distances.clip(0), jnp.inf)


class NativeProductKernel(ProductKernel):
    """It decodes, multiplies and takes minima a few rows at a time, and cannot locate."""

    rounded = False

    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        least = native.least_distances(*self, rows, mask, rounded=self.rounded)
        return Nearest((least + _squared_lengths(self.queries)).clip(0), None)


class NativeInt8Kernel(NativeProductKernel):
    rounded = True


class NativeTableKernel(TableKernel):
    def nearest(self, rows: Array, mask: Array, locate: bool) -> Nearest:
        least = [native.least_sums(table, rows, mask) for table in self.tables]
        return Nearest(self._distances(least, mask), None)


Kernel: TypeAlias = ProductKernel | TableKernel
NATIVE_KERNELS: dict[Form, Any] = {
    "float32": NativeProductKernel,
    "int8": NativeInt8Kernel,
    "bytes": NativeTableKernel,
}


def runs_natively(form: Form, quantizer: Quantizer | None) -> bool:
    fits = quantizer is None or len(quantizer.codebooks) <= native.MAX_SEGMENTS
    usable = native.available if form == "bytes" else native.multiplies
    return form in NATIVE_KERNELS and fits and usable()


def product_kernel(
    queries: Float[Tensor, "queries dim"], quantizer: Quantizer | None, form: Form
) -> ProductKernel:
    rounded = queries.astype(jnp.bfloat16 if form == "bfloat16" else jnp.float32)
    if quantizer is None:
        return ProductKernel(rounded, None)
    # Reordering the query spares interleaving every decoded row.
    parts = split_segments(rounded, len(quantizer.codebooks), quantizer.interleave)
    return ProductKernel(parts.reshape(queries.shape), quantizer.codebooks)


def table_kernel(
    queries: Float[Array, "queries dim"], quantizer: Quantizer, form: Form
) -> TableKernel:
    count, (segments, codewords, _) = len(queries), quantizer.codebooks.shape
    entries = next_power_of_two(codewords)
    fitting = previous_power_of_two(_TABLE_BYTES // (segments * entries))
    widest = min(fitting, next_power_of_two(count), _MAX_LANES) if form == "bytes" else 0
    lanes = max(_MIN_LANES, widest)
    padded = jnp.pad(queries, ((0, round_up(count, lanes) - count), (0, 0)))

    centres = quantizer.codebooks.mean(axis=1, keepdims=True)
    codebooks = jnp.pad(quantizer.codebooks - centres, ((0, 0), (0, entries - codewords), (0, 0)))
    parts = split_segments(padded, segments, quantizer.interleave).swapaxes(0, 1) - centres
    squares, query_squares = _squared_lengths(codebooks), _squared_lengths(parts)
    if form == "bytes":
        # The triangle inequality bounds the entries, so each is computed only once.
        radii, lengths = jnp.sqrt(squares.max(axis=1, keepdims=True)), jnp.sqrt(query_squares)
        lows, highs = jnp.square((lengths - radii).clip(0)), jnp.square(lengths + radii)
        steps = jnp.maximum((highs - lows).max(axis=0) / 255, jnp.finfo(jnp.float32).tiny)
    else:
        lows, steps = jnp.zeros_like(query_squares), jnp.ones(len(padded))

    def tables(segment: tuple[Array, ...]) -> tuple[Array, ...]:
        codebook, square, part, shift = segment
        products = jnp.matmul(codebook, part.T, precision=HIGHEST)
        table = square[:, None] - 2 * products + shift
        if form == "bytes":
            table = (table * (1 / steps) + 0.5).clip(0, 255).astype(jnp.uint8)
        return tuple(jnp.split(table, len(padded) // lanes, axis=1))

    groups = jax.lax.map(tables, (codebooks, squares, parts, query_squares - lows))
    return TableKernel(groups, steps[:count], lows.sum(axis=0)[:count])


def _squared_lengths(vectors: Tensor) -> Array:
    return jnp.square(vectors.astype(jnp.float32)).sum(axis=-1)


@jax.jit
def _look_up(table: Array, rows: Array, mask: Array) -> Real[Array, "images regions lanes"]:
    segments, codewords, lanes = table.shape
    entries, codes = table.reshape(-1, lanes), rows.reshape(-1, segments)
    total, worst = _accumulator(table)

    def entry(segment: int) -> Array:
        first = segment * codewords
        # The `&` changes no valid code. It proves the range, so the compiler drops its own check.
        row = (codes[:, segment].astype(jnp.int32) | first) & (first + codewords - 1)
        return entries.at[row].get(mode="promise_in_bounds", wrap_negative_indices=False)

    def add_up() -> Array:
        # Written out, the look-ups fuse into one loop that keeps the sum in registers.
        sums = functools.reduce(operator.add, (entry(s).astype(total) for s in range(segments)))
        return jnp.where(mask[..., None], sums.reshape(*mask.shape, lanes), worst)

    # The branch keeps that loop apart from a minimum over few regions, which would unvectorise it.
    return jax.lax.cond(mask.any(), add_up, lambda: jnp.full((*mask.shape, lanes), worst))


def _accumulator(table: Array) -> tuple[jnp.dtype, Array]:
    """The narrowest type that holds a sum of entries, and a value above any such sum."""
    if table.dtype != jnp.uint8:
        return table.dtype, jnp.array(jnp.inf, table.dtype)
    total = jnp.dtype("uint16" if len(table) <= 256 else "uint32")
    return total, jnp.array(jnp.iinfo(total).max, total)
