"""Items made on demand or a little ahead, so that images need not all be in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


DECODERS = min(os.cpu_count() or 1, 16)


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
        for future in _submitted(pool, function, items):
            pending.append(future)
            if len(pending) > ahead:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _submitted(pool: ThreadPoolExecutor, function: Any, items: Iterable[Any]) -> Iterator[Future]:
    """An error in making an item waits its turn, so that earlier results are not lost."""
    try:
        yield from (pool.submit(function, item) for item in items)
    except Exception as error:
        (failed := Future[Any]()).set_exception(error)
        yield failed


def in_groups(
    function: Callable[[list[Item]], Iterable[Result]], items: Iterator[Item], size: int, calls: int
) -> Iterator[Result]:
    """The results for `size` items at a time, with so many `calls` under way."""
    groups = batched(items, size)
    for some in prefetched(lambda own: list(function(own)), groups, workers=calls, ahead=calls):
        yield from some


def batched(
    items: Iterator[Item], size: int, weigh: Callable[[Item], float] = lambda _: 1
) -> Iterator[list[Item]]:
    """Lists that weigh about `size`. An error comes after the items that were made before it."""
    some, weight = list[Item](), 0.0
    try:
        for item in items:
            some.append(item)
            if (weight := weight + weigh(item)) >= size:
                yield some
                some, weight = [], 0.0
    except Exception:
        yield from [some] if some else []
        raise
    yield from [some] if some else []


def select(items: Sequence[Any], positions: Any) -> LazySequence:
    return LazySequence(len(positions), lambda position: items[positions[position]])
