"""Describe Holidays from its files beside PyTorch, on the same device, and score both by ONE.

    python -m benchmarks.beside_pytorch --data DIR [--copies N] [--json]

It is meant for a GPU. PyTorch runs Hugging Face's DINOv2-small, reads the same blocks and pools the
same regions as the default preset. Both sides decode and resize on all the cores.
"""

import argparse
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

import one_jax as oj
from benchmarks import timing
from benchmarks.peers import published_transformer
from benchmarks.photographs import add_data_flag, required_data
from experiments.harness.catalogue import find_benchmark
from experiments.harness.intervals import margin, query_groups
from experiments.harness.scoring import query_scores
from experiments.harness.splits import query_images
from one_jax.backbone_specs import find_spec
from one_jax.core.pool import pool_regions
from one_jax.lazy import batched, cores, prefetched

_RECIPE = oj.preset()
_REGIONS = oj.recipe_regions(_RECIPE)
_BATCH = 128


class TorchDescriber:
    def __init__(self, precision: str) -> None:
        device, spec = "cuda" if torch.cuda.is_available() else "cpu", find_spec(_RECIPE.backbone)
        self.network = published_transformer(spec.name).model.to(device, getattr(torch, precision))
        side = _RECIPE.image_size // self.network.config.patch_size
        shares = pool_regions(np.eye(side**2).reshape(side, side, -1), _REGIONS.boxes)
        self.shares, self.mean, self.std = (
            torch.tensor(np.array(own, "f4"), device=device)
            for own in (shares, spec.mean, spec.std)
        )

    def __call__(self, files: Sequence[Any]) -> np.ndarray:
        decoded = prefetched(_decoded, files, workers=cores(), ahead=2 * _BATCH)
        return np.concatenate([self._batch(np.stack(some)) for some in batched(decoded, _BATCH)])

    def _batch(self, pixels: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            normal = (torch.from_numpy(pixels).to(self.mean.device) / 255 - self.mean) / self.std
            states = self.network(normal.permute(0, 3, 1, 2), output_hidden_states=True)
            depth = self.network.config.num_hidden_layers
            earlier = (states.hidden_states[round(tap * depth)] for tap in _RECIPE.taps)
            blocks = states.last_hidden_state, *map(self.network.layernorm, earlier)
            described = self.shares @ torch.cat(blocks, dim=-1)[:, 1:].float()
            described[:, 0, : blocks[0].shape[-1]] = states.pooler_output
            return np.asarray(described.cpu())


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data: Any = find_benchmark("holidays").read(required_data(options) / "holidays")
    files = [*data.images, *query_images(data, data.queries)]
    describers: dict[str, Any] = {}
    for precision in "float32", "bfloat16":
        backbone = oj.recipe_backbone(oj.preset(precision=precision))
        describers[f"pytorch {precision}"] = TorchDescriber(precision)
        describers[f"one_jax {precision}"] = functools.partial(
            oj.describe, backbone, regions=_REGIONS
        )
    described = {who: describe(files) for who, describe in describers.items()}
    many = files * options.copies
    runs = {who: functools.partial(describe, many) for who, describe in describers.items()}
    times = timing.interleaved(runs, rounds=2, warm_up=False)
    rates = {who: len(many) / own for who, own in times.items()}
    peer = max(rates["pytorch float32"], rates["pytorch bfloat16"])
    return {"ratios": {"pytorch": rates["one_jax bfloat16"] / peer}} | {
        who: {"images_a_second": rates[who]} | _scored(data, own, described["pytorch float32"])
        for who, own in described.items()
    }


def _scored(data: Any, described: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
    gallery, queries = np.split(described, [len(data.images)])
    ranking = oj.search_model(oj.fit_model(gallery), queries, top_k=len(gallery))
    scores = 100 * query_scores("map", ranking.ids, data.queries)
    lengths = np.linalg.norm(described, axis=-1) * np.linalg.norm(reference, axis=-1)
    return {
        "map_by_one": scores.mean(),
        "margin": margin(scores, query_groups(data.queries)),
        "least_cosine_to_pytorch_float32": ((described * reference).sum(axis=-1) / lengths).min(),
    }


def _decoded(file: Any) -> np.ndarray:
    with Image.open(file) as image:
        image.draft("RGB", size := (_RECIPE.image_size,) * 2)
        return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--copies", type=timing.positive, default=4, help="of each file are timed")
    timing.run_benchmark(measure, parser.parse_args())
