"""Time the backbones beside PyTorch, on 224 px pictures that are already decoded.

    python -m benchmarks.describe [--seeded-weights] [--backbones NAME ...] [--json]

PyTorch runs at its best precision and batch size, channels last and with batch norms folded.
Ours is the whole of `describe`. Weights do not change a network's speed, so PyTorch's are seeded,
and so are VGG-19's on both sides.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from benchmarks import timing
from benchmarks.peers import fold_batch_norms, torch_backbone
from benchmarks.photographs import add_source_flags, photographs
from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.engine.grid import grid_regions
from one_jax.io.images import read_image
from one_jax.io.weights import load_backbone, seeded_backbone
from one_jax.model.describe import describe

_CPU_BATCHES, _GPU_BATCHES = (1, 4, 16), (64, 256)
# Emulated bfloat16 is this much slower than float32, and timing it in full takes many minutes.
_HOPELESS = 3


def measure(options: argparse.Namespace) -> dict[str, Any]:
    results = {name.replace("-", "_"): _compare(name, options) for name in options.backbones}
    return {"ratios": {name: result.pop("ratio") for name, result in results.items()}, **results}


def _compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    timing.note(f"timing {name}")
    cpu, seeded = jax.default_backend() == "cpu", options.seeded_weights or name == "vgg19"
    count = (16 if name.startswith("vgg") else 32) if cpu else 1024
    pictures = photographs(options, count).images
    pixels = np.stack([np.asarray(read_image(p).image.resize((224, 224))) for p in pictures])
    make: Any = seeded_backbone if seeded else load_backbone
    backbone, exact = make(name), make(name, precision="float32")
    # One box an image: as a crop for VGG, whose fc7 pooling leaves out.
    crops = name.startswith("vgg")
    ours = functools.partial(_cropped if crops else _pooled, pixels=pixels)
    peers = _peers(name, pixels)
    contenders: dict[str, Any] = {"one_jax": functools.partial(ours, backbone), **peers}
    rates = {who: count / time for who, time in timing.interleaved(contenders, rounds=4).items()}
    cosines = unit_length(ours(backbone)) * unit_length(ours(exact))
    return {
        "ratio": rates["one_jax"] / max(rates[peer] for peer in peers),
        "ratio_to_float32": rates["one_jax"] / max(rates[p] for p in peers if "float32" in p),
        "images_a_second": rates,
        "precision": backbone.precision,
        "least_cosine_to_float32": cosines.sum(axis=-1).min(),
        "share_of_ceiling": timing.share_of_ceiling(name, rates["one_jax"], backbone.precision),
        "weights": "seeded" if seeded else "published",
    }


def _pooled(backbone: Any, pixels: np.ndarray) -> Tensor:
    return describe(backbone, list(pixels), grid_regions(layers=5, pooled=True))


def _cropped(backbone: Any, pixels: np.ndarray) -> Tensor:
    """As many crops in all as there are pictures, since a real run cuts many from each."""
    regions = jax.tree.map(lambda leaf: leaf[:8], grid_regions(layers=3))
    return describe(backbone, list(pixels[::8]), regions)


def _peers(name: str, pixels: np.ndarray) -> dict[str, Callable[[], Any]]:
    """The best batch size for each precision that is in the running."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    best: dict[str, Callable[[], Any]] = {}
    trials: dict[str, float] = {}
    sizes = _CPU_BATCHES if device == "cpu" else _GPU_BATCHES
    model = fold_batch_norms(torch_backbone(name))
    for precision in ("float32", "bfloat16"):
        options = {"dtype": getattr(torch, precision), "memory_format": torch.channels_last}
        placed = copy.deepcopy(model).to(device, **options)
        inputs = (torch.from_numpy(pixels).permute(0, 3, 1, 2) / 128 - 1).to(device, **options)
        one_batch = functools.partial(_run, placed, inputs[: sizes[0]], sizes[0])
        trials |= timing.interleaved({precision: one_batch}, rounds=2)
        if (slower := trials[precision] / trials["float32"]) > _HOPELESS:
            timing.note(f"leaving out PyTorch in {precision}, {slower:.0f} times as slow")
            continue
        runs = {
            f"torch_{device}_{precision}_batch_{size}": functools.partial(
                _run, placed, inputs, size
            )
            for size in sizes
        }
        times = timing.interleaved(runs, rounds=1)
        fastest = min(times, key=times.__getitem__)
        best[fastest] = runs[fastest]
    return best


def _run(model: Any, inputs: Any, batch: int) -> None:
    with torch.inference_mode():
        torch.cat([model(some) for some in inputs.split(batch)]).cpu()


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    names = ["dinov2-small", "resnet50", "vgg16", "vgg19"]
    parser.add_argument("--backbones", nargs="+", choices=names, default=names)
    timing.run_benchmark(measure, parser.parse_args())
