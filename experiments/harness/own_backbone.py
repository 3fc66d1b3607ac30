"""A researcher's own network, with no edit to the package."""

import dataclasses
import functools
import importlib
import runpy
from typing import Any

import jax
import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.errors import InputError
from one_jax.io.cache import cache_key


def names_a_function(backbone: str) -> bool:
    return ":" in backbone


@functools.lru_cache(1)
def import_backbone(name: str) -> Backbone:
    """`FILE.py:NAME` or `MODULE:NAME`: what `adopted` takes, or a function that returns that."""
    source, _, attribute = name.rpartition(":")
    try:
        names = (
            runpy.run_path(source)
            if source.endswith(".py")
            else vars(importlib.import_module(source))
        )
    except (OSError, ImportError, ValueError) as error:
        raise InputError(
            f"cannot load the backbone {name} ({error}); give FILE.py:NAME or MODULE:NAME"
        ) from error
    if attribute not in names:
        raise InputError(f"{source} defines no {attribute}; check the name")
    return adopted(names[attribute]() if callable(names[attribute]) else names[attribute])


def adopted(network: Any) -> Backbone:
    """A `Backbone`, or `(apply, params)`. `apply` may return just vectors, or just maps."""
    if isinstance(network, tuple) and len(network) == 2 and callable(network[0]):
        network = Backbone(apply=network[0], params=network[1])
    if not isinstance(network, Backbone):
        raise InputError(
            f"a {type(network).__name__} is no backbone; give a one_jax.Backbone, or a pair of a "
            "function (params, pixels) and its parameters"
        )
    return dataclasses.replace(network, fingerprint=network.fingerprint or _fingerprint(network))


def _fingerprint(backbone: Backbone) -> str:
    """Of the program and its parameters, so that an edit to either is described anew."""
    pixels = jax.ShapeDtypeStruct((1, backbone.size, backbone.size, 3), np.float32)
    program = jax.jit(backbone.apply).lower(backbone.params, pixels).as_text()
    return cache_key(program, *map(np.asarray, jax.tree.leaves(backbone.params)))
