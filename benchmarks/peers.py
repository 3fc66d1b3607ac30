"""The backbones in PyTorch: the tests' oracles and the benchmark's peers."""

import copy
import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
import transformers
from torch import nn

from one_jax.backbone_specs import find_spec

# From normalised pixels to descriptors.
Run: TypeAlias = Callable[[np.ndarray], np.ndarray]
# A runtime's ways to run a network, by precision and then by setting.
Settings: TypeAlias = dict[str, dict[str, Run]]

_CPU_BATCHES, _GPU_BATCHES = (1, 4, 8), (64, 256)


class Vgg(nn.Module):
    """To fc7 before its ReLU, with torchvision's names for the tensors."""

    def __init__(self, late_layers: int) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 3
        for channels, count in (
            (64, 2),
            (128, 2),
            *((wide, late_layers) for wide in (256, 512, 512)),
        ):
            for _ in range(count):
                self.features.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(True)])
                inputs = channels
            self.features.append(nn.MaxPool2d(2))
        self.classifier = nn.Sequential(
            nn.Linear(512 * 7 * 7, 4096), nn.ReLU(True), nn.Identity(), nn.Linear(4096, 4096)
        )
        for tensor in self.parameters():
            if tensor.ndim > 1:
                nn.init.kaiming_uniform_(tensor, nonlinearity="relu")

    def forward(self, pixels: Any) -> Any:
        return self.classifier(self.features(pixels).flatten(1))


class Pooled(nn.Module):
    """A Hugging Face model's global descriptor."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Any) -> Any:
        return self.model(pixels).pooler_output.flatten(1)


def published_transformer(name: str) -> Any:
    model = transformers.AutoModel.from_pretrained(find_spec(name).repository)
    return Pooled(getattr(model, "vision_model", model)).eval()


def torch_backbone(name: str) -> Any:
    """With seeded weights."""
    torch.manual_seed(0)
    if name in ("vgg16", "vgg19"):
        return Vgg(3 if name == "vgg16" else 4).eval()
    if name == "resnet50":
        return Pooled(transformers.ResNetModel(transformers.ResNetConfig())).eval()
    if name == "siglip2-base":
        return Pooled(transformers.SiglipVisionModel(transformers.SiglipVisionConfig())).eval()
    # Positions that are made for 224 px spare it resizing them on every call.
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224)
    return Pooled(transformers.Dinov2Model(config)).eval()


def fold_batch_norms(model: Any) -> Any:
    """As a deployment would, and as we do."""
    for layer in list(model.modules()):
        if isinstance(getattr(layer, "normalization", None), nn.BatchNorm2d):
            layer.convolution = nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()
    return model


def pytorch_settings(model: Any, precisions: list[str]) -> Settings:
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def at(precision: str) -> dict[str, Run]:
        placing = {"dtype": getattr(torch, precision), "memory_format": torch.channels_last}
        placed = copy.deepcopy(model).to(device, **placing)

        def run(pixels: np.ndarray, batch: int) -> np.ndarray:
            with torch.inference_mode():
                batches = torch.from_numpy(pixels).to(device, **placing).split(batch)
                return np.asarray(torch.cat(list(map(placed, batches))).float().cpu())

        sizes = _CPU_BATCHES if device == "cpu" else _GPU_BATCHES
        return {f"{device}_batch_{n}": functools.partial(run, batch=n) for n in sizes}

    return {precision: at(precision) for precision in precisions if precision != "int8"}
