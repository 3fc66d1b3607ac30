"""Streams images through a backbone, decoding the next ones while the devices work."""

import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from PIL import Image

from one_jax.arrays import Tensor
from one_jax.backbones.backbone import Backbone, batch_size
from one_jax.core.regions import TILES, Regions
from one_jax.engine.devices import (
    Devices,
    calls_in_flight,
    choose_devices,
    on_cpu,
    replicate,
    spread,
)
from one_jax.engine.grid import tile_side
from one_jax.engine.tracing import is_known, is_traced
from one_jax.errors import InputError
from one_jax.io.images import (
    ImageSource,
    UnreadableImageError,
    is_picture,
    read_image,
)
from one_jax.lazy import prefetched
from one_jax.model.passes import describe_canvases, describe_pixels, describe_pooled
from one_jax.progress import track
from one_jax.settings import LAYER_SCALES

# In units of the network's input: the finest grid layer is cut without being enlarged.
_CANVAS_SCALE = int(LAYER_SCALES[-1])
_MAX_DECODERS = 16
_QUERY_VIEWS = 6


class _Input(NamedTuple):
    pixels: np.ndarray
    extent: np.ndarray | None
    regions: Regions


def describe(
    backbone: Backbone,
    images: Sequence[ImageSource],
    regions: Regions,
    *,
    devices: Sequence[Any] | None = None,
    progress: bool = False,
) -> Float[Tensor, "images regions dim"]:
    """Describe each region of each image.

    Args:
        backbone: the network.
        images: paths, Pillow images or arrays, of any sizes. Under `jit`, `vmap` or `grad` they
            must be arrays, and resizing and cropping are then traced with the network.
        regions: one set for all images, or a stack with one set for each.
        devices: the images are shared among these; by default, all local devices.
        progress: whether to show progress on standard error.

    >>> from one_jax import grid_regions, load_backbone
    >>> images, regions = [Image.new("RGB", (64, 48))], grid_regions(layers=2, pooled=True)
    >>> describe(load_backbone(), images, regions).shape
    (1, 6, 384)
    """
    check_images(images, regions)
    if is_traced(backbone, regions, images if isinstance(images, list | jax.Array) else None):
        return _describe_traced(backbone, images, regions)
    return np.stack(list(describe_all(backbone, images, regions, devices, progress)))


def half_precision(descriptors: np.ndarray) -> np.ndarray:
    if np.abs(descriptors).max() > np.finfo(np.float16).max:
        raise InputError("descriptors are too large for float16; scale the backbone's output down")
    return descriptors.astype(np.float16)


def describe_stream(
    backbone: Backbone,
    images: Sequence[ImageSource],
    regions: Regions,
    devices: Sequence[Any] | None = None,
) -> Iterator[np.ndarray | UnreadableImageError]:
    """Yield each image's `[regions, dim]` descriptors, or why it could not be read, in order."""
    if not len(images):
        return
    chosen = choose_devices(devices)
    per_device, run = _compile_passes(replicate(backbone, chosen), regions, chosen, len(images))
    side, tiles = (
        decoded_side(backbone, regions),
        np.array(TILES[: int(regions.tiles.max()) + 1], "f4"),
    )
    batch = per_device * len(chosen)

    def decode(image: int) -> _Input | UnreadableImageError:
        try:
            picture = read_image(images[image], at_least=side).image
        except UnreadableImageError as error:
            return error
        if regions.pooled:
            return _Input(_warped(backbone, picture, tiles), None, regions.of_images(image))
        return _Input(*_on_canvas(backbone, picture, side), regions.of_images(image))

    def describe_group(group: list[_Input | UnreadableImageError]) -> list[Any]:
        inputs = [item for item in group if isinstance(item, _Input)]
        outputs = iter(run(inputs + inputs[-1:] * (batch - len(inputs))) if inputs else ())
        return [next(outputs) if isinstance(item, _Input) else item for item in group]

    decoders = min(os.cpu_count() or 1, _MAX_DECODERS)
    decoded = prefetched(decode, range(len(images)), workers=decoders, ahead=2 * batch)
    groups = iter(lambda: list(itertools.islice(decoded, batch)), [])
    calls = calls_in_flight(chosen)
    for described in prefetched(describe_group, groups, workers=calls, ahead=calls):
        yield from described


def decoded_side(backbone: Backbone, regions: Regions) -> int:
    """Pixels beyond this many a side are not used, so a decoder may drop them."""
    if not regions.pooled:
        return backbone.size * _CANVAS_SCALE
    return math.ceil(backbone.size / tile_side(int(regions.tiles.max())))


def _describe_traced(backbone: Backbone, images: Any, regions: Regions) -> jax.Array:
    host = jax.device_get(regions) if is_known(regions) else None
    passes = None if host is None else tuple(np.unique(host.passes).tolist())
    batch = batch_size(backbone, choose_devices(None))

    def one(pixels: Any, own: Regions) -> jax.Array:
        return describe_pixels(backbone, _rgb_pixels(pixels), own, passes=passes, batch=batch)

    if isinstance(images, list | tuple):
        return jnp.stack([one(image, regions.of_images(n)) for n, image in enumerate(images)])
    shared = regions.turns.ndim == 1
    return jax.vmap(one, (0, None if shared else 0))(jnp.asarray(images), regions)


def _rgb_pixels(image: Any) -> jax.Array:
    """An array as `read_image` takes it, from 0 to 255."""
    if not isinstance(image, jax.Array | np.ndarray):
        return jnp.asarray(np.asarray(read_image(image).image))
    pixels = jnp.atleast_3d(image)
    if image.ndim not in (2, 3) or pixels.shape[2] > 4:
        raise InputError(f"an image array has shape {image.shape}; give [height, width, channels]")
    white = {"f": 1, "b": 1}.get(pixels.dtype.kind, 65535 if pixels.dtype == np.uint16 else 255)
    pixels = pixels.astype(jnp.float32) * (255 / white)
    if pixels.shape[2] in (2, 4):
        pixels = 255 - (255 - pixels[..., :-1]) * pixels[..., -1:] / 255
    return jnp.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _compile_passes(
    backbone: Backbone, regions: Regions, devices: Devices, image_count: int
) -> tuple[int, Callable[[list[_Input]], np.ndarray]]:
    """How many images a device takes at once, and the function that describes a full batch."""
    batch = batch_size(backbone, devices)
    # A query's few views come back sooner side by side than as one batch.
    few = _QUERY_VIEWS * len(devices) if on_cpu(devices) else len(devices)
    together = batch if regions.pooled else max(1, batch // len(regions))
    per_device = together if image_count > few else 1
    passes = tuple(np.unique(regions.passes).tolist())

    def run(inputs: list[_Input]) -> np.ndarray:
        leading = len(devices), per_device
        pixels, extents, own = jax.tree.map(
            lambda *leaves: np.stack(leaves).reshape(*leading, *leaves[0].shape), *inputs
        )
        if regions.pooled:
            pooled = spread(describe_pooled, devices, (None, 0, 0), passes=passes)
            output = pooled(backbone, pixels, own)
        else:
            cropped = spread(describe_canvases, devices, (None, 0, 0, 0), batch=batch)
            output = cropped(backbone, pixels, extents, own)
        described = np.asarray(output).reshape(len(inputs), len(regions), -1)
        if not np.isfinite(described).all():
            raise InputError(f"{backbone.name} gave NaN or infinite descriptors; check its weights")
        return described

    return per_device, run


def _warped(backbone: Backbone, image: Image.Image, tiles: np.ndarray) -> np.ndarray:
    size, resampling = (backbone.size,) * 2, Image.Resampling[backbone.interpolation.upper()]
    boxes = (tiles * np.tile(image.size, 2)).tolist()
    return np.stack([np.asarray(image.resize(size, resampling, box)) for box in boxes])


def _on_canvas(backbone: Backbone, image: Image.Image, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The image in the corner of a square of a fixed size, and its (height, width) there."""
    size = min(image.width, side), min(image.height, side)
    resized = image.resize(size, Image.Resampling[backbone.interpolation.upper()])
    canvas = np.zeros((side, side, 3), np.uint8)
    canvas[: resized.height, : resized.width] = np.asarray(resized)
    return canvas, np.array([resized.height, resized.width], np.int32)


def describe_all(
    backbone: Backbone,
    images: Sequence[ImageSource],
    regions: Regions,
    devices: Sequence[Any] | None,
    progress: bool,
) -> Iterator[np.ndarray]:
    results = describe_stream(backbone, images, regions, devices)
    for result in track(results, len(images), "describing", show=progress):
        if isinstance(result, UnreadableImageError):
            raise result
        yield result


def check_images(images: Sequence[ImageSource], regions: Regions) -> None:
    if is_picture(images):
        raise InputError("images is a single image; put it in a list")
    if not len(images):
        raise InputError("there are no images to describe; give at least one")
    if regions.turns.ndim > 1 and len(regions.turns) != len(images):
        raise InputError(
            f"there are regions for {len(regions.turns)} images but {len(images)} images; "
            "give one set for each image, or one for all"
        )
