"""Describes parts of a gallery's photos again, at the size of the backbone's input."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.io.decoding import Picture
from one_jax.io.images import ImageSource, UnreadableImageError, read_image
from one_jax.model.locating import LookCloser
from one_jax.model.patches import describe_patches

# A tile with fewer pixels than this share of the input's side shows nothing new.
_LEAST_SHARE = 0.5


def closer_looks(backbone: Backbone, images: Sequence[ImageSource]) -> LookCloser:
    """What `locate_model` takes as `closer`, for a gallery of these images.

    >>> from one_jax import load_backbone
    >>> look = closer_looks(load_backbone(), ["photos/cup/0.jpg"])
    >>> look(0, np.array([[0, 0, 0.5, 0.5]])).shape
    (1, 16, 16, 384)
    """

    def look(image: int, frames: np.ndarray) -> np.ndarray | None:
        return describe_tiles(
            backbone, lambda side: read_image(images[image], at_least=side), frames
        )

    return look


def describe_tiles(
    backbone: Backbone, read: Callable[[int], Picture], frames: np.ndarray
) -> np.ndarray | None:
    """None if the picture is too small, or cannot be read. `read` takes the side that is needed."""
    side = float((frames[:, 2:] - frames[:, :2]).min())
    try:
        picture = read(math.ceil(backbone.size / side))
    except UnreadableImageError:
        return None
    if side * math.sqrt(math.prod(picture.full_size)) < _LEAST_SHARE * backbone.size:
        return None
    boxes = (frames * np.tile(picture.image.size, 2)).round().tolist()
    return describe_patches(backbone, [picture.image.crop(box) for box in boxes])
