"""NetVLAD (Arandjelovic et al., 2016): VLAD with soft assignment, over VGG-16's conv5_3."""

import math
import os
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.backbone_specs import VGG16_TRUNK
from one_jax.backbones.backbone import Backbone
from one_jax.backbones.published import Network
from one_jax.core.linalg import matmul, unit_length
from one_jax.engine.kmeans import fit_kmeans
from one_jax.errors import InputError
from one_jax.io.weights import load_network, read_tensors

CLUSTERS = 64
# The paper sharpens the assignment until the nearest centre is typically this much likelier
# than the next.
_ODDS = 100
# What pytorch-NetVlad and OpenIBL call the layer.
_PREFIXES = "pool", "net_vlad"


class NetVlad(NamedTuple):
    centres: Float[Tensor, "clusters dim"]
    weights: Float[Tensor, "clusters dim"]
    biases: Float[Tensor, " clusters"]


def load_trunk(weights: str | os.PathLike[str] | None = None) -> Backbone:
    """Its descriptor is the whole of conv5_3, before the ReLU. By default it is ImageNet's."""
    return load_network(Network(VGG16_TRUNK), weights)


def read_netvlad(weights: str | os.PathLike[str]) -> NetVlad:
    """A trained layer, from the safetensors file that also holds its trunk."""
    for prefix in _PREFIXES:
        names = [f"{prefix}.{name}" for name in ("centroids", "conv.weight", "conv.bias")]
        centres, kernel, biases = read_tensors(weights, names)
        if centres is not None and kernel is not None and kernel.shape == (*centres.shape, 1, 1):
            zeros = np.zeros(len(centres), np.float32)
            return NetVlad(centres, kernel[..., 0, 0], zeros if biases is None else biases)
    raise InputError(
        f"{weights} has no NetVLAD layer; give a file with pool.centroids and pool.conv.weight, "
        "or leave it out for an untrained layer"
    )


def untrained_netvlad(key: Array, cells: Float[Tensor, "count dim"]) -> NetVlad:
    """As the paper starts its training: k-means, with an assignment that mimics plain VLAD's."""
    cells = unit_length(cells)
    centres = fit_kmeans(key, cells, clusters=min(CLUSTERS, len(cells)))
    lengths = jnp.square(centres).sum(axis=1)
    nearest, second = jax.lax.top_k(2 * matmul(cells, centres.T) - lengths, 2)[0].T
    sharpness = math.log(_ODDS) / jnp.maximum((nearest - second).mean(), 1e-6)
    return NetVlad(centres, 2 * sharpness * centres, -sharpness * lengths)


@jax.jit
def encode_netvlad(layer: NetVlad, cells: Float[Tensor, "cells dim"]) -> Float[Array, " vlad"]:
    """Each centre's summed residuals, normalised one by one and then together."""
    cells = unit_length(jnp.asarray(cells, jnp.float32))
    shares = jax.nn.softmax(matmul(cells, layer.weights.T) + layer.biases)
    residuals = matmul(shares.T, cells) - shares.sum(axis=0)[:, None] * layer.centres
    return unit_length(unit_length(residuals).ravel())
