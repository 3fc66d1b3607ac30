"""A published network: the Flax module that a spec names."""

import importlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jaxtyping import Array

from one_jax.backbone_specs import BackboneSpec, find_spec
from one_jax.backbones.backbone import Features, Params
from one_jax.errors import InputError
from one_jax.settings import check_taps


@dataclass(frozen=True)
class Network:
    """A backbone's `apply`. Equal networks share their compiled programs."""

    spec: BackboneSpec
    taps: tuple[float, ...] = ()

    @property
    def module(self) -> Any:
        file, _, name = self.spec.architecture.partition(".")
        architecture = getattr(importlib.import_module(f"one_jax.backbones.{file}"), name)
        return architecture(*self.spec.shape, **({"taps": self.taps} if self.taps else {}))

    def __call__(self, params: Params, pixels: Array) -> Features:
        return Features(*self.module.apply({"params": params}, pixels))


def find_network(name: str, taps: Sequence[float] = (), size: int = 224) -> Network:
    spec = find_spec(name)
    check_taps(spec.name, taps)
    if size not in spec.sizes:
        nearest = min(spec.sizes, key=lambda allowed: abs(allowed - size))
        raise InputError(f"{spec.name} cannot take image_size={size}; use {nearest}")
    return Network(spec, tuple(taps))
