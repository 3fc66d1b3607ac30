"""Time `one-jax index` and `one-jax search` beside the least that their work could take.

    python -m benchmarks.collection [--data DIR] [--parts indexing quick growth startup] [--json]

`times_longer` is our time over the bare one's; `ratios`, as everywhere, is the inverse.
"""

import argparse
import contextlib
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

from benchmarks import timing
from benchmarks.filler import gather_source
from benchmarks.photographs import SAMPLE_IMAGES, add_data_flag, details, photographs
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.collection.updating.update import index_folder
from one_jax.engine.grid import grid_regions
from one_jax.errors import import_extra
from one_jax.io.images import read_image
from one_jax.model.describe import describe
from one_jax.model.recipes import recipe_backbone
from one_jax.settings import preset

_ONE_JAX = sys.executable, "-m", "one_jax"
_TRIVIAL = sys.executable, "-c", "import jax; jax.jit(lambda x: x + 1)(1).block_until_ready()"
_CAMERA_SIZE, _DISTINCT_PHOTOS = (4000, 3000), 8
_SEARCHED_IMAGES = 100_000
_QUICK = "quick", "fast"
# It keeps its compiled program between runs, as the command does.
_BARE_SCRIPT = """
import sys, jax, one_jax as oj
jax.config.update("jax_compilation_cache_dir", sys.argv[2])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
oj.describe(oj.recipe_backbone(oj.preset()), [sys.argv[1]], oj.recipe_regions(oj.preset()))
"""


def measure(options: argparse.Namespace) -> dict[str, Any]:
    result: dict[str, Any] = {"times_longer": {}}
    for name in options.parts:
        timing.note(f"timing {name}")
        with tempfile.TemporaryDirectory() as folder:
            result[name] = _PARTS[name](options, Path(folder))
        result["times_longer"] |= result[name].pop("times_longer")
    return {"ratios": {name: 1 / times for name, times in result["times_longer"].items()}, **result}


def _indexing(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    grain = np.random.default_rng(0).integers(-9, 10, (*_CAMERA_SIZE[::-1], 1), np.int16)
    enlarged = (read_image(image).image.resize(_CAMERA_SIZE) for image in _sample(options))
    shots = (Image.fromarray((image + grain).clip(0, 255).astype(np.uint8)) for image in enlarged)
    files = _fill(folder / "photos", list(shots), options.images)
    backbone, whole = recipe_backbone(preset()), grid_regions(layers=1, pooled=True)
    small, runs = [Image.new("RGB", (224, 224))] * len(files), itertools.count()

    def decode() -> None:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(_decode_reduced, files))

    contenders = {
        "index": lambda: index_folder(folder / "photos", folder / f"{next(runs)}", progress=False),
        "backbone": lambda: describe(backbone, small, whole).sum(),
        "decoding": decode,
    }
    seconds = timing.interleaved(contenders, rounds=options.rounds, warm_up=False)
    again = *_ONE_JAX, "index", folder / "photos", "--index", folder / "0"
    seconds |= timing.interleaved({"update": lambda: _process(*again)})
    return {
        "times_longer": {
            "indexing": seconds["index"] / (seconds["backbone"] + seconds["decoding"]),
            "update": seconds["update"] / seconds["index"],
        },
        "images": len(files),
        "least_file_bytes": min(file.stat().st_size for file in files),
        "seconds": seconds,
    }


def _quick(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The photographs at their own size. A first run of each preset takes the start-up."""
    pictures = [read_image(image).image for image in photographs(options, options.images).images]
    files, runs = _fill(photos := folder / "photos", pictures, len(pictures)), itertools.count()
    _fill(few := folder / "few", pictures, _DISTINCT_PHOTOS)

    def index(name: str, photos: Path) -> None:
        index_folder(photos, folder / f"{next(runs)}", preset=name, progress=False)

    start_up = timing.interleaved({n: functools.partial(index, n, few) for n in _QUICK}, rounds=1)
    contenders = {name: functools.partial(index, name, photos) for name in _QUICK}
    seconds = timing.interleaved(contenders, rounds=options.rounds, warm_up=False)
    quick, fast = (seconds[name] - start_up[name] for name in _QUICK)
    return {
        "times_longer": {"quick": quick / fast},
        "images": len(files),
        "seconds": seconds,
        "seconds_for_eight": start_up,
    }


def _growth(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    pictures, costs = [read_image(image).image for image in _sample(options)], {}
    # The first run only fills the cache of compiled programs.
    for count in (_DISTINCT_PHOTOS, options.images // 3, options.images // 3 * 10):
        _fill(photos := folder / f"photos-{count}", pictures, count)
        costs[count] = _process(*_ONE_JAX, "index", photos, "--index", folder / f"index-{count}")
    _, few, many = costs.values()
    return {
        "times_longer": {"ten_times_the_images": many["seconds"] / few["seconds"]},
        "memory_growth": many["peak_bytes"] / few["peak_bytes"],
        "by_images": costs,
    }


def _startup(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    source = gather_source(options, preset(), queries=3, limit=SAMPLE_IMAGES)
    store_synthetic_index(source, index := folder / "index", _SEARCHED_IMAGES, usable=True)
    query, absent = folder / "query.jpg", folder / "absent.jpg"
    photo = max((read_image(i).image for i in source.uncropped()), key=lambda image: image.width)
    details([photo], seed=0)[0].save(query)
    Image.fromarray(import_extra("skimage.data", extra="demo").stereo_motorcycle()[0]).save(absent)
    commands: dict[str, Any] = {
        "search": (*_ONE_JAX, "search", index, query),
        "absent": (*_ONE_JAX, "search", index, absent),
        "bare": (sys.executable, "-c", _BARE_SCRIPT, query, folder / "compiled"),
        "trivial": _TRIVIAL,
        "info": (*_ONE_JAX, "info", index),
    }
    runs = {name: functools.partial(_process, *command) for name, command in commands.items()}
    seconds = timing.interleaved(runs, rounds=3)
    longer = {name: seconds[name] / seconds["bare"] for name in ("search", "absent")}
    return {"times_longer": longer, "seconds": seconds}


def _sample(options: argparse.Namespace) -> Any:
    return photographs(options, _DISTINCT_PHOTOS).images


def _fill(folder: Path, pictures: list[Image.Image], count: int) -> list[Path]:
    """The pictures over and over. An index describes each file, whatever it has seen before."""
    folder.mkdir()
    files = [folder / f"{number}.jpg" for number in range(count)]
    for number, file in enumerate(files):
        if number < len(pictures):
            pictures[number].save(file, quality=90)
        else:
            file.hardlink_to(files[number % len(pictures)])
    return files


def _decode_reduced(file: Path) -> None:
    with Image.open(file) as image:
        image.draft("RGB", (224, 224))
        image.load()


def _process(*command: Any) -> dict[str, float]:
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"seconds": time.perf_counter() - started, "peak_bytes": peak}


_PARTS = {"indexing": _indexing, "quick": _quick, "growth": _growth, "startup": _startup}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--images", type=timing.positive, default=600, help="to index")
    parser.add_argument("--rounds", type=timing.positive, default=2, help="of indexing them")
    timing.run_benchmark(measure, parser.parse_args())
