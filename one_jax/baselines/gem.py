"""GeM (Radenovic, Tolias and Chum, 2018): the generalised mean of a feature map."""

import dataclasses
from typing import Any

from jaxtyping import Array

from one_jax.backbones.backbone import Backbone, Features, features_of

_POWER = 3


def with_gem(backbone: Backbone) -> Backbone:
    """The same network with GeM as its global descriptor. Negative features count as nothing."""

    def apply(params: Any, pixels: Array) -> Features:
        feature_map = features_of(backbone.apply, params, pixels).feature_map
        powers = feature_map.clip(1e-6) ** _POWER
        return Features(powers.mean(axis=(1, 2)) ** (1 / _POWER), feature_map)

    return dataclasses.replace(backbone, apply=apply, name=f"{backbone.name} GeM")
