"""What the rest of the library needs from a network."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from one_jax.arrays import Tensor, static
from one_jax.core.crop import Interpolation
from one_jax.engine.devices import Devices, on_cpu
from one_jax.errors import InputError

# Returns the published tensor of that name, after checking that it has that shape.
ReadTensor: TypeAlias = Callable[[str, tuple[int, ...]], np.ndarray]
Params: TypeAlias = dict[str, Any]

_ACCELERATOR_BATCH = 128


class Features(NamedTuple):
    """One pass's global descriptor, and the map that regions are pooled from."""

    descriptor: Float[Array, "batch dim"]
    feature_map: Float[Array, "batch rows columns channels"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A network with its weights and the preprocessing that they were trained with.

    Attributes:
        apply: `(params, normalised pixels [batch, size, size, 3]) -> Features`, or either part.
        params: the weights.
        name: what reports call it.
        fingerprint: identifies the weights in caches, which refuse a backbone without one.
        precision: the type that products take their inputs in; it keys caches too.
        taps: earlier layers whose features follow the last layer's, each as wide as it is.
        size: the side of the network's input.
        mean: of each of R, G and B on a scale of 0 to 1.
        std: likewise.
        interpolation: the filter that images are resized with.
        cpu_batch: passes in one call on a CPU, which is fastest while they fit its cache.

    >>> colours = Backbone(apply=lambda _, pixels: pixels, size=8)
    >>> embed(colours, np.zeros((2, 8, 8, 3))).descriptor.shape
    (2, 3)
    """

    apply: Callable[[Any, Array], Any] = static()
    params: Any = None
    name: str = static(default="custom")
    fingerprint: str = static(default="")
    precision: str = static(default="float32")
    taps: tuple[float, ...] = static(default=())
    size: int = static(default=224)
    mean: tuple[float, float, float] = static(default=(0.485, 0.456, 0.406))
    std: tuple[float, float, float] = static(default=(0.229, 0.224, 0.225))
    interpolation: Interpolation = static(default="bicubic")
    cpu_batch: int = static(default=1)


def batch_size(backbone: Backbone, devices: Devices) -> int:
    """Passes in one call on one device."""
    if on_cpu(devices):
        return backbone.cpu_batch
    return max(1, min(_ACCELERATOR_BATCH, _ACCELERATOR_BATCH * 224**2 // backbone.size**2))


def embed(backbone: Backbone, pixels: Real[Tensor, "batch size size 3"]) -> Features:
    """Run the network on RGB pixels from 0 to 255."""
    normalised = (jnp.asarray(pixels) / 255 - jnp.array(backbone.mean)) / jnp.array(backbone.std)
    # Anything less than "highest" would make float32 mean TF32 on a GPU.
    with jax.default_matmul_precision("highest" if backbone.precision == "float32" else "default"):
        return features_of(backbone.apply, backbone.params, normalised)


def features_of(
    apply: Callable[[Any, Array], Any], params: Any, pixels: Float[Array, "batch size size 3"]
) -> Features:
    """A bare map's mean is its descriptor, and a bare vector is a map of one cell."""
    output = apply(params, pixels)
    both = output if isinstance(output, tuple | list) else [output]
    parts = [part for part in both if part is not None]
    shapes = [getattr(part, "shape", ()) for part in parts]
    ranks = [len(shape) for shape in shapes if shape[:1] == pixels.shape[:1]]
    if len(ranks) < len(parts) or ranks not in ([2], [4], [2, 4]):
        found = " and ".join(str(getattr(part, "shape", type(part).__name__)) for part in parts)
        raise InputError(
            f"the backbone returned {found or 'nothing'} for a batch of {len(pixels)}; return "
            "[batch, dim], [batch, rows, columns, channels], or both in that order"
        )
    feature_map = parts[-1] if ranks[-1] == 4 else parts[0][:, None, None]
    return Features(parts[0] if ranks[0] == 2 else feature_map.mean(axis=(1, 2)), feature_map)


def channels_last(kernel: np.ndarray) -> np.ndarray:
    """PyTorch's (out, in, height, width) as Flax's (height, width, in, out)."""
    return kernel.transpose(2, 3, 1, 0)
