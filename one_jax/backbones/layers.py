"""Layers whose products run in their kernel's type, and are always summed in float32."""

import functools
from collections.abc import Collection
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import DictKey
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Params

Heads = Float[Array, "batch tokens width"]

# The byte that stands for a weight of zero, as `Int8` in engine/native/product.h reads it.
_BYTE_ZERO = 64


def with_precision(params: Params, precision: str, spared: Collection[str]) -> Params:
    """Store kernels outside the `spared` layers in `precision`, which they then multiply in.

    A stack of layers is stored as its bits: on a CPU, XLA would widen all of it to slice one.
    """

    def stored(path: tuple[Any, ...], leaf: np.ndarray) -> np.ndarray:
        if path[-1] != DictKey("kernel") or path[0].key in spared or leaf.dtype != np.float32:
            return leaf
        return leaf.astype(jnp.bfloat16).view(np.uint16 if leaf.ndim == 3 else jnp.bfloat16)

    return params if precision == "float32" else jax.tree_util.tree_map_with_path(stored, params)


def in_bytes(blocks: Params) -> Params:
    """Round each row of the kernels to seven bits, with a gain of its own."""

    def rounded(layer: Params) -> Params:
        gain = np.abs(layer["kernel"]).max(axis=-1) / (_BYTE_ZERO - 1)
        steps = layer["kernel"] / np.maximum(gain, np.finfo(np.float32).tiny)[..., None]
        return layer | {"kernel": (steps + (_BYTE_ZERO + 0.5)).astype(np.uint8), "gain": gain}

    return {name: rounded(layer) if "kernel" in layer else layer for name, layer in blocks.items()}


def kernel_values(stored: Array) -> Array:
    if stored.dtype == np.uint8:
        return stored.astype(jnp.float32) - _BYTE_ZERO
    return stored.view(jnp.bfloat16) if stored.dtype == np.uint16 else stored


def product(subscripts: str, left: Array, right: Array, dtype: DTypeLike) -> Array:
    # A CPU's bfloat16 instructions give float32, and XLA uses them only when asked for that.
    multiply = functools.partial(jnp.einsum, subscripts, preferred_element_type=jnp.float32)
    rounded = left.astype(dtype), right.astype(dtype)
    if jax.__version_info__ >= (0, 8, 1):
        return multiply(*rounded)

    # An older XLA gains nothing from those instructions, and fails on some shapes.
    def widened(*parts: Array) -> Array:
        return multiply(*(part.astype(jnp.float32) for part in parts))

    return jax.lax.platform_dependent(*rounded, cpu=widened, default=multiply)


class Dense(nn.Module):
    """The kernel is `[outputs, inputs]`, as published, so loading transposes nothing."""

    features: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        stored = self.param("kernel", nn.initializers.zeros, (self.features, x.shape[-1]))
        kernel = kernel_values(stored)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        sums = product("...i,oi->...o", x, kernel, kernel.dtype)
        return sums * self.get_variable("params", "gain", 1) + bias


def attend(queries: Heads, keys: Heads, values: Heads, *, heads: int, dtype: DTypeLike) -> Heads:
    """Scaled dot-product attention, with the heads side by side on the last axis."""
    in_turn = functools.partial(attend_in_turn, heads=heads, dtype=dtype)
    at_once = functools.partial(attend_at_once, heads=heads, dtype=dtype)
    return jax.lax.platform_dependent(queries, keys, values, cpu=in_turn, default=at_once)


def attend_in_turn(*inputs: Heads, heads: int, dtype: DTypeLike) -> Heads:
    """One head's logits stay in a CPU's cache, and nothing is transposed."""
    parts = zip(*(jnp.split(part, heads, axis=-1) for part in inputs), strict=True)
    return jnp.concatenate([_one_head(*head, dtype=dtype) for head in parts], axis=-1)


def attend_at_once(*inputs: Heads, heads: int, dtype: DTypeLike) -> Heads:
    each_head = jax.vmap(functools.partial(_one_head, dtype=dtype), in_axes=2, out_axes=2)
    mixed = each_head(*(part.reshape(*part.shape[:2], heads, -1) for part in inputs))
    return mixed.reshape(inputs[0].shape)


@functools.partial(jax.jit, static_argnames="dtype")
def _one_head(queries: Array, keys: Array, values: Array, *, dtype: DTypeLike) -> Array:
    logits = product("bqd,bkd->bqk", queries * queries.shape[-1] ** -0.5, keys, dtype)
    shares = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
    # A column of ones makes the product sum the shares as well.
    extended = jnp.pad(values, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    mixed = product("bqk,bkd->bqd", shares, extended, dtype)
    return mixed[..., :-1] / mixed[..., -1:]
