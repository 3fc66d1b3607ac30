"""Reads published weights from Hugging Face or from disk."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import jax
import numpy as np
from huggingface_hub import constants
from safetensors import SafetensorError, safe_open

from one_jax.backbone_specs import REVISIONS, SIGLIP, BackboneSpec
from one_jax.backbones.backbone import Backbone, Params
from one_jax.backbones.convolution import with_winograd
from one_jax.backbones.layers import in_bytes, with_precision
from one_jax.backbones.published import Network, find_network
from one_jax.core.crop import Interpolation
from one_jax.engine.devices import choose_precision
from one_jax.engine.native import calls as native
from one_jax.errors import InputError, option
from one_jax.settings import NetworkPrecision, check_precision

_FILE_NAME = "model.safetensors"
# The native kernels keep to the cache by themselves, and pad less of a larger batch.
_NATIVE_BATCH = 4


def load_backbone(
    name: str = "dinov2-small",
    *,
    weights: str | os.PathLike[str] | None = None,
    image_size: int = 224,
    taps: Sequence[float] = (),
    precision: NetworkPrecision = "auto",
) -> Backbone:
    """Load a network with its published weights and their preprocessing.

    Args:
        name: `dinov2-small`, `dinov2-base`, `dinov2-large`, `dinov2-registers-small`,
            `siglip2-base`, `resnet50`, `vgg16` or `vgg19`, or the Hugging Face name of one of
            them; or `alexnet`, which needs `weights`.
        weights: a safetensors file, a folder with `model.safetensors`, or `hf:OWNER/NAME` for
            another repository. By default the published file is downloaded once and cached.
        image_size: the side of the square that each image or crop is warped to.
        taps: DINOv2's earlier blocks, as shares of its depth, to join to the last block's
            features. They keep the texture and colour that tell one instance from another.
        precision: of the inputs to matrix products; sums are always float32. `auto` takes
            `bfloat16` where the hardware multiplies it faster, and `float32` elsewhere. `int8` is
            for transformers, and is the same as `auto` where the native kernels do not run.

    >>> load_backbone("facebook/dinov2-small", image_size=112).name
    'dinov2-small'
    """
    return load_network(find_network(name, taps, image_size), weights, precision, image_size)


def load_network(
    network: Network,
    weights: str | os.PathLike[str] | None,
    precision: NetworkPrecision = "auto",
    image_size: int = 224,
) -> Backbone:
    chosen = network_precision(network, precision)
    if weights is None and network.spec.repository is None:
        raise InputError(
            f"{network.spec.name} has no weights to download; save torchvision's with "
            f"safetensors.torch.save_file(torchvision.models.{network.spec.name}(weights='DEFAULT')"
            f".state_dict(), FILE), and give the file with {option('weights', 'FILE')}"
        )
    published = f"hf:{network.spec.repository}"
    path = locate_weights(published, network) if weights is None else locate_weights(weights)
    with ThreadPoolExecutor(1) as pool:
        fingerprint = pool.submit(_sha256, path)
        backbone = make_backbone(network, read_params(network.module, network.spec, path), chosen)
    return dataclasses.replace(backbone, fingerprint=fingerprint.result(), size=image_size)


def read_tensors(weights: str | os.PathLike[str], names: Sequence[str]) -> list[np.ndarray | None]:
    """Some tensors of a file, with None for any that it lacks."""
    with opened_weights(locate_weights(weights)) as file:
        present = set(file.keys())
        return [file.get_tensor(n).astype(np.float32) if n in present else None for n in names]


def network_precision(network: Network, precision: str) -> str:
    check_precision(network.spec.name, precision)
    if precision == "int8":
        return precision if native.runs_networks() else choose_precision("auto")
    return choose_precision(precision)


def make_backbone(network: Network, params: Params, precision: str) -> Backbone:
    """From float32 parameters, and what `network_precision` chose."""
    spared, floats = network.spec.float32_layers, precision
    if precision == "int8":
        params = params | {"blocks": in_bytes(params["blocks"])}
        floats = choose_precision("auto")
    # An accelerator's library chooses its own way to convolve.
    if jax.default_backend() == "cpu":
        params = with_winograd(params, floats, spared)
    params = with_precision(params, floats, spared)
    return Backbone(
        apply=network,
        params=jax.device_put(params),
        name=network.spec.name,
        precision=precision,
        taps=network.taps,
        mean=network.spec.mean,
        std=network.spec.std,
        interpolation=cast(Interpolation, network.spec.interpolation),
        cpu_batch=max(network.spec.cpu_batch, _NATIVE_BATCH * native.multiplies()),
    )


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def locate_weights(
    weights: str | os.PathLike[str], published: Network | None = None, name: str = _FILE_NAME
) -> Path:
    """The weights' file, or the file of that `name` beside it. It is downloaded if need be."""
    if (source := os.fspath(weights)).startswith("hf:"):
        return cached_file(source[3:], name) or _download(source[3:], name, published)
    path = Path(source).expanduser()
    if path.is_dir() or name != _FILE_NAME:
        path = (path if path.is_dir() else path.parent) / name
    if not path.is_file():
        raise InputError(
            f"there are no weights at {path}; give a safetensors file, a folder that holds "
            f"{name}, or hf:OWNER/NAME"
        )
    return path


def cached_file(repository: str, name: str = _FILE_NAME) -> Path | None:
    """Reads the cache's documented layout, which spares a request and the client's slow import."""
    folder = Path(constants.HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    try:
        revision = REVISIONS.get(repository) or (folder / "refs" / "main").read_text().strip()
    except OSError:
        return None
    return path if (path := folder / "snapshots" / revision / name).is_file() else None


def _download(repository: str, name: str, network: Network | None) -> Path:
    from huggingface_hub import hf_hub_download

    revision, cache = REVISIONS.get(repository, "main"), constants.HF_HUB_CACHE
    try:
        return Path(hf_hub_download(repository, name, revision=revision, cache_dir=cache))
    except Exception as error:  # The client raises its own errors and its HTTP library's.
        reason = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
        stand_in = network and network.spec.stand_in
        flag = "text_weights" if repository == SIGLIP.repository and not network else "weights"
        raise InputError(
            f"cannot fetch the weights of {repository} ({reason}). Download "
            f"https://huggingface.co/{repository}/resolve/{revision}/{name} elsewhere and "
            f"give the file with {option(flag, 'FILE')}"
            + (f", or use the nearest network, {option('backbone', stand_in)}" if stand_in else "")
        ) from error


def read_params(module: Any, spec: BackboneSpec, path: Path) -> Params:
    def misfit(problem: str) -> InputError:
        return InputError(
            f"the weights in {path} do not fit {spec.name}: {problem}; choose the backbone "
            f"that they are for, or a file laid out like {spec.repository or 'torchvision'}"
        )

    def read(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in names:
            raise misfit(f"{name} is missing")
        tensor = file.get_tensor(name).astype(np.float32, copy=False)
        if tensor.shape != shape:
            raise misfit(f"{name} has shape {tensor.shape}, not {shape}")
        return tensor

    with opened_weights(path) as file:
        names = set(file.keys())
        return module.convert(read, names)


@contextmanager
def opened_weights(path: Path) -> Iterator[Any]:
    try:
        with safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}); download it again, or convert "
            "a PyTorch file with safetensors.torch.save_file(torch.load(FILE), NEW_FILE)"
        ) from error
