"""Reads published weights from Hugging Face or from disk."""

import hashlib
import os
from pathlib import Path

import huggingface_hub
import jax
import numpy as np
from safetensors import SafetensorError, safe_open

from one_jax.backbones.backbone import Backbone, Params, with_precision
from one_jax.backbones.published import Network, find_network
from one_jax.devices import Precision, choose_precision
from one_jax.errors import InputError

_FILE_NAME = "model.safetensors"


def load_backbone(
    name: str = "dinov2-small",
    *,
    weights: str | os.PathLike[str] | None = None,
    image_size: int = 224,
    precision: Precision = "auto",
) -> Backbone:
    """Load a network with its published weights and their preprocessing.

    Args:
        name: `dinov2-small`, `dinov2-base`, `dinov2-large`, `resnet50` or `vgg19`, or the
            Hugging Face name of one of them.
        weights: a safetensors file, a folder with `model.safetensors`, or `hf:OWNER/NAME` for
            another repository. By default the published file is downloaded once and cached.
        image_size: the side of the square that each image or crop is warped to.
        precision: of the inputs to matrix products; sums are always float32. `auto` takes
            `bfloat16` where the hardware multiplies it faster, and `float32` elsewhere.
    """
    network = find_network(name)
    network.check_size(image_size)
    chosen = choose_precision(precision)
    source = f"hf:{network.repository}" if weights is None else os.fspath(weights)
    path = _download(source[3:]) if source.startswith("hf:") else _local_file(source)
    with path.open("rb") as file:
        fingerprint = hashlib.file_digest(file, "sha256").hexdigest()
    return Backbone(
        apply=network,
        params=jax.device_put(with_precision(_read_params(network, path), chosen)),
        name=network.name,
        fingerprint=fingerprint,
        precision=chosen,
        size=image_size,
        interpolation=network.interpolation,
    )


def _download(repository: str) -> Path:
    try:
        # The cache comes first, so that no request is made once the file is here.
        cached = huggingface_hub.try_to_load_from_cache(repository, _FILE_NAME)
        if isinstance(cached, str):
            return Path(cached)
        return Path(huggingface_hub.hf_hub_download(repository, _FILE_NAME))
    except Exception as error:  # The client raises its own errors and its HTTP library's.
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(
            f"cannot fetch the weights of {repository} ({reason}). Download "
            f"https://huggingface.co/{repository}/resolve/main/{_FILE_NAME} elsewhere and "
            "give the file with --weights FILE, or weights=FILE in Python"
        ) from error


def _local_file(source: str) -> Path:
    path = Path(source).expanduser()
    if path.is_dir():
        path /= _FILE_NAME
    if not path.is_file():
        raise InputError(
            f"there are no weights at {path}; give a safetensors file, a folder that holds "
            f"{_FILE_NAME}, or hf:OWNER/NAME"
        )
    return path


def _read_params(network: Network, path: Path) -> Params:
    def misfit(problem: str) -> InputError:
        return InputError(
            f"the weights in {path} do not fit {network.name}: {problem}; choose the backbone "
            f"that they are for, or a file laid out like {network.repository}"
        )

    def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in names:
            raise misfit(f"{name} is missing")
        tensor = file.get_tensor(name).astype(np.float32, copy=False)
        if tensor.shape != shape:
            raise misfit(f"{name} has shape {tensor.shape}, not {shape}")
        return tensor

    try:
        with safe_open(path, "numpy") as file:
            names = set(file.keys())
            return network.module.convert(read, names)
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}); download it again, or convert "
            "a PyTorch file with safetensors.torch.save_file(torch.load(FILE), NEW_FILE)"
        ) from error
