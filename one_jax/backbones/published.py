"""The published networks, by name."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

from jaxtyping import Array

from one_jax.backbones.backbone import Features, Params
from one_jax.backbones.dinov2 import PATCH, DinoV2
from one_jax.backbones.resnet import DELICATE_LAYERS, ResNet50
from one_jax.backbones.vgg import Vgg19
from one_jax.errors import InputError
from one_jax.regions.crop import Interpolation
from one_jax.settings import check_taps

MAX_IMAGE_SIZE = 1036
_RESNET_SIZES = range(32, MAX_IMAGE_SIZE + 1, 32)


@dataclass(frozen=True)
class Network:
    """An architecture, where its weights are published, and the input sizes that it takes."""

    name: str
    module: DinoV2 | ResNet50 | Vgg19
    repository: str
    interpolation: Interpolation
    sizes: range
    cpu_batch: int = 2
    float32_layers: tuple[str, ...] = ()

    def __call__(self, params: Params, pixels: Array) -> Features:
        return Features(*self.module.apply({"params": params}, pixels))

    def tapped(self, taps: Sequence[float]) -> "Network":
        check_taps(self.name, taps)
        return (
            dataclasses.replace(self, module=self.module.clone(taps=tuple(taps))) if taps else self
        )

    def check_size(self, size: int) -> None:
        if size not in self.sizes:
            nearest = min(self.sizes, key=lambda allowed: abs(allowed - size))
            raise InputError(f"{self.name} cannot take image_size={size}; use {nearest}")


def _dinov2(variant: str, width: int, depth: int) -> Network:
    name, sizes = f"dinov2-{variant}", range(2 * PATCH, MAX_IMAGE_SIZE + 1, PATCH)
    return Network(name, DinoV2(width, depth), f"facebook/{name}", "bicubic", sizes)


NETWORKS = (
    _dinov2("small", 384, 12),
    _dinov2("base", 768, 12),
    _dinov2("large", 1024, 24),
    Network(
        "resnet50", ResNet50(), "microsoft/resnet-50", "bicubic", _RESNET_SIZES, 4, DELICATE_LAYERS
    ),
    Network("vgg19", Vgg19(), "timm/vgg19.tv_in1k", "bilinear", range(224, 225), cpu_batch=8),
)


def find_network(name: str) -> Network:
    """Look a network up by its short name or its Hugging Face name."""
    for network in NETWORKS:
        if name in (network.name, network.repository):
            return network
    names = ", ".join(network.name for network in NETWORKS)
    raise InputError(
        f"there is no backbone {name!r}; use one of {names}, "
        "and give any file of your own as its weights (--weights)"
    )
