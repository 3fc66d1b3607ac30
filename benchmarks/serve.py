"""Time what a user of `one-jax serve` waits for, on a large index.

    python -m benchmarks.serve --data DIR [--images N] [--queries N] [--json]

The index is that of `synthetic_index.py`, in which only the real photographs have files. Times are
medians, from request to reply. Memory is the server's, after a tenth of the queries and after all.
"""

import argparse
import functools
import io
import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import psutil

from benchmarks import timing
from benchmarks.filler import Source, gather_source
from benchmarks.photographs import SAMPLE_IMAGES, add_data_flag, details, required_data
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.model.describe import describe
from one_jax.model.recipes import recipe_backbone
from one_jax.settings import preset

_EXAMPLES, _CLASSES, _ROUNDS = (100, 700, 10_000), 20, 15


def measure(options: argparse.Namespace) -> dict[str, Any]:
    required_data(options)
    source = gather_source(options, preset(), queries=_ROUNDS, limit=SAMPLE_IMAGES)
    with tempfile.TemporaryDirectory() as scratch:
        store_synthetic_index(source, index := Path(scratch, "index"), options.images, usable=True)
        with served(index) as (client, server):
            found = _timed(client, source, index, server, options.queries)
    seconds = found["seconds"]
    ratios = {"whole_command": seconds["whole_command"] / seconds["search"]}
    return {
        "ratios": ratios,
        "unverified_in_passes": seconds["unverified"] / seconds["one_pass"],
        **found,
    }


@contextmanager
def served(index: Path) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    """A client that is signed in to `one-jax serve`, and the server's process."""
    command = [*timing.ONE_JAX, "serve", str(index), "--port=0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            address, _, token = server.stdout.readline().split()[-1].partition("?token=")
            bearer = {"Authorization": f"Bearer {token or os.environ['ONE_JAX_TOKEN']}"}
            with httpx.Client(
                base_url=address, headers=bearer, trust_env=False, timeout=600
            ) as own:
                yield own, psutil.Process(server.pid)
        finally:
            server.terminate()


def _timed(
    client: httpx.Client, source: Source, index: Path, server: psutil.Process, queries: int
) -> dict[str, Any]:
    def ask(method: str, path: str, **options: Any) -> None:
        client.request(method, f"/api/{path}", **options).raise_for_status()

    def relabel(id: int) -> None:
        ask("PUT", f"images/{id}/label", json={"label": "0"})
        ask("GET", "review")

    cuts, backbone, files = details(source.uncropped(), 0), recipe_backbone(source.recipe), []
    for cut in cuts:
        cut.save(file := io.BytesIO(), "JPEG")
        files.append(file.getvalue())
    (query := index.with_name("query.jpg")).write_bytes(files[0])
    runs: dict[str, Callable[[int], Any]] = {
        "one_pass": lambda n: describe(backbone, [files[n]], source.generation.regions),
        "unverified": lambda n: ask("POST", "search?no_verify=true", content=files[n]),
        "search": lambda n: ask("POST", "search", content=files[n]),
        "page_of_the_grid": lambda n: ask("GET", f"images?offset={1000 * n}&limit=120"),
    }
    times = [
        [timing.seconds(functools.partial(run, n)) for run in runs.values()] for n in range(_ROUNDS)
    ]
    seconds = dict(zip(runs, np.median(times, axis=0), strict=True))
    for count in _EXAMPLES:
        ask("PUT", "labels", json={n + 1: str(n % _CLASSES) for n in range(count)})
        with ThreadPoolExecutor(1) as pool:
            fit = pool.submit(timing.seconds, functools.partial(ask, "GET", "review"))
            meanwhile = [timing.seconds(functools.partial(runs["unverified"], n)) for n in range(3)]
        relabelled = [timing.seconds(functools.partial(relabel, count + n)) for n in range(1, 8)]
        seconds[f"label_and_review_{count}"] = np.median(relabelled)
        seconds[f"first_label_and_review_{count}"] = relabelled[0]
        seconds[f"first_fit_{count}"] = fit.result()
        seconds[f"unverified_during_that_fit_{count}"] = np.median(meanwhile)
    command = [*timing.ONE_JAX, "search", str(index), str(query)]
    whole = {"whole_command": lambda: subprocess.check_output(command) and None}
    memory = []
    for number in range(queries):
        runs["search" if number % 10 == 0 else "unverified"](number % _ROUNDS)
        memory.append(server.memory_info().rss)
    return {
        "seconds": seconds | timing.interleaved(whole, rounds=2),
        "memory_bytes": {"after_a_tenth": memory[queries // 10], "after_all": memory[-1]},
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--images", type=timing.positive, default=100_000)
    parser.add_argument(
        "--queries", type=timing.positive, default=1000, help="to watch memory over"
    )
    timing.run_benchmark(measure, parser.parse_args())
