"""ResNet-50 v1.5 (He et al., 2016): the last feature map, and its mean."""

from collections.abc import Collection

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Features, Params, ReadTensor, channels_last
from one_jax.backbones.convolution import Conv, image_by_image, max_pool

_STAGES = ((64, 3), (128, 4), (256, 6), (512, 3))  # bottleneck channels, blocks
_EXPANSION = 4
_EARLY_STAGES = 2
_BATCH_NORM_EPSILON = 1e-5


class Bottleneck(nn.Module):
    channels: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        outputs = self.channels * _EXPANSION
        # Elsewhere each convolution's output is rounded, and the running sum cannot afford it too.
        if jax.default_backend() == "cpu":
            # Without the barrier, each block would add up all the earlier ones again.
            dtype = self.variables["params"]["reduce"]["kernel"].dtype
            x = jax.lax.optimization_barrier(x.astype(dtype))
        y = nn.relu(Conv(self.channels, 1, 1, name="reduce")(x))
        y = nn.relu(Conv(self.channels, 3, self.stride, name="mix")(y))
        if x.shape[-1] != outputs:
            x = Conv(outputs, 1, self.stride, name="shortcut")(x)
        return nn.relu(x.astype(np.float32) + Conv(outputs, 1, 1, name="expand")(y))


class ResNet50(nn.Module):
    @nn.compact
    def __call__(self, pixels: Float[Array, "batch size size 3"]) -> Features:
        x = image_by_image(self, ResNet50._early, pixels)
        x = self._stages(x, range(_EARLY_STAGES, len(_STAGES)))
        return Features(x.mean(axis=(1, 2)), x)

    @nn.nowrap
    def _early(self, pixels: Array) -> Array:
        x = nn.relu(max_pool(Conv(64, 7, 2, name="stem")(pixels), 3))
        return self._stages(x, range(_EARLY_STAGES))

    @nn.nowrap
    def _stages(self, x: Array, stages: range) -> Array:
        for stage in stages:
            channels, count = _STAGES[stage]
            for block in range(count):
                stride = 2 if stage and not block else 1
                x = Bottleneck(channels, stride, name=f"block{stage}_{block}")(x)
        return x

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        """Map the tensors of Hugging Face's `ResNetModel`, with or without its classifier."""
        root = "resnet." if any(name.startswith("resnet.") for name in names) else ""
        params = {"stem": _fold(read, f"{root}embedder.embedder", 3, 64, 7)}
        inputs = 64
        for stage, (channels, count) in enumerate(_STAGES):
            outputs = channels * _EXPANSION
            for block in range(count):
                source = f"{root}encoder.stages.{stage}.layers.{block}"
                layers = {
                    "reduce": _fold(read, f"{source}.layer.0", inputs, channels, 1),
                    "mix": _fold(read, f"{source}.layer.1", channels, channels, 3),
                    "expand": _fold(read, f"{source}.layer.2", channels, outputs, 1),
                }
                if inputs != outputs:
                    layers["shortcut"] = _fold(read, f"{source}.shortcut", inputs, outputs, 1)
                params[f"block{stage}_{block}"], inputs = layers, outputs
        return params


def _fold(read: ReadTensor, name: str, inputs: int, outputs: int, side: int) -> Params:
    """A convolution with the batch normalisation that follows it folded in."""
    kernel = channels_last(read(f"{name}.convolution.weight", (outputs, inputs, side, side)))
    weight, bias, mean, variance = (
        read(f"{name}.normalization.{part}", (outputs,))
        for part in ("weight", "bias", "running_mean", "running_var")
    )
    scale = weight / np.sqrt(variance + _BATCH_NORM_EPSILON)
    return {"kernel": kernel * scale, "bias": bias - mean * scale}
