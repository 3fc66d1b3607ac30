"""DINOv2 (Oquab et al., 2023): the class token, and the patch tokens as the feature map."""

from collections.abc import Collection

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Features, Params, ReadTensor
from one_jax.backbones.layers import Dense, attend, kernel_values
from one_jax.core.crop import cubic_kernel
from one_jax.core.linalg import HIGHEST

PATCH = 14
_HEAD_WIDTH = 64
_TRAINED_GRID = 37
_ATTENTION_INPUTS = ("query", "key", "value")


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


class Block(nn.Module):
    @nn.compact
    def __call__(self, tokens: Array, _: None) -> tuple[Array, Array]:
        width = tokens.shape[-1]
        normal = _layer_norm("norm1")(tokens)
        inputs = [Dense(width, name=name)(normal) for name in _ATTENTION_INPUTS]
        dtype = kernel_values(self.variables["params"]["query"]["kernel"]).dtype
        mixed = attend(*inputs, heads=width // _HEAD_WIDTH, dtype=dtype)
        tokens += Dense(width, name="merge")(mixed)
        hidden = Dense(4 * width, name="fc1")(_layer_norm("norm2")(tokens))
        # GELU by erf, which is faster than the erfc of `nn.gelu`.
        hidden *= (1 + jax.lax.erf(hidden / 2**0.5)) / 2
        tokens += Dense(width, name="fc2")(hidden)
        return tokens, tokens


class DinoV2(nn.Module):
    """`taps` are earlier blocks, as shares of the depth, whose tokens join the last block's."""

    width: int
    depth: int
    taps: tuple[float, ...] = ()

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch size size 3"]) -> Features:
        batch, grid = len(pixels), pixels.shape[1] // PATCH
        patches = pixels.reshape(batch, grid, PATCH, grid, PATCH * 3).swapaxes(2, 3)
        tokens = Dense(self.width, name="patches")(patches.reshape(batch, grid**2, -1))
        zeros = nn.initializers.zeros
        positions = self.param("positions", zeros, (_TRAINED_GRID, _TRAINED_GRID, self.width))
        class_token = self.param("class_token", zeros, (1, 1, self.width))
        tokens += _resize_positions(positions, grid).reshape(grid**2, -1)
        tokens = jnp.concatenate([jnp.tile(class_token, (batch, 1, 1)), tokens], axis=1)
        # One compiled block for all layers keeps start-up short.
        blocks = nn.scan(
            Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=self.depth
        )
        tokens, by_block = blocks(name="blocks")(tokens, None)
        norm = _layer_norm("norm")
        last = norm(tokens)
        earlier = [norm(by_block[max(round(tap * self.depth), 1) - 1, :, 1:]) for tap in self.taps]
        # An earlier block's class token says little yet, so its patches' mean stands in.
        return Features(
            jnp.concatenate([last[:, 0], *(part.mean(axis=1) for part in earlier)], axis=-1),
            jnp.concatenate([last[:, 1:], *earlier], axis=-1).reshape(batch, grid, grid, -1),
        )

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        """Map the tensors of Hugging Face's `Dinov2Model`."""
        width = self.width
        positions = read("embeddings.position_embeddings", (1, _TRAINED_GRID**2 + 1, width))[0]
        patches = "embeddings.patch_embeddings.projection"
        kernel = read(f"{patches}.weight", (width, 3, PATCH, PATCH)).transpose(0, 2, 3, 1)
        blocks = [_convert_block(read, f"encoder.layer.{n}", width) for n in range(self.depth)]
        return {
            "patches": {
                "kernel": kernel.reshape(width, -1),
                "bias": read(f"{patches}.bias", (width,)),
            },
            "class_token": read("embeddings.cls_token", (1, 1, width)) + positions[0],
            "positions": positions[1:].reshape(_TRAINED_GRID, _TRAINED_GRID, width),
            "blocks": jax.tree.map(lambda *layers: np.stack(layers), *blocks),
            "norm": _convert_norm(read, "layernorm", width),
        }


def _resize_positions(positions: Array, grid: int) -> Array:
    """PyTorch's bicubic `interpolate`, which repeats the edge and does not antialias."""
    centres = (jnp.arange(grid) + 0.5) * _TRAINED_GRID / grid - 0.5
    taps = jnp.arange(-2, _TRAINED_GRID + 2)
    weights = cubic_kernel(jnp.abs(taps - centres[:, None]), -0.75)
    weights = jax.ops.segment_sum(weights.T, taps.clip(0, _TRAINED_GRID - 1), _TRAINED_GRID).T
    rows = jnp.einsum("ih,hwd->iwd", weights, positions, precision=HIGHEST)
    return jnp.einsum("jw,iwd->ijd", weights, rows, precision=HIGHEST)


def _convert_norm(read: ReadTensor, name: str, width: int) -> Params:
    return {"scale": read(f"{name}.weight", (width,)), "bias": read(f"{name}.bias", (width,))}


def _convert_block(read: ReadTensor, block: str, width: int) -> Params:
    def linear(name: str, inputs: int, outputs: int) -> Params:
        kernel = read(f"{block}.{name}.weight", (outputs, inputs))
        return {"kernel": kernel, "bias": read(f"{block}.{name}.bias", (outputs,))}

    def scaled(layer: Params, name: str) -> Params:
        # Layer scale follows a linear layer, so it folds into it.
        scale = read(f"{block}.{name}.lambda1", (width,))
        return {"kernel": layer["kernel"] * scale[:, None], "bias": layer["bias"] * scale}

    return {
        "norm1": _convert_norm(read, f"{block}.norm1", width),
        **{n: linear(f"attention.attention.{n}", width, width) for n in _ATTENTION_INPUTS},
        "merge": scaled(linear("attention.output.dense", width, width), "layer_scale1"),
        "norm2": _convert_norm(read, f"{block}.norm2", width),
        "fc1": linear("mlp.fc1", width, 4 * width),
        "fc2": scaled(linear("mlp.fc2", 4 * width, width), "layer_scale2"),
    }
