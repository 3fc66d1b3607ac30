"""VGG (Simonyan and Zisserman, 2015): fc7 before its ReLU, and the last convolution's map."""

from collections.abc import Collection

import flax.linen as nn
from jaxtyping import Array, Float

from one_jax.backbones.backbone import Features, Params, ReadTensor, channels_last
from one_jax.backbones.convolution import Conv, image_by_image, max_pool
from one_jax.backbones.layers import Dense

_CHANNELS = 64, 128, 256, 512, 512
_POOL5 = (512, 7, 7)
_FC_WIDTH = 4096
_EARLY_STAGES = 4


class Vgg(nn.Module):
    """`depths` counts the convolutions of each stage."""

    depths: tuple[int, ...]

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch 224 224 3"]) -> Features:
        x = image_by_image(self, Vgg._early, pixels)
        feature_map = nn.relu(self._stages(x, _EARLY_STAGES, len(_CHANNELS)))
        pool5 = max_pool(feature_map, 2).reshape(len(pixels), -1)
        fc6 = nn.relu(Dense(_FC_WIDTH, name="fc6")(pool5))
        return Features(Dense(_FC_WIDTH, name="fc7")(fc6), feature_map.astype("float32"))

    @nn.nowrap
    def _early(self, pixels: Array) -> Array:
        return max_pool(nn.relu(self._stages(pixels, 0, _EARLY_STAGES)), 2)

    @nn.nowrap
    def _stages(self, x: Array, first: int, stop: int) -> Array:
        """Without the last ReLU."""
        for stage in range(first, stop):
            x = max_pool(nn.relu(x), 2) if stage > first else x
            for layer in range(self.depths[stage]):
                convolution = Conv(_CHANNELS[stage], 3, name=f"conv{stage + 1}_{layer + 1}")
                x = convolution(nn.relu(x) if layer else x)
        return x

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        """Map timm's tensors or torchvision's, which differ in the last two layers."""
        convolutions = self._convolutions(read, "features")
        if "pre_logits.fc1.weight" in names:
            fc6, fc7 = "pre_logits.fc1", "pre_logits.fc2"
            first = read(f"{fc6}.weight", (_FC_WIDTH, *_POOL5))
            second = read(f"{fc7}.weight", (_FC_WIDTH, _FC_WIDTH, 1, 1))[..., 0, 0]
        else:
            fc6, fc7 = "classifier.0", "classifier.3"
            first = read(f"{fc6}.weight", (_FC_WIDTH, 512 * 7 * 7)).reshape(_FC_WIDTH, *_POOL5)
            second = read(f"{fc7}.weight", (_FC_WIDTH, _FC_WIDTH))
        # PyTorch flattens pool5 channels first.
        first = first.transpose(0, 2, 3, 1).reshape(_FC_WIDTH, -1)
        return convolutions | {
            "fc6": {"kernel": first, "bias": read(f"{fc6}.bias", (_FC_WIDTH,))},
            "fc7": {"kernel": second, "bias": read(f"{fc7}.bias", (_FC_WIDTH,))},
        }

    @nn.nowrap
    def _convolutions(self, read: ReadTensor, prefix: str) -> Params:
        params = {}
        position, inputs = 0, 3
        for stage, (channels, count) in enumerate(zip(_CHANNELS, self.depths, strict=True), 1):
            for layer in range(1, count + 1):
                kernel = read(f"{prefix}.{position}.weight", (channels, inputs, 3, 3))
                bias = read(f"{prefix}.{position}.bias", (channels,))
                params[f"conv{stage}_{layer}"] = {"kernel": channels_last(kernel), "bias": bias}
                # Each ReLU and each pooling has a position of its own.
                position, inputs = position + 2, channels
            position += 1
        return params


class VggTrunk(Vgg):
    """The convolutions alone, as NetVLAD takes them. The descriptor is the last one's whole map."""

    @nn.compact
    def __call__(self, pixels: Float[Array, "batch 224 224 3"]) -> Features:
        x = image_by_image(self, Vgg._early, pixels)
        feature_map = self._stages(x, _EARLY_STAGES, len(_CHANNELS)).astype("float32")
        return Features(feature_map.reshape(len(pixels), -1), feature_map)

    @nn.nowrap
    def convert(self, read: ReadTensor, names: Collection[str]) -> Params:
        """Also under pytorch-NetVlad's names, and OpenIBL's."""
        known = (prefix for prefix in ("encoder", "base_model.base") if f"{prefix}.0.bias" in names)
        return self._convolutions(read, next(known, "features"))
