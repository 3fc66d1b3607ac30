"""Describes an example of a thing within its picture, at several sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from PIL import Image

from one_jax.backbones.backbone import Backbone
from one_jax.errors import InputError
from one_jax.io.decoding import Picture
from one_jax.io.images import Box, ImageSource, cut_box, read_image
from one_jax.model.patches import describe_patches
from one_jax.settings import MAX_PIXELS

WHOLE = np.array([0.0, 0, 1, 1])
# A smaller thing is enlarged to this share of the frame. It is then also seen this much smaller.
_LEAST_SIDE, _REDUCTIONS = 0.4, (1, 2, 3.2)
_GREY = 128, 128, 128


class View(NamedTuple):
    """One pass: its map, the patches of the thing, and those of the rest of the picture."""

    patches: Float[np.ndarray, "rows columns width"]
    inside: Bool[np.ndarray, " patches"]
    outside: Bool[np.ndarray, " patches"]


class Example(NamedTuple):
    """What `describe_example` makes of one boxed picture."""

    views: Sequence[View]


def describe_example(
    backbone: Backbone,
    image: ImageSource,
    box: Box | None = None,
    *,
    max_pixels: float = MAX_PIXELS,
) -> Example:
    """Describe the thing in a box, (x0, y0, x1, y1) in pixels, or else the whole picture.

    It takes three passes, each of which sees the thing in its surroundings.

    >>> from one_jax import load_backbone
    >>> len(describe_example(load_backbone(), "detail.jpg", (10, 10, 60, 60)).views)
    3
    """
    picture = read_image(image, at_least=backbone.size, max_pixels=max_pixels)
    if box is not None:
        if np.shape(box) != (4,):
            raise InputError(f"{box!r:.60} is no box; give (x0, y0, x1, y1) in pixels")
        cut_box(picture, box)  # It says what is wrong with a box.
    part = WHOLE if box is None else np.divide(box, picture.full_size * 2)
    side = float(np.sqrt(np.prod(part[2:] - part[:2])))
    if side < _LEAST_SIDE and picture.image.size != picture.full_size:
        picture = read_image(
            image, at_least=int(backbone.size * _LEAST_SIDE / side), max_pixels=max_pixels
        )
    frames = [frame_around(part, side * each / max(side, _LEAST_SIDE)) for each in _REDUCTIONS]
    maps = describe_patches(backbone, [_framed(picture, own, backbone.size) for own in frames])
    views = []
    for frame, patches in zip(frames, maps, strict=True):
        thing, shown = (_coverage(within(own, frame), len(patches)) for own in (part, WHOLE))
        views.append(View(patches, thing >= thing.max() / 2, (thing < 0.05) & (shown > 0.9)))
    return Example(views)


def frame_around(box: Float[np.ndarray, " 4"], side: float) -> Float[np.ndarray, " 4"]:
    """In fractions. A frame that is larger than the picture has that in its middle."""
    sides = np.maximum(side, np.minimum(1.1 * (box[2:] - box[:2]), 1))
    near = np.where(
        sides < 1, np.clip((box[:2] + box[2:] - sides) / 2, 0, 1 - sides), (1 - sides) / 2
    )
    return np.r_[near, near + sides]


def within(boxes: np.ndarray, frame: np.ndarray) -> np.ndarray:
    """From fractions of the picture to fractions of the frame."""
    return (boxes - np.tile(frame[:2], 2)) / np.tile(frame[2:] - frame[:2], 2)


def _framed(picture: Picture, frame: np.ndarray, size: int) -> Image.Image:
    shown = frame.clip(0, 1)
    place = np.rint(within(shown, frame) * size).astype(int)
    sides: Any = (place[2:] - place[:2]).clip(1).tolist()
    part = (shown * np.tile(picture.image.size, 2)).tolist()
    canvas = Image.new("RGB", (size, size), _GREY)
    canvas.paste(picture.image.resize(sides, Image.Resampling.BICUBIC, part), place[:2].tolist())
    return canvas


def _coverage(box: np.ndarray, side: int) -> Float[np.ndarray, " patches"]:
    edges = np.linspace(0, 1, side + 1)
    down, across = (side * np.diff(edges.clip(*box[axis::2])) for axis in (1, 0))
    return np.outer(down, across).ravel()
