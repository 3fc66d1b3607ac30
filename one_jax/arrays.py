"""The kinds of array that functions take."""

from collections.abc import Iterator
from dataclasses import field
from typing import Any, Protocol, TypeAlias, runtime_checkable

import jax
import numpy as np

Tensor: TypeAlias = jax.Array | np.ndarray


@runtime_checkable
class Rows(Protocol):
    """Anything that is read by slicing its first axis: an array, a memory map, a cache."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> Any: ...
    def __len__(self) -> int: ...
    def __getitem__(self, key: Any, /) -> Any: ...


@runtime_checkable
class Segmented(Rows, Protocol):
    """Rows that lie in several arrays, and can be read there without a copy."""

    def in_place(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]: ...


def static(**options: Any) -> Any:
    """A dataclass field that belongs to the pytree's structure, not to its leaves."""
    return field(metadata={"static": True}, **options)
