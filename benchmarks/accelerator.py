"""Time the paper's two costs: VGG-19 on 220 crops, and exhaustive ADC over a million images.

    python -m benchmarks.accelerator [--images N] [--pictures N] [--json]

It is meant for a GPU, downloads nothing and builds no index. Weights are seeded and codes are
random, which changes the answers and not the work. Each form of ADC is a peer of the default one.
"""

import argparse
import functools
from typing import Any

import jax
import numpy as np

from benchmarks import timing
from benchmarks.photographs import REGIONS, add_data_flag, photographs, seeded_backbone
from one_jax.core.linalg import unit_length
from one_jax.core.pq import Quantizer
from one_jax.engine.grid import grid_regions
from one_jax.engine.index import UNLABELLED, Index
from one_jax.engine.pages import shard_index
from one_jax.engine.pq import pack_codes
from one_jax.engine.search import search
from one_jax.io.images import read_image
from one_jax.model.describe import describe

_SEGMENTS, _CODEWORDS, _DIM = 32, 4096, 512
_PICTURE_SIZE = 800, 600


def measure(options: argparse.Namespace) -> dict[str, Any]:
    adc, crops = time_adc(random_codes(options.images)), time_crops(options)
    times = adc["seconds_a_query"]
    ratios = {form: time / times["auto"] for form, time in times.items() if form != "auto"}
    return {"ratios": ratios, "adc": adc, "vgg19": crops}


def time_crops(options: argparse.Namespace) -> dict[str, Any]:
    """From decoded pictures on the host to descriptors on the host."""
    sources = photographs(options, options.pictures).images
    pictures = [read_image(source).image.resize(_PICTURE_SIZE) for source in sources]
    backbone, grid = seeded_backbone("vgg19"), grid_regions(layers=5, rotated_layers=5)
    run = functools.partial(describe, backbone, pictures, grid)
    seconds = timing.interleaved({"crops": run}, rounds=3)["crops"] / len(pictures)
    timing.note(f"{len(grid)} crops take {seconds:.4f} s")
    rounded, exact = (
        unit_length(describe(network, pictures[:1], grid_regions(layers=2)))
        for network in (backbone, seeded_backbone("vgg19", precision="float32"))
    )
    return {
        "seconds_an_image": seconds,
        "precision": backbone.precision,
        "least_cosine_to_float32": (rounded * exact).sum(axis=-1).min(),
        "share_of_ceiling": timing.share_of_ceiling(
            "vgg19", len(grid) / seconds, backbone.precision
        ),
    }


def random_codes(images: int) -> Index:
    """Packed as a stored index has them, and resident on the devices."""
    generator = np.random.default_rng(0)
    width = pack_codes(np.zeros(_SEGMENTS, int), _CODEWORDS).size
    # Any bytes are valid codes, and drawing them eight at a time is faster.
    words = generator.integers(2**64, size=(images, REGIONS, width // 8), dtype=np.uint64)
    codebooks = generator.standard_normal((_SEGMENTS, _CODEWORDS, _DIM // _SEGMENTS), np.float32)
    mask, labels = np.broadcast_to(True, (images, REGIONS)), np.full(images, UNLABELLED, np.int32)
    quantizer = Quantizer(codebooks * _DIM**-0.5)
    return shard_index(Index(words.view(np.uint8), mask, labels, None, quantizer))


def time_adc(index: Index) -> dict[str, Any]:
    """One query from the host to its top 10 on the host, with tables and rescoring."""
    query = np.asarray(unit_length(jax.random.normal(jax.random.key(0), (REGIONS, _DIM))))
    ask = functools.partial(search, index, query)
    forms = {
        form: functools.partial(ask, adc=form) for form in ("auto", "decode", "bytes", "tables")
    }
    found = {form: run().ids for form, run in forms.items()}
    seconds = timing.interleaved(forms, rounds=3, warm_up=False)
    timing.note(f"a query takes {seconds['auto']:.4f} s")
    return {
        "images": len(index),
        "seconds_a_query": seconds,
        "recall_of_float32": {f: np.isin(found["tables"], ids).mean() for f, ids in found.items()},
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    add = parser.add_argument
    add("--images", type=timing.positive, default=10**6, help="searched as codes")
    add("--pictures", type=timing.positive, default=32, help="cut into 220 crops each")
    timing.run_benchmark(measure, parser.parse_args())
