"""Layers against NumPy. They need no other oracle, so they also run on the oldest JAX."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

from one_jax.backbones.layers import Dense, attend_at_once, attend_in_turn


@pytest.mark.parametrize("leading", [(5,), (2, 257), (2, 1), (2, 4, 4)])
def test_a_bfloat16_layer_rounds_its_inputs_and_sums_in_float32(leading):
    rng = np.random.default_rng(0)
    inputs, kernel = (rng.normal(size=(*shape, 96)).astype("f4") for shape in (leading, (48,)))
    params = {"kernel": kernel.astype(jnp.bfloat16), "bias": np.ones(48, "f4")}
    expected = inputs.astype(jnp.bfloat16).astype(float) @ params["kernel"].astype(float).T + 1
    sums = jax.jit(Dense(48).apply)({"params": params}, inputs)
    np.testing.assert_allclose(sums, expected, atol=1e-4)


@pytest.mark.parametrize("attend", [attend_at_once, attend_in_turn])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 0.02)])
def test_attention(attend, dtype, tolerance):
    inputs = np.random.default_rng(0).normal(size=(3, 2, 257, 192)).astype(np.float32)
    queries, keys, values = inputs.astype(float).reshape(3, 2, 257, 3, 64)
    shares = softmax(np.einsum("bqhd,bkhd->bhqk", queries, keys) / 8, axis=-1)
    expected = np.einsum("bhqk,bkhd->bqhd", shares, values).reshape(2, 257, 192)
    # As `embed` sets it.
    with jax.default_matmul_precision("highest" if dtype == "float32" else "default"):
        mixed = jax.jit(functools.partial(attend, heads=3, dtype=dtype))(*inputs)
    np.testing.assert_allclose(mixed, expected, atol=tolerance)
