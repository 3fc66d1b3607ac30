"""Search up to a million images of 120 regions through a stored index, beside its own full scan.

    python -m benchmarks.million --data DIR [--sizes N ...] [--seeded-weights] [--json]

Every photograph in DIR is indexed, and the rest are blends of them (see `synthetic_index.py`).
The indexes and their exhaustive answers are cached. Each size is built and searched in a process
of its own, so that its peak memory is its own.
"""

import argparse
import dataclasses
import json
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import timing
from benchmarks.filler import Queries, gather_source
from benchmarks.photographs import add_source_flags, many_regions
from benchmarks.synthetic_index import store_synthetic_index
from experiments.harness.costs import Costs
from one_jax.collection.snapshot import Snapshot
from one_jax.collection.summary import summarise
from one_jax.engine.pages import shard_index
from one_jax.io.cache import has_entry, write_entry
from one_jax.model.ask import search_model
from one_jax.progress import track
from one_jax.settings import preset

RECIPE = preset("fast", layers=6, segments=32, codewords=4096, class_slem=False)
_TOP = 10
_RECALL_SIZE = 10**5
_TIMED_QUERIES = 12


def measure(options: argparse.Namespace) -> dict[str, Any]:
    source, sizes = gather_source(options, RECIPE, many_regions(), queries=options.queries), {}
    for size in sorted(options.sizes):
        folder = source.folder / f"index-{size}"
        if not (costs := folder.with_suffix(".json")).exists():
            spent = _alone(store_synthetic_index, source, folder, size)
            costs.write_text(json.dumps(spent))
        timing.note(f"searching {size:,} images")
        checked = options.queries if size == _RECALL_SIZE else options.checked
        found = _alone(_search, folder, source.queries, checked)
        built = json.loads(costs.read_text())
        sizes[size] = found["result"] | {
            "search_peak_bytes": found["peak_bytes"],
            "build_seconds": built["seconds"],
            "build_peak_bytes": built["peak_bytes"],
            "disk_bytes": summarise(folder)["disk_bytes"],
        }
    largest = sizes[max(sizes)]
    thorough = max(sizes, key=lambda size: (sizes[size]["recall_queries"], size))
    return {
        "ratios": {"cascade": largest["exhaustive_seconds"] / largest["cascade_seconds"]},
        "recall": sizes[thorough]["recall"],
        "recall_images": thorough,
        "disk_bytes": largest["disk_bytes"],
        "sizes": sizes,
        "data": source.description,
    }


def _search(folder: Path, queries: Queries, checked: int) -> dict[str, Any]:
    model = Snapshot.open(folder).model
    if jax.default_backend() != "cpu":
        model = dataclasses.replace(model, index=shard_index(model.index))
    leave_out = np.where(queries.leave_out < len(model), queries.leave_out, -1)

    def ask(number: int, **options: Any) -> Any:
        options |= {"top_k": _TOP, "leave_out": leave_out[number]}
        return search_model(model, queries.descriptors[number], **options).ids

    answers = [folder.parent / f"answers-{len(model)}/{n}.npy" for n in range(len(leave_out))]
    missing = [n for n, path in enumerate(answers[:checked]) if not has_entry(path)]
    for number in track(missing, len(missing), "scanning fully", show=True, unit="query"):
        write_entry(answers[number], ask(number, exhaustive=True))
    shared = [np.isin(np.load(path), ask(n)).mean() for n, path in enumerate(answers[:checked])]

    timed = range(min(_TIMED_QUERIES, len(leave_out)))
    contenders = {
        "cascade": lambda: [ask(number) for number in timed],
        "exhaustive": lambda: ask(0, exhaustive=True),
    }
    seconds = timing.interleaved(contenders, rounds=2, warm_up=False)
    return {
        "cascade_seconds": seconds["cascade"] / len(timed),
        "exhaustive_seconds": seconds["exhaustive"],
        "recall": np.mean(shared),
        "recall_of_details": np.mean(shared[1::2]),
        "recall_queries": len(shared),
    }


def _alone(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_costs, function, *arguments).result()


def _with_costs(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    with (costs := Costs()).stage("query"):
        result = function(*arguments)
    spent = {"seconds": costs.seconds["query"], "peak_bytes": costs.peak_bytes["query"]}
    return {"result": result, **spent}


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    add = parser.add_argument
    add("--sizes", type=timing.positive, nargs="+", default=[10**4, 10**5, 10**6], metavar="N")
    add("--queries", type=timing.positive, default=300, help="checked for recall at 100,000 images")
    add("--checked", type=timing.positive, default=6, help="how many of them at the other sizes")
    timing.run_benchmark(measure, parser.parse_args())
