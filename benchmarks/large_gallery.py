"""Stored galleries of 120 regions an image, with their queries and exhaustive answers."""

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
from benchmarks.filler import Queries, Source, gather_source
from benchmarks.photographs import REGIONS, add_source_flags
from benchmarks.synthetic_index import store_synthetic_index
from experiments.harness.costs import Costs
from one_jax.collection.snapshot import Snapshot
from one_jax.engine.pages import shard_index
from one_jax.io.cache import has_entry, write_entry
from one_jax.model.ask import search_model
from one_jax.model.recipes import recipe_regions
from one_jax.progress import track
from one_jax.settings import preset

RECIPE = preset("fast", layers=6, segments=32, codewords=4096, class_slem=False)
TOP = 10
_RECALL_SIZE = 10**5


def add_gallery_flags(parser: argparse.ArgumentParser) -> None:
    add_source_flags(parser)
    add = parser.add_argument
    add("--sizes", type=timing.positive, nargs="+", default=[10**4, 10**5, 10**6], metavar="N")
    add("--queries", type=timing.positive, default=300, help="checked for recall at 100,000 images")
    add("--checked", type=timing.positive, default=30, help="how many of them at the other sizes")


def large_source(options: argparse.Namespace) -> Source:
    extra = REGIONS - len(recipe_regions(RECIPE))
    return gather_source(options, RECIPE, queries=options.queries, extra_regions=extra)


def stored_gallery(source: Source, size: int) -> tuple[Path, dict[str, Any]]:
    """The index's folder, and what it cost to build."""
    folder = source.folder / f"index-{size}"
    if not (costs := folder.with_suffix(".json")).exists():
        sent = source._replace(images=())  # They are not needed, and cannot be pickled.
        costs.write_text(json.dumps(alone(store_synthetic_index, sent, folder, size)))
    return folder, json.loads(costs.read_text())


class Gallery:
    def __init__(self, folder: Path, queries: Queries) -> None:
        self.folder, self.model = folder, Snapshot.open(folder).model
        if jax.default_backend() != "cpu":
            self.model = dataclasses.replace(self.model, index=shard_index(self.model.index))
        held = queries.leave_out < len(self.model)
        self.queries = queries._replace(leave_out=np.where(held, queries.leave_out, -1))

    def ask(self, number: int, **options: Any) -> np.ndarray:
        descriptors, leave_out = (part[number] for part in self.queries)
        found = search_model(self.model, descriptors, top_k=TOP, leave_out=leave_out, **options)
        return np.asarray(found.ids)

    def answers(self, options: argparse.Namespace) -> list[np.ndarray]:
        asked = options.queries if len(self.model) == _RECALL_SIZE else options.checked
        count = min(asked, len(self.queries.leave_out))
        paths = [self.folder.with_suffix(".answers") / f"{n}.npy" for n in range(count)]
        missing = [number for number, path in enumerate(paths) if not has_entry(path)]
        for number in track(missing, len(missing), "scanning fully", show=True, unit="query"):
            write_entry(paths[number], self.ask(number, exhaustive=True))
        return list(map(np.load, paths))


def alone(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    """Its result and costs, from a process of its own, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_costs, function, *arguments).result()


def _with_costs(function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
    with (costs := Costs()).stage("query"):
        result = function(*arguments)
    spent = {"seconds": costs.seconds["query"], "peak_bytes": costs.peak_bytes["query"]}
    return {"result": result, **spent}
