"""The vision transformer of DINOv2 (Oquab et al., 2023) and of SigLIP 2 (Tschannen et al., 2025).

DINOv2's descriptor is its class token. SigLIP has none, and pools its patches by attention, into
the space that its text tower shares.
"""

import functools
from collections.abc import Collection
from typing import cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.backbones import vit_layouts
from one_jax.backbones.backbone import Features, Params, ReadTensor
from one_jax.backbones.layers import Dense, attend, kernel_values
from one_jax.core.crop import cubic_kernel
from one_jax.core.linalg import HIGHEST
from one_jax.engine.native import calls as native

TEXT_TOKENS = 64
_HEAD_WIDTH = 64


class Block(nn.Module):
    tanh_gelu: bool

    @nn.compact
    def __call__(self, tokens: Array) -> Array:
        normal = _layer_norm("norm1")(tokens)
        tokens += _attention(self, normal, normal)
        return tokens + _perceptron(tokens, self.tanh_gelu)


class AttentionPool(nn.Module):
    """One learnt query attends to all the patches."""

    @nn.compact
    def __call__(self, tokens: Float[Array, "batch tokens width"]) -> Float[Array, "batch width"]:
        probe = self.param("probe", nn.initializers.zeros, (1, 1, tokens.shape[-1]))
        pooled = _attention(self, jnp.tile(probe, (len(tokens), 1, 1)), tokens)
        return (pooled + _perceptron(pooled, tanh_gelu=True))[:, 0]


class ViT(nn.Module):
    """Patch tokens are the feature map.

    Attributes:
        width: of a token.
        depth: how many blocks there are.
        patch: the side of a patch, in pixels.
        trained_grid: patches a side that the position embeddings were learnt for.
        registers: tokens that follow the class token, and stand for no patch.
        siglip: whether it has SigLIP's pooling and activation, in place of DINOv2's.
        taps: earlier blocks, as shares of the depth, whose tokens join the last block's.
    """

    width: int
    depth: int
    patch: int = 14
    trained_grid: int = 37
    registers: int = 0
    siglip: bool = False
    taps: tuple[float, ...] = ()

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch size size 3"]) -> Features:
        batch, grid, zeros = len(pixels), pixels.shape[1] // self.patch, nn.initializers.zeros
        patches = pixels.reshape(batch, grid, self.patch, grid, self.patch * 3).swapaxes(2, 3)
        tokens = Dense(self.width, name="patches")(patches.reshape(batch, grid**2, -1))
        positions = self.param("positions", zeros, (*(self.trained_grid,) * 2, self.width))
        tokens += _resized(positions, grid, antialias=self.registers > 0).reshape(grid**2, -1)
        if leading := 0 if self.siglip else 1 + self.registers:
            extra = self.param("class_token", zeros, (1, leading, self.width))
            tokens = jnp.concatenate([jnp.tile(extra, (batch, 1, 1)), tokens], axis=1)
        kept = self.depth - 1, *(max(round(tap * self.depth), 1) - 1 for tap in self.taps)
        norm = _layer_norm("norm")
        last, *tapped = map(norm, _blocks(self, tokens, kept, tanh_gelu=self.siglip))
        whole = AttentionPool(name="pool")(last) if self.siglip else last[:, 0]
        earlier = [block[:, leading:] for block in tapped]
        # An earlier block's class token says little yet, so its patches' mean stands in.
        return Features(
            jnp.concatenate([whole, *(part.mean(axis=1) for part in earlier)], axis=-1),
            jnp.concatenate([last[:, leading:], *earlier], axis=-1).reshape(batch, grid, grid, -1),
        )

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        layout = vit_layouts.Layout(read, self.width, self.depth)
        if self.siglip:
            return layout.siglip_vision(self.patch, self.trained_grid)
        return layout.dinov2(self.patch, self.trained_grid, self.registers)


class TextTower(nn.Module):
    """SigLIP's. It takes the tokens' embeddings, whose table is too large to hold."""

    width: int
    depth: int

    @nn.compact
    def __call__(self, tokens: Float[Array, "batch tokens width"]) -> Float[Array, "batch width"]:
        tokens += self.param("positions", nn.initializers.zeros, (TEXT_TOKENS, self.width))
        [tokens] = _blocks(self, tokens, (self.depth - 1,), tanh_gelu=True)
        return Dense(self.width, name="head")(_layer_norm("norm")(tokens[:, -1]))

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        return vit_layouts.Layout(read, self.width, self.depth).siglip_text(TEXT_TOKENS)


def _blocks(
    module: nn.Module, tokens: Array, kept: tuple[int, ...], tanh_gelu: bool
) -> Float[Array, "kept batch tokens width"]:
    """The tokens after each of the `kept` blocks."""

    def one_block(tokens: Array, params: Params) -> tuple[Array, Array]:
        after = cast(Array, Block(tanh_gelu, parent=None).apply({"params": params}, tokens))
        return after, after

    def all_blocks(blocks: Params, tokens: Array) -> Array:
        # One compiled block for all layers keeps start-up short.
        by_block = jax.lax.scan(one_block, tokens, blocks)[1]
        return jnp.stack([by_block[block] for block in kept])

    blocks: Params = module.get_variable("params", "blocks")
    if not native.runs_networks(*(part["kernel"] for part in blocks.values() if "kernel" in part)):
        return all_blocks(blocks, tokens)
    fused = functools.partial(native.transformer_blocks, kept=kept, tanh_gelu=tanh_gelu)
    return native.in_place_of(all_blocks, fused)(blocks, tokens)


def _attention(module: nn.Module, asking: Array, tokens: Array) -> Array:
    width, sources = tokens.shape[-1], {"query": asking, "key": tokens, "value": tokens}
    inputs = [Dense(width, name=name)(source) for name, source in sources.items()]
    dtype = kernel_values(module.variables["params"]["query"]["kernel"]).dtype
    return Dense(width, name="merge")(attend(*inputs, heads=width // _HEAD_WIDTH, dtype=dtype))


def _perceptron(tokens: Array, tanh_gelu: bool) -> Array:
    hidden = Dense(4 * tokens.shape[-1], name="fc1")(_layer_norm("norm2")(tokens))
    # The exact GELU by erf, which is faster than the erfc of `nn.gelu`.
    hidden = nn.gelu(hidden) if tanh_gelu else hidden * ((1 + jax.lax.erf(hidden / 2**0.5)) / 2)
    return Dense(tokens.shape[-1], name="fc2")(hidden)


def _layer_norm(name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=1e-6, use_fast_variance=False, name=name)


def _resized(positions: Array, grid: int, antialias: bool) -> Array:
    """PyTorch's bicubic `interpolate`, which has another kernel and edge when it antialiases."""
    if (trained := len(positions)) == grid:
        return positions
    if antialias:
        return jax.image.resize(positions, (grid, grid, positions.shape[-1]), "cubic")
    centres = (jnp.arange(grid) + 0.5) * trained / grid - 0.5
    taps = jnp.arange(-2, trained + 2)
    weights = cubic_kernel(jnp.abs(taps - centres[:, None]), -0.75)
    weights = jax.ops.segment_sum(weights.T, taps.clip(0, trained - 1), trained).T
    rows = jnp.einsum("ih,hwd->iwd", weights, positions, precision=HIGHEST)
    return jnp.einsum("jw,iwd->ijd", weights, rows, precision=HIGHEST)
