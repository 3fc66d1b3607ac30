"""A gallery's details, as inverted files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Bool, Int, UInt8

from one_jax.engine.postings import invert
from one_jax.errors import InputError
from one_jax.io.images import ImageSource, UnreadableImageError, is_picture, read_image
from one_jax.lazy import DECODERS, batched, prefetched
from one_jax.pixels.details import MAX_FEATURES, SIDE, packed_details, stored_features
from one_jax.progress import track

_IMAGES_A_FILE = 2048


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Details:
    """What `describe_details` makes, and what `search_pictures` finds small parts by.

    Attributes:
        files: inverted files of local features.
        images: for each file, the gallery's image in each of its rows, or else -1.
        present: whether each image of the gallery has details.
    """

    files: tuple[UInt8[np.ndarray, " bytes"], ...]
    images: tuple[Int[np.ndarray, " rows"], ...]
    present: Bool[np.ndarray, " images"]


def describe_details(images: Sequence[ImageSource], *, progress: bool = False) -> Details:
    """Find the local features of a gallery's images, for `fit_model`.

    An image that cannot be read has none, and is not `present`.

    >>> describe_details([np.zeros((48, 64, 3), np.uint8), "absent.jpg"]).present.tolist()
    [True, False]
    """
    if is_picture(images):
        raise InputError("images is a single image; put it in a list")
    present = np.zeros(len(images), bool)

    def make(number: int) -> np.ndarray:
        try:
            picture = read_image(images[number], at_least=SIDE, max_pixels=math.inf).image
        except UnreadableImageError:
            return np.zeros((MAX_FEATURES, 2), np.uint64)
        present[number] = True
        return packed_details(stored_features(picture))

    made = prefetched(make, range(len(images)), workers=DECODERS, ahead=2 * DECODERS)
    shown = track(made, len(images), "finding details", show=progress)
    files = tuple(invert(np.stack(some)) for some in batched(shown, _IMAGES_A_FILE))
    rows = np.split(np.arange(len(images)), range(_IMAGES_A_FILE, len(images), _IMAGES_A_FILE))
    return Details(files, tuple(rows[: len(files)]), present)
