"""Items made on demand or a little ahead, so that images need not all be in memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class LazySequence(Sequence[Any]):
    def __init__(self, length: int, item: Callable[[int], Any]) -> None:
        self._positions = range(length)
        self._item = item

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, position: Any) -> Any:
        return self._item(self._positions[position])


def prefetched(
    function: Callable[[Item], Result], items: Iterable[Item], *, workers: int, ahead: int
) -> Iterator[Result]:
    """`map` on threads, never more than `ahead` items in front of the consumer."""
    pool = ThreadPoolExecutor(workers)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def select(items: Sequence[Any], positions: Any) -> LazySequence:
    return LazySequence(len(positions), lambda position: items[positions[position]])
