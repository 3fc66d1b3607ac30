"""Streams images through a backbone, decoding the next ones while the devices work."""

import math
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
from one_jax.io.images import ImageSource, is_picture, read_image
from one_jax.lazy import DECODERS, in_groups, prefetched
from one_jax.model.passes import describe_canvases, describe_pixels, describe_pooled
from one_jax.progress import track
from one_jax.settings import LAYER_SCALES

# In units of the network's input: the finest grid layer is cut without being enlarged.
_CANVAS_SCALE = int(LAYER_SCALES[-1])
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


class RegionDescriber:
    """A backbone in two steps: `prepare` for the decoders' threads, and a call for the devices.

    `images` is about how many will come. A call describes any number, `batch` at a time.
    """

    def __init__(
        self, backbone: Backbone, regions: Regions, images: int, devices: Any = None
    ) -> None:
        chosen, self.backbone, self.regions = choose_devices(devices), backbone, regions
        each, self._run = _compile_passes(replicate(backbone, chosen), regions, chosen, images)
        self.side, self.batch = decoded_side(backbone, regions), each * len(chosen)
        self.calls = calls_in_flight(chosen)
        self._tiles = np.array(TILES[: int(regions.tiles.max()) + 1], "f4")

    def prepare(self, picture: Image.Image, number: int = 0) -> _Input:
        own = self.regions.of_images(number)
        if own.pooled:
            return _Input(_warped(self.backbone, picture, self._tiles), None, own)
        return _Input(*_on_canvas(self.backbone, picture, self.side), own)

    def __call__(self, inputs: list[_Input]) -> Iterator[Float[np.ndarray, "regions dim"]]:
        for start in range(0, len(inputs), self.batch):
            some = inputs[start : start + self.batch]
            yield from self._run(some + some[-1:] * (self.batch - len(some)))[: len(some)]


def describe_all(
    backbone: Backbone,
    images: Sequence[ImageSource],
    regions: Regions,
    devices: Sequence[Any] | None,
    progress: bool,
) -> Iterator[Float[np.ndarray, "regions dim"]]:
    """Yield each image's descriptors, in order."""
    describer = RegionDescriber(backbone, regions, len(images), devices)

    def decode(number: int) -> _Input:
        return describer.prepare(read_image(images[number], at_least=describer.side).image, number)

    decoded = prefetched(decode, range(len(images)), workers=DECODERS, ahead=2 * describer.batch)
    results = in_groups(describer, decoded, size=describer.batch, calls=describer.calls)
    return track(results, len(images), "describing", show=progress)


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


def check_images(images: Sequence[ImageSource], regions: Regions) -> None:
    if is_picture(images):
        raise InputError("images is a single image; put it in a list")
    if not isinstance(regions, Regions):
        raise InputError("these are no regions; make them with box_regions or stack_regions")
    if not len(images):
        raise InputError("there are no images to describe; give at least one")
    if regions.turns.ndim > 1 and len(regions.turns) != len(images):
        raise InputError(
            f"there are regions for {len(regions.turns)} images but {len(images)} images; "
            "give one set for each image, or one for all"
        )
