"""Fixed-size blocks over arrays that may be on the host or on disk.

Kernels see one block shape, so memory is bounded and a new data size compiles nothing.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from one_jax.arrays import Rows, Tensor
from one_jax.engine.aligned import aligned_zeros
from one_jax.engine.tracing import is_known, is_traced
from one_jax.errors import InputError


def on_host(rows: Any, *, writable: bool = False) -> Any:
    """Slicing a device array compiles a program for each shape; slicing NumPy's does not."""
    if isinstance(rows, jax.Array) and is_known(rows):
        return np.array(rows) if writable else np.asarray(rows)
    return rows


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def previous_power_of_two(count: int) -> int:
    """The largest that is not above `count`, and at least 1."""
    return 1 << max(count.bit_length() - 1, 0)


def pad_rows(rows: Tensor, size: int, fill: float = 0) -> np.ndarray:
    """Lengthen the first axis to `size`."""
    if len(rows) == size:
        return np.asarray(rows)
    padded = aligned_zeros((size, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    if fill:
        padded[len(rows) :] = fill
    return padded


def row_blocks(tree: Any, size: int) -> Iterator[Any]:
    """Blocks of `size` rows of every leaf. The last is padded with zeros."""
    leaves, structure = jax.tree.flatten(jax.tree.map(on_host, tree))
    for start in range(0, len(leaves[0]), size):
        block = [pad_rows(leaf[start : start + size], size) for leaf in leaves]
        yield jax.tree.unflatten(structure, block)


def map_rows(kernel: Callable[[Any, Any], Any], fixed: Any, rows: Any, size: int) -> Any:
    """`kernel(fixed, rows)`, where the kernel treats each row of the leaves by itself."""
    if is_traced(fixed, rows):
        return kernel(fixed, jax.tree.map(lambda leaf: leaf[:], rows))
    resident, count = jax.device_put(fixed), len(jax.tree.leaves(rows)[0])
    results = [jax.device_get(kernel(resident, block)) for block in row_blocks(rows, size)]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def vector_blocks(vectors: Rows, size: int) -> Iterator[tuple[np.ndarray, int]]:
    """Yield `[size, dim]` blocks of a `[..., dim]` array, each with its count of real rows."""
    vectors = on_host(vectors)
    if len(vectors.shape) == 1:
        vectors = vectors[None]
    step = max(1, size // math.prod(vectors.shape[1:-1]))
    for start in range(0, len(vectors), step):
        flat = vectors[start : start + step].reshape(-1, vectors.shape[-1])
        for first in range(0, len(flat), size):
            block = flat[first : first + size]
            yield pad_rows(block, size), len(block)


def map_vectors(
    kernel: Callable[[Any, Any], jax.Array], fixed: Any, vectors: Rows, size: int
) -> Tensor:
    """`kernel(fixed, [n, dim]) -> [n, width]`, applied to every vector of a `[..., dim]` array."""
    leading = vectors.shape[:-1]
    if not math.prod(leading):
        raise InputError("there are no vectors; give at least one")
    if is_traced(fixed, vectors):
        return kernel(fixed, vectors[:].reshape(-1, vectors.shape[-1])).reshape(*leading, -1)
    resident, output, filled = jax.device_put(fixed), None, 0
    for block, count in vector_blocks(vectors, size):
        result = np.asarray(kernel(resident, block))
        if output is None:
            output = aligned_zeros((math.prod(leading), result.shape[-1]), result.dtype)
        output[filled : filled + count] = result[:count]
        filled += count
    assert output is not None
    return output.reshape(*leading, -1)
