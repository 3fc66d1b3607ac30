"""Fixed-size blocks over arrays that may be on the host, on disk or being traced.

Kernels see one block shape, so memory is bounded and a new data size compiles nothing.
The glue around them is NumPy, or `jax.numpy` inside a caller's `jit` or `vmap`.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np

from one_jax.aligned import aligned_zeros
from one_jax.errors import InputError

Tensor: TypeAlias = jax.Array | np.ndarray
SameTensor = TypeVar("SameTensor", bound=Tensor)

# Anything lower means TF32 on a GPU, which reorders close distances.
HIGHEST = jax.lax.Precision.HIGHEST


@runtime_checkable
class Rows(Protocol):
    """Anything that is read by slicing its first axis: an array, a memory map, a cache."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...


def static(**options: Any) -> Any:
    """A dataclass field that belongs to the pytree's structure, not to its leaves."""
    return field(metadata={"static": True}, **options)


def is_traced(*trees: Any) -> bool:
    """Whether values are out of reach, because of a `jit` or `vmap` further up."""
    leaves = jax.tree.leaves(trees)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
        return True
    # Under jit, work on constants is staged as well.
    return isinstance(_staged_zero(), jax.core.Tracer)


@jax.jit
def _staged_zero() -> jax.Array:
    return jnp.zeros(())


def namespace(*trees: Any) -> Any:
    return jnp if is_traced(*trees) else np


def on_host(rows: Any) -> Any:
    """Slicing a device array compiles a program for each shape; slicing NumPy's does not."""
    concrete = isinstance(rows, jax.Array) and not isinstance(rows, jax.core.Tracer)
    return np.asarray(rows) if concrete else rows


def unfolded(values: jax.Array) -> jax.Array:
    """XLA takes many seconds to multiply constants, which data in a caller's closure become."""
    return jax.lax.optimization_barrier(values)


def require_finite(values: Tensor, what: str) -> None:
    if not isinstance(values, jax.core.Tracer) and not np.isfinite(np.asarray(values)).all():
        raise InputError(
            f"{what} contain NaN or infinity; drop those images or describe them again"
        )


def check_parameter(name: str, value: float | Tensor, *, allow_zero: bool = False) -> None:
    if isinstance(value, jax.core.Tracer):
        return
    if not (np.isfinite(value) and (value > 0 or (allow_zero and value == 0))):
        bound = "of 0 or more" if allow_zero else "above 0"
        raise InputError(f"{name}={value} is out of range; use a number {bound}")


def broadcast(values: Tensor, shape: tuple[int, ...], name: str, xp: Any) -> Tensor:
    try:
        return xp.broadcast_to(values, shape)
    except ValueError as error:
        raise InputError(f"{name} has shape {values.shape}; give {shape}") from error


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def next_power_of_two(count: int) -> int:
    return 1 << max(count - 1, 0).bit_length()


def pad_rows(rows: Tensor, size: int, fill: float = 0) -> Tensor:
    """Lengthen the first axis to `size`."""
    if isinstance(rows, jax.core.Tracer):
        widths = [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1)
        return jnp.pad(rows, widths, constant_values=fill)
    if len(rows) == size:
        return np.asarray(rows)
    padded = aligned_zeros((size, *rows.shape[1:]), rows.dtype)
    padded[: len(rows)] = rows
    if fill:
        padded[len(rows) :] = fill
    return padded


def vector_blocks(vectors: Rows, size: int) -> Iterator[tuple[Tensor, int]]:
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


def map_vectors(kernel: Callable[[Tensor], jax.Array], vectors: Rows, size: int) -> Tensor:
    """Apply a `[size, dim] -> [size, width]` kernel to every vector of a `[..., dim]` array."""
    leading = vectors.shape[:-1]
    if not math.prod(leading):
        raise InputError("there are no vectors; give at least one")
    results = ((kernel(block), count) for block, count in vector_blocks(vectors, size))
    first, filled = next(results)
    if isinstance(first, jax.core.Tracer):
        parts = [first[:filled], *(result[:count] for result, count in results)]
        return jnp.concatenate(parts).reshape(*leading, -1)
    output = aligned_zeros((math.prod(leading), first.shape[-1]), first.dtype)
    output[:filled] = np.asarray(first)[:filled]
    for result, count in results:
        output[filled : filled + count] = np.asarray(result)[:count]
        filled += count
    return output.reshape(*leading, -1)


def unit_length(vectors: SameTensor) -> SameTensor:
    """Scale the last axis to length one. A zero vector stays zero."""
    xp = vectors.__array_namespace__()
    length = xp.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / xp.where(length > 0, length, 1)


def signed_root(vectors: SameTensor) -> SameTensor:
    xp = vectors.__array_namespace__()
    return xp.sign(vectors) * xp.sqrt(xp.abs(vectors))
