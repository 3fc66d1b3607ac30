"""Progress on standard error, with the rate and the time left."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

# Not `tqdm.auto`, which warns in every notebook that lacks ipywidgets.
from tqdm import tqdm

Item = TypeVar("Item")

_SAMPLE_SECONDS = 3
_LONG_SECONDS = 30


def track(
    items: Iterable[Item], total: int, action: str, *, show: bool, unit: str = "image"
) -> Iterator[Item]:
    """Show progress over `items`. A long job first says how long it will take."""
    announced, started = not show, 0.0
    with progress_bar(total, action, show=show, unit=unit) as bar:
        for done, item in enumerate(items):
            # The clock starts after the first item, which also pays for compilation.
            started = started or time.perf_counter()
            elapsed = time.perf_counter() - started
            if not announced and done and elapsed > _SAMPLE_SECONDS:
                announced, estimate = True, elapsed / done * total
                if estimate > _LONG_SECONDS:
                    message = f"{action} {total:,} {unit}s will take about "
                    bar.write(message + spoken_duration(estimate), file=sys.stderr)
            bar.update()
            yield item


def progress_bar(total: int, action: str, *, show: bool, unit: str = "image") -> tqdm:
    # A log file gets a line now and then, where a terminal gets a moving bar.
    interval = 0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 15
    return tqdm(
        total=total,
        desc=action,
        unit=unit,
        unit_scale=unit == "B",
        disable=not show or not total,
        mininterval=interval,
        maxinterval=max(interval, 10),
        smoothing=0.05,
    )


def spoken_duration(seconds: float) -> str:
    """A duration in the unit that a person would plan by.

    >>> [spoken_duration(s) for s in (42, 1260, 90000)]
    ['42 s', '21 min', '25.0 h']
    """
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
