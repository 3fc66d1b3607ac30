"""SPoC (Babenko and Lempitsky, 2015): a feature map summed under a centred Gaussian."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array

from one_jax.backbones.backbone import Backbone, Features, features_of

# A third of the way from the centre to the edge, as a share of the side.
_PRIOR_DEVIATION = 1 / 6


def with_spoc(backbone: Backbone) -> Backbone:
    """The same network with SPoC, before any whitening, as its global descriptor."""

    def apply(params: Any, pixels: Array) -> Features:
        feature_map = features_of(backbone.apply, params, pixels).feature_map
        side = feature_map.shape[1]
        prior = jnp.exp(-jnp.square(((jnp.arange(side) + 0.5) / side - 0.5) / _PRIOR_DEVIATION) / 2)
        prior /= prior.sum()
        return Features(jnp.einsum("h,w,bhwc->bc", prior, prior, feature_map), feature_map)

    return dataclasses.replace(backbone, apply=apply, name=f"{backbone.name} SPoC")
