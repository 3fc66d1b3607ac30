import jax
import numpy as np
import pytest
from PIL import Image

import one_jax as oj

SIZE = 24


def pillow_crops(pixels, regions, interpolation):
    """In Pillow's float mode, which neither rounds nor clips."""
    height, width, _ = pixels.shape
    planes = [Image.fromarray(plane) for plane in pixels.astype(np.float32).transpose(2, 0, 1)]
    resample = Image.Resampling[interpolation.upper()]
    boxes = regions.boxes.astype(float).clip(0, 1) * [width, height, width, height]
    squares = [
        np.dstack([plane.resize((SIZE, SIZE), resample, box=tuple(box)) for plane in planes])
        for box in boxes
    ]
    return np.array(list(map(np.rot90, squares, regions.turns)))


def noise(height, width):
    return np.random.default_rng([height, width]).integers(0, 256, (height, width, 3), np.uint8)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_crops_match_pillow_at_any_image_size_with_one_program(interpolation, compilations):
    regions = oj.grid_regions(layers=3, rotated_layers=2)
    shapes = [(150, 150), (97, 131), (140, 9), (24, 24), (5, 7), (1, 1)]
    with compilations() as compiled:
        for height, width in shapes:
            # What lies beyond the image must not leak into it.
            canvas = np.full((150, 150, 3), 255, np.uint8)
            canvas[:height, :width] = pixels = noise(height, width)
            extent = np.array([height, width])
            found = oj.crop_regions(
                canvas, regions, size=SIZE, extent=extent, interpolation=interpolation
            )
            expected = pillow_crops(pixels, regions, interpolation)
            np.testing.assert_allclose(np.asarray(found), expected, atol=0.02)
    assert len(compiled) == 1


def test_random_boxes_match_pillow_under_vmap():
    corners = np.sort(np.random.default_rng(0).uniform(size=(3, 8, 2, 2)), axis=2)
    sets = [oj.box_regions(boxes.reshape(8, 4), rotated=2) for boxes in corners]
    images = noise(3 * 70, 110).reshape(3, 70, 110, 3)
    found = jax.vmap(lambda image, regions: oj.crop_regions(image, regions, size=SIZE))(
        images, oj.stack_regions(sets)
    )
    expected = [pillow_crops(*pair, "bilinear") for pair in zip(images, sets, strict=True)]
    np.testing.assert_allclose(found, expected, atol=0.02)


def test_a_turn_is_anticlockwise():
    pixels = noise(SIZE, SIZE)
    turned = oj.crop_regions(pixels, oj.grid_regions(layers=1, rotated_layers=1), size=SIZE)[1]
    expected = Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_90)
    np.testing.assert_allclose(turned, np.asarray(expected), atol=1e-3)
