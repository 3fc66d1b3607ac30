"""The time and memory of each stage of a run, as in the paper's Table 4."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import psutil

STAGES = ("describe", "fit", "quantise", "query")
_SAMPLE_SECONDS = 0.05


@dataclass
class Costs:
    """Seconds summed over all splits, and the process's peak resident memory in each stage."""

    seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    peak_bytes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STAGES, 0))
    index_bytes: int = 0

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        finished, process = threading.Event(), psutil.Process()

        def watch() -> None:
            while True:
                self.peak_bytes[name] = max(self.peak_bytes[name], process.memory_info().rss)
                if finished.wait(_SAMPLE_SECONDS):
                    return

        watcher, started = threading.Thread(target=watch, daemon=True), time.perf_counter()
        watcher.start()
        try:
            yield
        finally:
            finished.set()
            watcher.join()
            self.seconds[name] += time.perf_counter() - started
