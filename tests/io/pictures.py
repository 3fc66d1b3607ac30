"""A small photograph, and ways to read and compare it."""

import numpy as np
import skimage.data
from PIL import ExifTags, Image

from one_jax.io.images import (
    read_image,
)

PHOTO = Image.fromarray(skimage.data.chelsea()).resize((96, 64))


def pixels(source, **options):
    image = read_image(source, **options).image
    assert image.mode == "RGB"
    return np.asarray(image)


def gap(found, expected):
    assert np.shape(found) == np.shape(expected)
    return np.abs(np.asarray(found, float) - np.asarray(expected, float)).mean()


def exif(orientation):
    tags = Image.Exif()
    tags[ExifTags.Base.Orientation] = orientation
    return tags.tobytes()
