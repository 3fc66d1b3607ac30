"""Time the backbones beside PyTorch, ONNX Runtime and OpenVINO, on decoded 224 px pictures.

    python -m benchmarks.describe [--seeded-weights] [--backbones NAME ...] [--json]

Each peer runs in each precision at its best batch size and number of streams, with batch norms
folded. Ours is the whole of `describe`. Weights do not change a network's speed, so the
convolutional peers' are seeded, and so are VGG-19's on both sides.

`NAME_best_peer` is our default precision beside the fastest peer that is about as accurate: its
descriptors are at most twice as far from those of float32, by their mean cosine. `NAME` is beside
PyTorch alone.
"""

import argparse
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks import timing
from benchmarks.peers import (
    Settings,
    fold_batch_norms,
    published_transformer,
    pytorch_settings,
    torch_backbone,
)
from benchmarks.photographs import add_source_flags, photographs, seeded_backbone
from one_jax.arrays import Tensor
from one_jax.backbone_specs import is_transformer
from one_jax.backbones.backbone import Backbone
from one_jax.engine.grid import grid_regions
from one_jax.io.images import read_image
from one_jax.io.weights import load_backbone
from one_jax.model.describe import describe
from one_jax.settings import preset

# Pictures in one timed run on a CPU.
_PICTURES = {"dinov2-small": 24, "siglip2-base": 8, "vgg16": 16, "resnet50": 32, "vgg19": 16}
_TRIAL_PICTURES, _CALIBRATION_PICTURES, _GPU_PICTURES = 8, 64, 1024
# One less the cosine to float32 that any runtime keeps in bfloat16.
_BFLOAT16_ERROR = 1e-3


def measure(options: argparse.Namespace) -> dict[str, Any]:
    keys = {name: name.removesuffix("-base").replace("-", "_") for name in options.backbones}
    results = {key: _compare(name, options) for name, key in keys.items()}
    ratios = {key: result.pop("ratio") for key, result in results.items()}
    ratios |= {f"{key}_best_peer": result.pop("best_peer") for key, result in results.items()}
    return {"ratios": ratios, **results}


def _compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    timing.note(f"timing {name}")
    cpu, seeded = jax.default_backend() == "cpu", options.seeded_weights or name == "vgg19"
    count = _PICTURES[name] if cpu else _GPU_PICTURES
    make: Any = seeded_backbone if seeded else load_backbone
    pictures = photographs(options, count + _CALIBRATION_PICTURES).images
    every = np.stack([np.asarray(read_image(p).image.resize((224, 224))) for p in pictures])
    pixels, calibration = np.split(np.random.default_rng(0).permutation(every), [count])
    asked = "float32", "auto", preset(backbone=name).precision
    made = [make(name, precision=own) for own in asked]
    backbones, default = {own.precision: own for own in made}, made[-1].precision
    # One box an image: as a crop for VGG, whose fc7 pooling leaves out.
    whole = _cropped if name.startswith("vgg") else _pooled
    ours = {p: functools.partial(whole, backbone, pixels) for p, backbone in backbones.items()}
    peers = _peers(made[0], pixels, calibration, [*ours], is_transformer(name) and not seeded)
    contenders = {f"one_jax {precision}": run for precision, run in ours.items()} | peers
    times = timing.interleaved(contenders, rounds=options.rounds)
    rates = {who: len(pixels) / time for who, time in times.items()}
    cosines = _cosines(contenders)
    allowed = max(2 * (1 - cosines[f"one_jax {default}"]), _BFLOAT16_ERROR)
    accurate = [who for who in peers if 1 - cosines[who] <= allowed]
    own = rates[f"one_jax {default}"]
    return {
        "ratio": own / max(rates[who] for who in accurate if who.startswith("torch")),
        "best_peer": own / max(map(rates.__getitem__, accurate)),
        "images_a_second": rates,
        "precision": default,
        "mean_cosine_to_float32": cosines,
        "weights": "seeded" if seeded else "published",
    }


def _cosines(contenders: dict[str, Callable[[], Any]]) -> dict[str, float]:
    """Of each one's global descriptors to those of the same runtime in float32."""
    found = {who: np.asarray(run(), np.float64) for who, run in contenders.items()}
    vectors = {who: own[:, 0] if own.ndim == 3 else own for who, own in found.items()}
    vectors = {who: own / np.linalg.norm(own, axis=1)[:, None] for who, own in vectors.items()}
    exact = {who.split()[0]: own for who, own in vectors.items() if "float32" in who}
    return {who: (own * exact[who.split()[0]]).sum(axis=1).mean() for who, own in vectors.items()}


def _pooled(backbone: Any, pixels: np.ndarray) -> Tensor:
    return describe(backbone, list(pixels), grid_regions(layers=5, pooled=True))


def _cropped(backbone: Any, pixels: np.ndarray) -> Tensor:
    """As many crops in all as there are pictures, since a real run cuts many from each."""
    regions = jax.tree.map(lambda leaf: leaf[:8], grid_regions(layers=3))
    return describe(backbone, list(pixels[::8]), regions)


def _peers(
    ours: Backbone,
    pixels: np.ndarray,
    calibration: np.ndarray,
    precisions: list[str],
    published: bool,
) -> dict[str, Callable[[], Any]]:
    """Each peer's fastest setting in each precision, as `PEER PRECISION SETTING`."""
    model, cpu = fold_batch_norms(torch_backbone(ours.name)), jax.default_backend() == "cpu"
    inputs, examples = (
        np.ascontiguousarray(((own / 255 - ours.mean) / ours.std).transpose(0, 3, 1, 2), "f4")
        for own in (pixels, calibration)
    )
    few = inputs[:_TRIAL_PICTURES] if cpu else inputs

    def fastest(peer: str, settings: Settings) -> dict[str, Callable[[], Any]]:
        chosen: dict[str, Callable[[], Any]] = {}
        for precision, runs in settings.items():
            trials = {setting: functools.partial(run, few) for setting, run in runs.items()}
            times = timing.interleaved(trials, rounds=2, warm_up=False)
            best = min(times, key=times.__getitem__)
            chosen[f"{peer} {precision} {best}"] = functools.partial(runs[best], inputs)
        return chosen

    peers = fastest("torch", pytorch_settings(model, precisions))
    if cpu:
        from benchmarks import runtimes

        with tempfile.TemporaryDirectory() as folder:
            file = runtimes.export(
                published_transformer(ours.name) if published else model, Path(folder)
            )
            peers |= fastest("onnxruntime", runtimes.onnxruntime_settings(file, precisions))
            peers |= fastest("openvino", runtimes.openvino_settings(file, precisions, examples))
    return peers


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    parser.add_argument("--backbones", nargs="+", choices=_PICTURES, default=list(_PICTURES))
    parser.add_argument("--rounds", type=timing.positive, default=4, help="the best one counts")
    timing.run_benchmark(measure, parser.parse_args())
