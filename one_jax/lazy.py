"""A sequence whose items are made on demand, so that images need not all be in memory."""

from collections.abc import Callable, Sequence
from typing import Any


class LazySequence(Sequence[Any]):
    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._positions = range(length)
        self._item = item

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: Any) -> Any:
        return self._item(self._positions[position])
