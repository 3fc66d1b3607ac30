"""Each network against PyTorch."""

from collections import OrderedDict

import jax
import numpy as np
import pytest
import skimage.data
import torch
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn

import one_jax as oj
from benchmarks.peers import torch_backbone
from benchmarks.photographs import seeded_backbone
from one_jax.backbone_specs import SIGLIP, SPECS, VGG16_TRUNK, find_spec
from one_jax.backbones.backbone import embed
from one_jax.backbones.published import Network, find_network
from one_jax.baselines.netvlad import encode_netvlad, read_netvlad
from one_jax.core.linalg import unit_length
from one_jax.engine.native import calls as native
from one_jax.io.text import TextEncoder
from one_jax.io.weights import load_network
from tests.tiny import photo


def pixels(size=224, count=1):
    return np.stack([photo(scene, size=(size, size)) for scene in range(count)])


def as_torch(images):
    normalised = (images / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return torch.tensor(normalised, dtype=torch.float32).permute(0, 3, 1, 2)


def relative_error(found, expected):
    return np.linalg.norm(found - expected.detach().numpy()) / expected.detach().norm().item()


def published(name, **options):
    try:
        return oj.load_backbone(name, **options)
    except oj.InputError as error:
        pytest.skip(f"needs published weights: {error}")


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("dinov2-small", 224),
        ("dinov2-small", 98),
        ("dinov2-base", 112),
        ("dinov2-registers-small", 224),
        ("resnet50", 224),
    ],
)
def test_published_weights_match_pytorch(name, size):
    backbone, images = published(name, precision="float32", image_size=size), pixels(size, 2)
    peer = transformers.AutoModel.from_pretrained(find_spec(name).repository).eval()
    with torch.inference_mode():
        expected = peer(as_torch(images))
    descriptor, feature_map = jax.jit(embed)(backbone, images)
    hidden = expected.last_hidden_state
    cells = (
        hidden[:, -((size // 14) ** 2) :] if hidden.ndim == 3 else hidden.flatten(2).transpose(1, 2)
    )
    assert relative_error(descriptor, expected.pooler_output.flatten(1)) < 1e-4
    assert relative_error(feature_map.reshape(cells.shape), cells) < 1e-4


def test_both_towers_of_siglip_match_pytorch():
    backbone, images = published("siglip2-base", precision="float32"), pixels()
    peer = transformers.AutoModel.from_pretrained(SIGLIP.repository).eval()
    texts = ["A red  Barn in snow", "ein Häuschen im Schnee", "雪中的红色谷仓", "very long " * 5000]
    tokenizer = transformers.AutoTokenizer.from_pretrained(SIGLIP.repository)
    plain = [" ".join(text.lower().split()) for text in texts]
    ids = tokenizer(plain, padding="max_length", max_length=64, truncation=True)["input_ids"]
    with torch.inference_mode():
        seen = peer.vision_model(torch.tensor(images / 127.5 - 1).float().permute(0, 3, 1, 2))
        read = nn.functional.normalize(peer.text_model(torch.tensor(ids)).pooler_output)
    descriptor, feature_map = jax.jit(embed)(backbone, images)
    assert relative_error(descriptor, seen.pooler_output) < 1e-4
    assert relative_error(feature_map.reshape(1, 196, -1), seen.last_hidden_state) < 1e-4
    encoder = TextEncoder(precision="float32")
    assert list(map(encoder.tokens, texts)) == ids
    assert relative_error(encoder(texts), read) < 1e-4
    with pytest.raises(oj.InputError, match="no words"):
        encoder([" \n"])


def test_taps_are_earlier_blocks_under_the_last_norm():
    backbone = published("dinov2-small", precision="float32", image_size=98, taps=(0.5, 0.67))
    peer = transformers.AutoModel.from_pretrained("facebook/dinov2-small").eval()
    states = peer(as_torch(pixels(98)), output_hidden_states=True).hidden_states
    last, *earlier = (peer.layernorm(states[block]) for block in (12, 6, 8))
    descriptor, feature_map = jax.jit(embed)(backbone, pixels(98))
    means = [state[:, 1:].mean(dim=1) for state in earlier]
    assert relative_error(descriptor, torch.cat([last[:, 0], *means], dim=-1)) < 1e-4
    cells = torch.cat([last, *earlier], dim=-1)[:, 1:]
    assert relative_error(feature_map.reshape(cells.shape), cells) < 1e-4


@pytest.mark.parametrize("layout", ["torchvision", "timm"])
def test_vgg19_with_seeded_weights_matches_pytorch(layout, tmp_path):
    peer = torch_backbone("vgg19")
    tensors = peer.state_dict()
    if layout == "timm":
        for old, new, shape in (("0", "fc1", (512, 7, 7)), ("3", "fc2", (4096, 1, 1))):
            kernel = tensors.pop(f"classifier.{old}.weight").reshape(4096, *shape)
            tensors[f"pre_logits.{new}.weight"] = kernel
            tensors[f"pre_logits.{new}.bias"] = tensors.pop(f"classifier.{old}.bias")
    save_file(tensors, file := tmp_path / "model.safetensors")
    backbone = oj.load_backbone("vgg19", weights=tmp_path, precision="float32")
    file.unlink()
    descriptor, feature_map = jax.jit(embed)(backbone, pixels())
    assert descriptor.min() < 0
    assert relative_error(descriptor, peer(as_torch(pixels()))) < 1e-4
    conv5_4 = peer.features[:-1](as_torch(pixels())).permute(0, 2, 3, 1)
    assert relative_error(feature_map, conv5_4) < 1e-4


def test_published_vgg16_matches_pytorch():
    backbone, peer = published("vgg16", precision="float32"), torch_backbone("vgg16")
    tensors = load_file(hf_hub_download("timm/vgg16.tv_in1k", "model.safetensors"))
    for ours, theirs in ("classifier.0", "pre_logits.fc1"), ("classifier.3", "pre_logits.fc2"):
        tensors[f"{ours}.weight"] = tensors[f"{theirs}.weight"].flatten(1)
        tensors[f"{ours}.bias"] = tensors[f"{theirs}.bias"]
    assert not peer.load_state_dict(tensors, strict=False).missing_keys
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).resize((224, 224)))[None]
    descriptor = jax.jit(embed)(backbone, cat).descriptor
    assert relative_error(descriptor, peer(as_torch(cat))) < 1e-4
    logits = tensors["head.fc.weight"].numpy() @ descriptor[0].clip(0)
    assert 281 <= logits.argmax() <= 285  # ImageNet's cats


def test_alexnet_with_seeded_weights_matches_pytorch(tmp_path):
    torch.manual_seed(0)
    relu, pool = nn.ReLU(), nn.MaxPool2d(3, 2)
    features = nn.Sequential(
        *(nn.Conv2d(3, 64, 11, 4, 2), relu, pool, nn.Conv2d(64, 192, 5, 1, 2), relu, pool),
        *(nn.Conv2d(192, 384, 3, 1, 1), relu, nn.Conv2d(384, 256, 3, 1, 1), relu),
        *(nn.Conv2d(256, 256, 3, 1, 1), relu, pool),
    )
    head = nn.Sequential(nn.Flatten(), nn.Linear(9216, 4096), relu, relu, nn.Linear(4096, 4096))
    peer = nn.Sequential(OrderedDict(features=features, classifier=head))
    save_file(peer.state_dict(), tmp_path / "model.safetensors")
    backbone = oj.load_backbone("alexnet", weights=tmp_path, precision="float32")
    descriptor, conv5 = jax.jit(embed)(backbone, pixels(count=2))
    images = as_torch(pixels(count=2))
    assert relative_error(descriptor, peer(images)) < 1e-4
    assert relative_error(conv5, features[:-1](images).permute(0, 2, 3, 1)) < 1e-4
    with pytest.raises(oj.InputError, match=r"no weights to download.*torchvision"):
        oj.load_backbone("alexnet")


def test_netvlad_with_seeded_weights_matches_pytorch(tmp_path):
    encoder, assign = torch_backbone("vgg16").features[:-2], nn.Conv2d(512, 5, 1)
    centres = nn.functional.normalize(torch.randn(5, 512))
    tensors = {f"encoder.{name}": tensor for name, tensor in encoder.state_dict().items()}
    tensors |= {"pool.conv.weight": 50 * assign.weight.data, "pool.conv.bias": assign.bias.data}
    save_file(tensors | {"pool.centroids": centres}, file := tmp_path / "netvlad.safetensors")
    assign.weight.data *= 50
    cells = nn.functional.normalize(encoder(as_torch(pixels())))
    residuals = cells.flatten(2) - centres[..., None]
    sums = (assign(cells).softmax(dim=1).flatten(2)[0, :, None] * residuals).sum(dim=-1)
    expected = nn.functional.normalize(nn.functional.normalize(sums).flatten(), dim=0)
    trunk = load_network(Network(VGG16_TRUNK), file, "float32")
    conv5_3 = jax.jit(embed)(trunk, pixels()).descriptor.reshape(-1, 512)
    assert relative_error(encode_netvlad(read_netvlad(file), conv5_3), expected) < 1e-4


@pytest.mark.parametrize("name", ["dinov2-small", "resnet50", "vgg19"])
def test_bfloat16_stays_close_to_float32(name):
    make = seeded_backbone if name == "vgg19" else published
    rounded, exact = (
        unit_length(jax.jit(embed)(make(name, precision=precision), pixels()).descriptor)
        for precision in ("bfloat16", "float32")
    )
    assert (rounded * exact).sum() > 0.999
    assert not np.array_equal(rounded, exact)


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_each_spec_gives_its_networks_widths(spec):
    network = find_network(spec.name, taps=[0.5] * spec.has_taps)
    tensors = network.module.convert(lambda _, shape: np.zeros(shape, bool), ())
    params = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, "f4"), tensors)
    found = jax.eval_shape(network, params, np.zeros((1, 224, 224, 3), "f4"))
    widths = np.array([spec.descriptor_width, spec.map_width]) * (1 + spec.has_taps)
    assert [part.shape[-1] for part in found] == widths.tolist()


def test_int8_stays_near_float32_and_is_only_for_transformers():
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).resize((224, 224)))[None]
    backbones = [published("dinov2-small", precision=p) for p in ("int8", "float32")]
    rounded, exact = (unit_length(jax.jit(embed)(b, cat).descriptor) for b in backbones)
    assert (rounded * exact).sum() > 0.98
    assert (backbones[0].precision == "int8") == native.runs_networks()
    with pytest.raises(oj.InputError, match="only DINOv2 and SigLIP"):
        oj.load_backbone("resnet50", precision="int8")
    assert oj.preset("quick", backbone="resnet50", image_size=224).precision == "auto"
