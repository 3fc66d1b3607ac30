"""AlexNet in torchvision's form (Krizhevsky, 2014): fc7 before its ReLU, and conv5's map."""

from collections.abc import Collection

import flax.linen as nn
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Features, Params, ReadTensor, channels_last
from one_jax.backbones.convolution import Conv
from one_jax.backbones.layers import Dense

# Each convolution's position in torchvision's list of layers, its channels and its side.
_CONVOLUTIONS = (0, 64, 11), (3, 192, 5), (6, 384, 3), (8, 256, 3), (10, 256, 3)
_POOL5 = (256, 6, 6)
_FC_WIDTH = 4096


class AlexNet(nn.Module):
    @nn.compact
    def __call__(self, pixels: Float[Array, "batch 224 224 3"]) -> Features:
        x = nn.relu(nn.Conv(64, (11, 11), strides=4, padding=2, name="conv1")(pixels))
        for number, (_, channels, side) in enumerate(_CONVOLUTIONS[1:], start=2):
            x = _pooled(x) if number <= 3 else x
            x = nn.relu(Conv(channels, side, name=f"conv{number}")(x))
        fc6 = nn.relu(Dense(_FC_WIDTH, name="fc6")(_pooled(x).reshape(len(x), -1)))
        return Features(Dense(_FC_WIDTH, name="fc7")(fc6), x.astype("float32"))

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        kernels, inputs = {}, 3
        for number, (position, channels, side) in enumerate(_CONVOLUTIONS, start=1):
            kernel = read(f"features.{position}.weight", (channels, inputs, side, side))
            kernels[f"conv{number}"] = channels_last(kernel), f"features.{position}", channels
            inputs = channels
        # PyTorch flattens pool5 channels first.
        fc6 = read("classifier.1.weight", (_FC_WIDTH, 256 * 6 * 6)).reshape(_FC_WIDTH, *_POOL5)
        kernels["fc6"] = fc6.transpose(0, 2, 3, 1).reshape(_FC_WIDTH, -1), "classifier.1", _FC_WIDTH
        kernels["fc7"] = read("classifier.4.weight", (_FC_WIDTH,) * 2), "classifier.4", _FC_WIDTH
        return {
            layer: {"kernel": kernel, "bias": read(f"{source}.bias", (width,))}
            for layer, (kernel, source, width) in kernels.items()
        }


def _pooled(x: Array) -> Array:
    return nn.max_pool(x, (3, 3), strides=(2, 2))
