"""Layers whose products run in their kernel's type, and are always summed in float32."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array


def dense(features: int, name: str) -> nn.Dense:
    return nn.Dense(features, promote_dtype=_keep_types, dot_general=_product, name=name)


def _keep_types(*arrays: Array, dtype: Any) -> tuple[Array, ...]:
    return arrays


def _product(inputs: Array, kernel: Array, axes: Any, precision: Any) -> Array:
    # A CPU's bfloat16 instructions give float32, and XLA uses them only when asked for that.
    return jax.lax.dot_general(
        inputs.astype(kernel.dtype), kernel, axes, precision, preferred_element_type=jnp.float32
    )
