"""Progress on standard error, with the rate and the time left."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Self, TypeVar

# Not `tqdm.auto`, which warns in every notebook that lacks ipywidgets.
from tqdm import tqdm

Item = TypeVar("Item")
Listener = Callable[[str, int, int], None]

_LISTENER: ContextVar[Listener | None] = ContextVar("listener", default=None)

# The first items pay for compilation and come in bursts, so the clock starts after them.
_WARM_UP_SECONDS, _SAMPLE_SECONDS = 2, 8
_LONG_SECONDS = 30
# The estimate is given again once the rate so far puts the end this much earlier or later.
_REVISION = 0.25


class Progress:
    """A bar over a job that may have several parts. A long job also says how long it will take."""

    def __init__(
        self, total: int, action: str, *, show: bool, unit: str = "image", done: int = 0
    ) -> None:
        self._bar = progress_bar(total, action, show=show, unit=unit, done=done)
        self._show, self._action, self._unit = show, action, unit
        self._before, self._done, self._total = done, done, total
        self._first: float | None = None
        self._start: tuple[float, int] | None = None
        self._promised_end: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def extend(self, more: int) -> None:
        self._bar.total = self._total = self._total + more

    def over(self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            self._bar.update()
            self._done += 1
            if listener := _LISTENER.get():
                listener(self._action, self._done - self._before, self._total - self._before)
            if self._show:
                self._estimate(time.monotonic())
            yield item

    def _estimate(self, now: float) -> None:
        done, total = self._bar.n, self._bar.total
        self._first = now if self._first is None else self._first
        if self._start is None:
            self._start = (now, done) if now - self._first >= _WARM_UP_SECONDS else None
            return
        if (elapsed := now - self._start[0]) < _SAMPLE_SECONDS:
            return
        left = elapsed / (done - self._start[1]) * (total - done)
        error = abs(now + left - (self._promised_end or 0))
        if left > _LONG_SECONDS and error > max(_REVISION * left, _LONG_SECONDS / 2):
            self._promised_end = now + left
            things = " images" if self._unit == "image" else ""
            remaining = f"the other {total - done:,}{things}"
            self._bar.write(f"{remaining} will take about {spoken_duration(left)}", file=sys.stderr)


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Within this, each step of this thread's jobs is reported: its action, count and total."""
    token = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(token)


def track(
    items: Iterable[Item], total: int, action: str, *, show: bool, unit: str = "image"
) -> Iterator[Item]:
    with Progress(total, action, show=show, unit=unit) as progress:
        yield from progress.over(items)


def count_up(items: Iterable[Item], action: str, *, show: bool, unit: str) -> Iterable[Item]:
    """For a job of unknown length. Nothing shows unless it takes a while."""
    waits: dict[str, Any] = {
        "delay": _WARM_UP_SECONDS,
        "mininterval": 1 if sys.stderr.isatty() else 15,
    }
    return tqdm(items, action, unit=unit, leave=False, **waits) if show else items


def progress_bar(
    total: int, action: str, *, show: bool, unit: str = "image", done: int = 0
) -> tqdm:
    # A log file gets a line now and then, where a terminal gets a moving bar.
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 15
    return tqdm(
        total=total,
        initial=done,
        desc=action,
        unit=unit,
        unit_scale=unit == "B",
        disable=not show or not total,
        mininterval=interval,
        maxinterval=max(interval, 10),
        smoothing=0,  # The mean rate; commits and large files make a recent one swing.
    )


def spoken_duration(seconds: float) -> str:
    """A duration in the unit that a person would plan by.

    >>> [spoken_duration(s) for s in (42, 1260, 90000)]
    ['42 s', '21 min', '25.0 h']
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
