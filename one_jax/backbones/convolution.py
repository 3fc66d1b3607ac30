"""Convolution, as matrix products wherever that is faster.

On a CPU, XLA's own convolution never uses bfloat16 instructions, and its matrix product does.
Winograd's F(2x2, 3x3) (Lavin and Gray, 2016) makes a 3x3 convolution 16 products, with 2.25 times
fewer multiplications.
"""

import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Params
from one_jax.backbones.layers import product
from one_jax.engine.blocks import round_up
from one_jax.engine.native import calls as native

_KERNEL_TRANSFORM = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
# With fewer channels, the transforms cost more than they save.
_CHANNEL_MULTIPLE = 64
# A map this wide leaves the cache, unless it is taken a few rows at a time.
_BANDED_WIDTH, _BAND_ROWS = 200, 4


class Conv(nn.Module):
    """Takes Winograd's way if `with_winograd` has added its kernels to the parameters."""

    features: int
    side: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width channels"]) -> Array:
        shape = self.side, self.side, x.shape[-1], self.features
        kernel = self.param("kernel", nn.initializers.zeros, shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        x = x.astype(kernel.dtype)
        if jax.default_backend() != "cpu":
            # cuDNN uses tensor cores, and adds the bias and ReLU, only if all have one type.
            return _convolve(x, kernel, self.stride, x.dtype) + bias.astype(x.dtype)
        parts: Array | list[Array] | None = self.get_variable("params", "winograd")
        if parts is not None and self.stride == 1:
            if isinstance(parts, list):
                return bias + _winograd(x, parts)
            # Parameters that were packed on another kind of machine are of no use here.
            if native.runs_networks(x, parts) and parts.shape[3] == native.lanes():
                return native.in_place_of(_directly, _natively)(x, kernel, parts, bias)
        if parts is not None or self.side == 1:
            return bias + _mix_channels(_windows(x, self.side, self.stride), kernel)
        return bias + _convolve(x, kernel, self.stride, jnp.float32)


def image_by_image(module: nn.Module, layers: Callable[[Any, Array], Array], x: Array) -> Array:
    """On a CPU, one image's wide maps stay in cache, where a batch's would not.

    Later layers take the whole batch, since there it is the weights that are large.
    """
    if jax.default_backend() != "cpu":
        return layers(module, x)
    in_turn = nn.scan(
        lambda module, _, image: (None, layers(module, image[None])[0]),
        variable_broadcast="params",
        split_rngs={"params": False},
    )
    return in_turn(module, None, x)[1]


def max_pool(x: Array, side: int) -> Array:
    """With a stride of 2. Unlike `nn.max_pool`, this fuses with the steps around it."""
    (_, height, width, _), margin = x.shape, ((side - 1) // 2,) * 2
    padded = jnp.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=-jnp.inf)
    pairs = padded.reshape(len(x), -1, 2, padded.shape[2] // 2, 2, x.shape[-1])
    shifted = (pairs[:, i // 2 :, i % 2, j // 2 :, j % 2] for i, j in np.ndindex(side, side))
    return functools.reduce(jnp.maximum, (part[:, : height // 2, : width // 2] for part in shifted))


def with_winograd(params: Params, precision: str, spared: Collection[str] = ()) -> Params:
    """Add the 16 transformed kernels beside each 3x3 one, in `precision` unless it is `spared`."""
    if "kernel" not in params:
        return {
            name: with_winograd(part, "float32" if name in spared else precision)
            if isinstance(part, dict)
            else part
            for name, part in params.items()
        }
    kernel = params["kernel"]
    if kernel.shape[:2] != (3, 3) or kernel.shape[2] % _CHANNEL_MULTIPLE:
        return params
    parts = np.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM) @ kernel.reshape(9, -1)
    parts = parts.reshape(-1, *kernel.shape[2:]).astype(jnp.dtype(precision))
    packs = native.runs_networks(parts)
    return params | {"winograd": native.pack_winograd(parts) if packs else list(parts)}


def _directly(x: Array, kernel: Array, _packed: Array, bias: Array) -> Array:
    return bias + _mix_channels(_windows(x, 3, 1), kernel)


def _natively(x: Array, _kernel: Array, packed: Array, bias: Array) -> Array:
    return native.winograd(x, packed, bias)


def _convolve(x: Array, kernel: Array, stride: int, output: DTypeLike) -> Array:
    margins = [(len(kernel) // 2,) * 2] * 2
    layout = "NHWC", "HWIO", "NHWC"
    return jax.lax.conv_general_dilated(
        x, kernel, (stride,) * 2, margins, dimension_numbers=layout, preferred_element_type=output
    )


def _mix_channels(x: Array, kernel: Array) -> Array:
    inputs = x.shape[-1]
    mixed = product("ni,io->no", x.reshape(-1, inputs), kernel.reshape(inputs, -1), kernel.dtype)
    return mixed.reshape(*x.shape[:-1], -1)


def _windows(x: Array, side: int, stride: int) -> Array:
    """The pixels under the kernel at each place, side by side on the last axis."""
    (_, height, width, _), margin = x.shape, (side // 2,) * 2
    padded = jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), margin, margin, (0, 0))))
    places = np.ndindex(side, side)
    shifted = [padded[:, i : i + height : stride, j : j + width : stride] for i, j in places]
    return jnp.concatenate(shifted, axis=-1)


@jax.jit
def _winograd(x: Array, kernels: Sequence[Array]) -> Array:
    batch, height, width, _ = x.shape
    band = _BAND_ROWS if width >= _BANDED_WIDTH else round_up(height, 2)
    margins = (0, 0), (1, 1 + -height % band), (1, 1 + width % 2), (0, 0)
    # Without the barrier, XLA would compute the previous layer anew for each of the 16 products.
    padded = jax.lax.optimization_barrier(jnp.pad(x, margins))
    if band >= height:
        return _winograd_tiles(padded, kernels)[:, :height, :width]

    def band_at(top: Array) -> Array:
        return _winograd_tiles(jax.lax.dynamic_slice_in_dim(padded, top, band + 2, 1), kernels)

    bands = jax.lax.map(band_at, jnp.arange(0, height, band))
    return bands.swapaxes(0, 1).reshape(batch, -1, *bands.shape[3:])[:, :height, :width]


def _winograd_tiles(padded: Array, kernels: Sequence[Array]) -> Array:
    """Each 4x4 tile, overlapping its neighbours by half, gives 2x2 outputs."""
    batch, rows, columns = len(padded), padded.shape[1] // 2 - 1, padded.shape[2] // 2 - 1
    pairs = padded.reshape(batch, rows + 1, 2, columns + 1, 2, -1)

    def tile_pixel(i: int, j: int) -> Array:
        return pairs[:, i // 2 :, i % 2, j // 2 :, j % 2][:, :rows, :columns].astype(jnp.float32)

    tiles = [[tile_pixel(i, j) for j in range(4)] for i in range(4)]
    inputs = [_into(column) for column in zip(*map(_into, tiles), strict=True)]
    mixed = [[_mix_channels(inputs[j][i], kernels[4 * i + j]) for j in range(4)] for i in range(4)]
    outputs = [_out_of(column) for column in zip(*map(_out_of, mixed), strict=True)]
    squares = jnp.stack([jnp.stack([outputs[j][i] for j in (0, 1)], 3) for i in (0, 1)], 2)
    return squares.reshape(batch, 2 * rows, 2 * columns, -1)


def _into(a: Sequence[Array]) -> list[Array]:
    return [a[0] - a[2], a[1] + a[2], a[2] - a[1], a[1] - a[3]]


def _out_of(m: Sequence[Array]) -> list[Array]:
    return [m[0] + m[1] + m[2], m[1] - m[2] - m[3]]
