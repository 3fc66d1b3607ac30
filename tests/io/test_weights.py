import re

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save_file

import one_jax as oj
from one_jax.backbone_specs import SPECS
from one_jax.io.weights import locate_weights


def refuse(*_, **__):
    raise ConnectionError("no route")


def test_a_failed_download_says_how_to_give_a_file(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(
        oj.InputError, match=r"timm/vgg19.tv_in1k \(no route\).*weights=FILE.*vgg16"
    ):
        oj.load_backbone("vgg19")


def test_cached_weights_work_offline(real_weights, monkeypatch):
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    assert oj.load_backbone("facebook/dinov2-small").fingerprint == real_weights.fingerprint


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"other": np.zeros(1)}, "features.0.weight is missing"),
        ({"features.0.weight": np.zeros((64, 1, 3, 3))}, r"has shape \(64, 1, 3, 3\)"),
        (None, "not a whole safetensors file"),
    ],
)
def test_weights_that_do_not_fit(tmp_path, tensors, cause):
    (file := tmp_path / "weights").write_bytes(b"PK a pickle")
    if tensors:
        save_file(tensors, file)
    with pytest.raises(oj.InputError, match=cause):
        oj.load_backbone("vgg19", weights=file)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"image_size": 100}, "use 98"),
        ({"taps": [6]}, "shares of the depth"),
        ({"name": "resnet50", "taps": [0.5]}, "only DINOv2"),
        ({"precision": "float16"}, "bfloat16"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(oj.InputError, match=cause):
        oj.load_backbone(**options)


def test_a_change_upstream_is_not_followed(monkeypatch, tmp_path):
    def download(repository, name, revision, cache_dir):
        return save(repository, revision, name)

    def save(repository, revision, name):
        folder = tmp_path / f"models--{repository.replace('/', '--')}"
        for file, text in (f"snapshots/{revision}/{name}", revision), ("refs/main", "newer"):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text)
        return folder / "snapshots" / revision / name

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    # VGG-19's repository could not be reached, so its revision is not known.
    for repository in {spec.repository for spec in SPECS} - {None, "timm/vgg19.tv_in1k"}:
        for name in "model.safetensors", "tokenizer.json":
            save(repository, "newer", name)
            found = locate_weights(f"hf:{repository}", name=name)
            assert re.fullmatch("[0-9a-f]{40}", found.read_text()), repository
    save("someone/else", "newer", "model.safetensors")
    assert locate_weights("hf:someone/else").read_text() == "newer"
