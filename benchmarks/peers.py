"""The backbones in PyTorch: the tests' oracles and the benchmark's peers."""

from typing import Any

import torch
import transformers
from torch import nn

from one_jax.backbone_specs import find_spec


class Vgg(nn.Module):
    """To fc7 before its ReLU, with torchvision's names for the tensors."""

    def __init__(self, late_layers: int) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 3
        for channels, count in (
            (64, 2),
            (128, 2),
            *((wide, late_layers) for wide in (256, 512, 512)),
        ):
            for _ in range(count):
                self.features.extend([nn.Conv2d(inputs, channels, 3, padding=1), nn.ReLU(True)])
                inputs = channels
            self.features.append(nn.MaxPool2d(2))
        self.classifier = nn.Sequential(
            nn.Linear(512 * 7 * 7, 4096), nn.ReLU(True), nn.Identity(), nn.Linear(4096, 4096)
        )
        for tensor in self.parameters():
            if tensor.ndim > 1:
                nn.init.kaiming_uniform_(tensor, nonlinearity="relu")

    def forward(self, pixels: Any) -> Any:
        return self.classifier(self.features(pixels).flatten(1))


class Pooled(nn.Module):
    """A Hugging Face model's global descriptor."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: Any) -> Any:
        return self.model(pixels).pooler_output.flatten(1)


def published_transformer(name: str) -> Any:
    model = transformers.AutoModel.from_pretrained(find_spec(name).repository)
    return Pooled(getattr(model, "vision_model", model)).eval()


def torch_backbone(name: str) -> Any:
    """With seeded weights."""
    torch.manual_seed(0)
    if name in ("vgg16", "vgg19"):
        return Vgg(3 if name == "vgg16" else 4).eval()
    if name == "resnet50":
        return Pooled(transformers.ResNetModel(transformers.ResNetConfig())).eval()
    if name == "siglip2-base":
        return Pooled(transformers.SiglipVisionModel(transformers.SiglipVisionConfig())).eval()
    # Positions that are made for 224 px spare it resizing them on every call.
    config = transformers.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=224)
    return Pooled(transformers.Dinov2Model(config)).eval()


def fold_batch_norms(model: Any) -> Any:
    """As a deployment would, and as we do."""
    for layer in list(model.modules()):
        if isinstance(getattr(layer, "normalization", None), nn.BatchNorm2d):
            layer.convolution = nn.utils.fuse_conv_bn_eval(layer.convolution, layer.normalization)
            layer.normalization = nn.Identity()
    return model
