"""A user's own boxes, in place of the grid."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from one_jax.errors import InputError
from one_jax.io.images import ImageSource, read_image


def read_boxes(path: Path, images: Sequence[ImageSource], names: Sequence[str]) -> list[np.ndarray]:
    """Boxes from `{"name": [[x0, y0, x1, y1], ...]}` in pixels, after the whole image's."""
    try:
        listed = json.loads(path.read_bytes())
        pixels = {
            key: np.array(boxes, float).reshape(len(boxes), 4) for key, boxes in listed.items()
        }
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f'cannot read boxes from {path} ({error}); write {{"name.jpg": [[x0, y0, x1, y1]]}}'
        ) from error
    boxes = []
    for image, name in zip(images, names, strict=True):
        if name not in pixels:
            raise InputError(f"{path} has no entry for {name}; list every image, with [] for none")
        size = np.tile(read_image(image, at_least=1).full_size, 2)
        fractions = (pixels[name] / size).clip(0, 1)
        sound = (fractions[:, :2] < fractions[:, 2:]).all(axis=1)
        if not sound.all():
            raise InputError(
                f"{path} gives {name} the box {pixels[name][~sound][0].tolist()}, which holds none "
                f"of its {size[0]} x {size[1]} pixels; give x0 < x1 and y0 < y1, in pixels"
            )
        boxes.append(np.vstack([(0, 0, 1, 1), fractions]))
    return boxes
