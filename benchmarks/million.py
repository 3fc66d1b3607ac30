"""Search up to a million images of 120 regions through a stored index, beside its own full scan.

    python -m benchmarks.million --data DIR [--sizes N ...] [--seeded-weights] [--json]

Every photograph in DIR is indexed, and the rest are edits and crops of them (see `filler.py`).
The indexes and their exhaustive answers are cached. Each size is built and searched in a process
of its own, so that its peak memory is its own.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.filler import Queries
from benchmarks.large_gallery import (
    Gallery,
    add_gallery_flags,
    alone,
    large_source,
    stored_gallery,
)
from experiments.harness.intervals import margin
from one_jax.collection.summary import summarise

_TIMED_QUERIES = 30


def measure(options: argparse.Namespace) -> dict[str, Any]:
    source, sizes = large_source(options), {}
    for size in sorted(options.sizes):
        folder, built = stored_gallery(source, size)
        timing.note(f"searching {size:,} images")
        found = alone(_search, folder, source.queries, options)
        sizes[size] = found["result"] | {
            "search_peak_bytes": found["peak_bytes"],
            "build_seconds": built["seconds"],
            "build_peak_bytes": built["peak_bytes"],
            "disk_bytes": summarise(folder)["disk_bytes"],
        }
    largest = sizes[max(sizes)]
    return {
        "ratios": {"cascade": largest["exhaustive_seconds"] / largest["cascade_seconds"]},
        **{name: largest[name] for name in ("recall", "recall_margin", "recall_queries")},
        "recall_images": max(sizes),
        "disk_bytes": largest["disk_bytes"],
        "sizes": sizes,
        "data": source.description,
    }


def _search(folder: Path, queries: Queries, options: argparse.Namespace) -> dict[str, Any]:
    gallery = Gallery(folder, queries)
    answers = gallery.answers(options)
    shared = [np.isin(right, gallery.ask(n)).mean() for n, right in enumerate(answers)]
    timed = range(min(_TIMED_QUERIES, len(answers)))
    contenders = {
        "cascade": lambda: list(map(gallery.ask, timed)),
        "exhaustive": lambda: gallery.ask(0, exhaustive=True),
    }
    seconds = timing.interleaved(contenders, rounds=2, warm_up=False)
    return {
        "cascade_seconds": seconds["cascade"] / len(timed),
        "exhaustive_seconds": seconds["exhaustive"],
        "recall": np.mean(shared),
        "recall_margin": margin(shared),
        "recall_of_details": np.mean(shared[1::2]),
        "recall_queries": len(shared),
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_gallery_flags(parser)
    timing.run_benchmark(measure, parser.parse_args())
