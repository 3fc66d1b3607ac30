"""Time the backbones beside PyTorch, ONNX Runtime and OpenVINO, on decoded 224 px pictures.

    python -m benchmarks.describe [--seeded-weights] [--backbones NAME ...] [--json]

Each peer runs in each precision at its best batch size and number of streams, with batch norms
folded. Ours is the whole of `describe`. Weights do not change a network's speed, so the peers'
are seeded, and so are VGG-19's on both sides.

`NAME_best_peer` is our default precision beside the fastest peer in that or in float32. `NAME` is
beside PyTorch alone.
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
from benchmarks.peers import fold_batch_norms, torch_backbone
from benchmarks.photographs import add_source_flags, photographs, seeded_backbone
from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.engine.devices import choose_precision
from one_jax.engine.grid import grid_regions
from one_jax.io.images import read_image
from one_jax.io.weights import load_backbone
from one_jax.model.describe import describe

# Pictures in one timed run on a CPU.
_PICTURES = {"dinov2-small": 24, "siglip2-base": 8, "vgg16": 16, "resnet50": 32, "vgg19": 16}
_TRIAL_PICTURES, _GPU_PICTURES = 8, 1024


def measure(options: argparse.Namespace) -> dict[str, Any]:
    keys = {name: name.removesuffix("-base").replace("-", "_") for name in options.backbones}
    results = {key: _compare(name, options) for name, key in keys.items()}
    ratios = {key: result.pop("ratio") for key, result in results.items()}
    ratios |= {f"{key}_best_peer": result.pop("best_peer") for key, result in results.items()}
    return {"ratios": ratios, **results}


def _compare(name: str, options: argparse.Namespace) -> dict[str, Any]:
    timing.note(f"timing {name}")
    cpu, seeded = jax.default_backend() == "cpu", options.seeded_weights or name == "vgg19"
    pictures = photographs(options, _PICTURES[name] if cpu else _GPU_PICTURES).images
    pixels = np.stack([np.asarray(read_image(p).image.resize((224, 224))) for p in pictures])
    make: Any = seeded_backbone if seeded else load_backbone
    default = choose_precision("auto")
    asked = dict.fromkeys(["float32", default, *["int8"] * (name == "dinov2-small")])
    backbones = {made.precision: made for made in (make(name, precision=p) for p in asked)}
    # One box an image: as a crop for VGG, whose fc7 pooling leaves out.
    whole = _cropped if name.startswith("vgg") else _pooled
    ours = {p: functools.partial(whole, backbone, pixels) for p, backbone in backbones.items()}
    contenders = {f"one_jax {p}": run for p, run in ours.items()} | _peers(name, pixels, [*ours])
    times = timing.interleaved(contenders, rounds=options.rounds)
    rates = {who: len(pixels) / time for who, time in times.items()}

    def ratio(own: str, *theirs: str, peer: str = "") -> float:
        rivals = (who for who in rates if who.split()[1] in theirs and "one_jax" not in who)
        return rates[f"one_jax {own}"] / max(rates[who] for who in rivals if peer in who)

    vectors = {precision: unit_length(run()) for precision, run in ours.items()}
    cosines = {p: (own * vectors["float32"]).sum(axis=-1) for p, own in vectors.items()}
    return {
        "ratio": ratio(default, default, "float32", peer="torch"),
        "best_peer": ratio(default, default, "float32"),
        "ratio_to_float32": ratio(default, "float32", peer="torch"),
        "at_equal_precision": {precision: ratio(precision, precision) for precision in ours},
        "images_a_second": rates,
        "precision": default,
        "least_cosine_to_float32": cosines[default].min(),
        "mean_cosine_to_float32": {precision: own.mean() for precision, own in cosines.items()},
        "share_of_ceiling": timing.share_of_ceiling(name, rates[f"one_jax {default}"], default),
        "weights": "seeded" if seeded else "published",
    }


def _pooled(backbone: Any, pixels: np.ndarray) -> Tensor:
    return describe(backbone, list(pixels), grid_regions(layers=5, pooled=True))


def _cropped(backbone: Any, pixels: np.ndarray) -> Tensor:
    """As many crops in all as there are pictures, since a real run cuts many from each."""
    regions = jax.tree.map(lambda leaf: leaf[:8], grid_regions(layers=3))
    return describe(backbone, list(pixels[::8]), regions)


def _peers(name: str, pixels: np.ndarray, precisions: list[str]) -> dict[str, Callable[[], Any]]:
    """Each peer's fastest setting in each precision, as `PEER PRECISION SETTING`."""
    from benchmarks import runtimes

    model, cpu = fold_batch_norms(torch_backbone(name)), jax.default_backend() == "cpu"
    inputs = np.ascontiguousarray(pixels.transpose(0, 3, 1, 2) / np.float32(128) - 1)
    few = inputs[:_TRIAL_PICTURES] if cpu else inputs

    def fastest(peer: str, settings: runtimes.Settings) -> dict[str, Callable[[], Any]]:
        chosen: dict[str, Callable[[], Any]] = {}
        for precision, runs in settings.items():
            trials = {setting: functools.partial(run, few) for setting, run in runs.items()}
            times = timing.interleaved(trials, rounds=2, warm_up=False)
            best = min(times, key=times.__getitem__)
            chosen[f"{peer} {precision} {best}"] = functools.partial(runs[best], inputs)
        return chosen

    peers = fastest("torch", runtimes.pytorch_settings(model, precisions))
    if cpu:
        with tempfile.TemporaryDirectory() as folder:
            file = runtimes.export(model, Path(folder))
            peers |= fastest("onnxruntime", runtimes.onnxruntime_settings(file, precisions))
            peers |= fastest("openvino", runtimes.openvino_settings(file, precisions))
    return peers


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_source_flags(parser)
    parser.add_argument("--backbones", nargs="+", choices=_PICTURES, default=list(_PICTURES))
    parser.add_argument("--rounds", type=timing.positive, default=4, help="the best one counts")
    timing.run_benchmark(measure, parser.parse_args())
