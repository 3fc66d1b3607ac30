"""Time some jobs at one size and at ten times that size.

    python -m benchmarks.growth --data DIR [--parts index bursts labels] [--json]

`index` takes small photos. `bursts` is `duplicates` on frames of one scene, each with its own
noise and a passer-by elsewhere. `labels` is the server's `labels.csv`, with every prediction still
to be made.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import timing
from benchmarks.filler import gather_source
from benchmarks.held_out_lookalikes import with_passer_by
from benchmarks.photographs import (
    SAMPLE_IMAGES,
    add_data_flag,
    fill_folder,
    photographs,
    required_data,
)
from benchmarks.serve import served
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.io.images import read_image
from one_jax.settings import preset

_EXAMPLES, _CLASSES, _NOISE, _WARM_UP = 200, 20, 2, 8


def measure(options: argparse.Namespace) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name in options.parts:
        job, size = _PARTS[name]
        costs: dict[Any, dict[str, float]] = {}
        for count in size, 10 * size:
            timing.note(f"timing {name} at {count:,}")
            with tempfile.TemporaryDirectory() as folder:
                costs[count] = job(options, Path(folder), count)
        few, many = costs.values()
        result[name] = {"growth": {cost: many[cost] / few[cost] for cost in few}, **costs}
    return result


def _index(options: argparse.Namespace, folder: Path, count: int) -> dict[str, float]:
    pictures = [read_image(image).image for image in photographs(options, _WARM_UP).images]
    # The first run only fills the cache of compiled programs.
    for size in _WARM_UP, count:
        fill_folder(photos := folder / f"photos-{size}", pictures, size)
        cost = timing.process(*timing.ONE_JAX, "index", photos, "--index", folder / f"{size}")
    return cost


def _bursts(options: argparse.Namespace, folder: Path, count: int) -> dict[str, float]:
    scene = read_image(min(required_data(options).glob("holidays/jpg/*"))).image
    rng = np.random.default_rng(0)
    for number in range(count):
        frame = np.asarray(with_passer_by(scene, rng))
        noisy = (frame + rng.normal(0, _NOISE, frame.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(noisy).save(folder / f"{number}.jpg", quality=90)
    return timing.process(*timing.ONE_JAX, "duplicates", folder)


def _labels(options: argparse.Namespace, folder: Path, count: int) -> dict[str, float]:
    source = gather_source(options, preset(), queries=15, limit=SAMPLE_IMAGES)
    store_synthetic_index(source, index := folder / "index", count, usable=True)
    with served(index) as (client, _):
        labels = {number + 1: str(number % _CLASSES) for number in range(_EXAMPLES)}
        client.put("/api/labels", json=labels).raise_for_status()
        seconds = timing.seconds(lambda: client.get("/api/labels.csv").raise_for_status() and None)
    return {"seconds": seconds}


_PARTS = {"index": (_index, 200), "bursts": (_bursts, 300), "labels": (_labels, 10_000)}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    timing.run_benchmark(measure, parser.parse_args())
