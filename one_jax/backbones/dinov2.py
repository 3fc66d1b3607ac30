"""DINOv2 (Oquab et al., 2023): the class token, and the patch tokens as the feature map."""

from collections.abc import Collection

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import HIGHEST
from one_jax.backbones.backbone import Features, Params, ReadTensor, channels_last
from one_jax.backbones.layers import dense
from one_jax.regions.crop import cubic_kernel

PATCH = 14
_HEAD_WIDTH = 64
_TRAINED_GRID = 37


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


class Block(nn.Module):
    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        batch, length, width = tokens.shape
        normal = _layer_norm("norm1")(tokens)
        queries, keys, values = (
            dense(width, name)(normal).reshape(batch, length, -1, _HEAD_WIDTH).swapaxes(1, 2)
            for name in ("query", "key", "value")
        )
        logits = jnp.einsum("bhqd,bhkd->bhqk", queries * _HEAD_WIDTH**-0.5, keys)
        shares = jnp.exp(logits - logits.max(axis=-1, keepdims=True))
        mixed = jnp.einsum("bhqk,bhkd->bhqd", shares, values) / shares.sum(axis=-1, keepdims=True)
        tokens += dense(width, "merge")(mixed.swapaxes(1, 2).reshape(tokens.shape))
        hidden = dense(4 * width, "fc1")(_layer_norm("norm2")(tokens))
        return tokens + dense(width, "fc2")(hidden * (1 + jax.lax.erf(hidden * 0.5**0.5)) / 2)


# Traced once for all layers. A scan would be too, but it copies each layer's weights out.
_SharedBlock = nn.jit(Block)


class DinoV2(nn.Module):
    width: int
    depth: int

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch size size 3"]) -> Features:
        batch, grid = len(pixels), pixels.shape[1] // PATCH
        patches = pixels.reshape(batch, grid, PATCH, grid, PATCH * 3).swapaxes(2, 3)
        tokens = dense(self.width, "patches")(patches.reshape(batch, grid**2, -1))
        zeros = nn.initializers.zeros
        positions = self.param("positions", zeros, (_TRAINED_GRID, _TRAINED_GRID, self.width))
        class_token = self.param("class_token", zeros, (1, 1, self.width))
        tokens += _resize_positions(positions, grid).reshape(grid**2, -1)
        tokens = jnp.concatenate([jnp.tile(class_token, (batch, 1, 1)), tokens], axis=1)
        for layer in range(self.depth):
            tokens = _SharedBlock(name=f"block{layer}")(tokens)
        tokens = _layer_norm("norm")(tokens)
        return Features(tokens[:, 0], tokens[:, 1:].reshape(batch, grid, grid, -1))

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        """Map the tensors of Hugging Face's `Dinov2Model`."""
        width = self.width
        positions = read("embeddings.position_embeddings", (1, _TRAINED_GRID**2 + 1, width))[0]
        patches = "embeddings.patch_embeddings.projection"
        kernel = channels_last(read(f"{patches}.weight", (width, 3, PATCH, PATCH)))
        return {
            "patches": {
                "kernel": kernel.reshape(-1, width),
                "bias": read(f"{patches}.bias", (width,)),
            },
            "class_token": read("embeddings.cls_token", (1, 1, width)) + positions[0],
            "positions": positions[1:].reshape(_TRAINED_GRID, _TRAINED_GRID, width),
            **{
                f"block{layer}": _convert_block(read, f"encoder.layer.{layer}", width)
                for layer in range(self.depth)
            },
            "norm": _convert_norm(read, "layernorm", width),
        }


def _resize_positions(positions: Array, grid: int) -> Array:
    """PyTorch's bicubic `interpolate`, which repeats the edge and does not antialias."""
    centres = (jnp.arange(grid) + 0.5) * _TRAINED_GRID / grid - 0.5
    taps = jnp.arange(-2, _TRAINED_GRID + 2)
    weights = cubic_kernel(jnp.abs(taps - centres[:, None]), -0.75)
    extended = jnp.pad(positions, ((2, 2), (2, 2), (0, 0)), mode="edge")
    return jnp.einsum("ih,jw,hwd->ijd", weights, weights, extended, precision=HIGHEST)


def _convert_norm(read: ReadTensor, name: str, width: int) -> Params:
    return {"scale": read(f"{name}.weight", (width,)), "bias": read(f"{name}.bias", (width,))}


def _convert_block(read: ReadTensor, block: str, width: int) -> Params:
    def linear(name: str, inputs: int, outputs: int) -> Params:
        kernel = read(f"{block}.{name}.weight", (outputs, inputs)).T
        return {"kernel": kernel, "bias": read(f"{block}.{name}.bias", (outputs,))}

    def scaled(layer: Params, name: str) -> Params:
        # Layer scale follows a linear layer, so it folds into it.
        scale = read(f"{block}.{name}.lambda1", (width,))
        return {key: value * scale for key, value in layer.items()}

    return {
        "norm1": _convert_norm(read, f"{block}.norm1", width),
        **{n: linear(f"attention.attention.{n}", width, width) for n in ("query", "key", "value")},
        "merge": scaled(linear("attention.output.dense", width, width), "layer_scale1"),
        "norm2": _convert_norm(read, f"{block}.norm2", width),
        "fc1": linear("mlp.fc1", width, 4 * width),
        "fc2": scaled(linear("mlp.fc2", 4 * width, width), "layer_scale2"),
    }
