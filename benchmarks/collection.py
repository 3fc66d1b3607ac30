"""Time `--preset quick` beside the default, and `one-jax search` beside a bare script.

    python -m benchmarks.collection [--data DIR] [--parts quick startup] [--json]

`times_longer` is our time over the bare one's; `ratios`, as everywhere, is the inverse.
"""

import argparse
import functools
import itertools
import sys
import tempfile
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks import timing
from benchmarks.filler import gather_source
from benchmarks.photographs import SAMPLE_IMAGES, add_data_flag, details, fill_folder, photographs
from benchmarks.synthetic_index import store_synthetic_index
from one_jax.collection.updating.update import index_folder
from one_jax.errors import import_extra
from one_jax.io.images import read_image
from one_jax.settings import preset

_TRIVIAL = sys.executable, "-c", "import jax; jax.jit(lambda x: x + 1)(1).block_until_ready()"
_DISTINCT_PHOTOS = 8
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


def _quick(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    """The photographs at their own size. A first run of each preset takes the start-up."""
    pictures = [read_image(image).image for image in photographs(options, options.images).images]
    files, runs = (
        fill_folder(photos := folder / "photos", pictures, len(pictures)),
        itertools.count(),
    )
    fill_folder(few := folder / "few", pictures, _DISTINCT_PHOTOS)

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


def _startup(options: argparse.Namespace, folder: Path) -> dict[str, Any]:
    source = gather_source(options, preset(), queries=3, limit=SAMPLE_IMAGES)
    store_synthetic_index(source, index := folder / "index", _SEARCHED_IMAGES, usable=True)
    query, absent = folder / "query.jpg", folder / "absent.jpg"
    photo = max((read_image(i).image for i in source.uncropped()), key=lambda image: image.width)
    details([photo], seed=0)[0].save(query)
    Image.fromarray(import_extra("skimage.data", extra="demo").stereo_motorcycle()[0]).save(absent)
    commands: dict[str, Any] = {
        "search": (*timing.ONE_JAX, "search", index, query),
        "absent": (*timing.ONE_JAX, "search", index, absent),
        "bare": (sys.executable, "-c", _BARE_SCRIPT, query, folder / "compiled"),
        "trivial": _TRIVIAL,
        "info": (*timing.ONE_JAX, "info", index),
    }
    runs = {name: functools.partial(timing.process, *command) for name, command in commands.items()}
    seconds = timing.interleaved(runs, rounds=3)
    longer = {name: seconds[name] / seconds["bare"] for name in ("search", "absent")}
    return {"times_longer": longer, "seconds": seconds}


_PARTS = {"quick": _quick, "startup": _startup}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--images", type=timing.positive, default=600, help="to index")
    parser.add_argument("--rounds", type=timing.positive, default=2, help="of indexing them")
    timing.run_benchmark(measure, parser.parse_args())
