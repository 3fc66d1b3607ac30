"""A backbone of one seeded layer, and synthetic photographs that it can tell apart."""

import functools

import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageDraw

from one_jax.backbones.backbone import Backbone, Features

SIZE, GRID, WIDTH = 32, 8, 16
_PATCH = SIZE // GRID


def _apply(params, pixels):
    patches = pixels.reshape(-1, GRID, _PATCH, GRID, _PATCH * 3).swapaxes(2, 3)
    feature_map = jnp.tanh(patches.reshape(-1, GRID, GRID, _PATCH**2 * 3) @ params["patches"])
    # Unlike the map's mean, this descriptor changes when the picture is turned or shifted.
    layout = feature_map.reshape(len(pixels), -1) @ params["layout"]
    return Features(feature_map.mean(axis=(1, 2)) + layout, feature_map)


def backbone(seed=0):
    rng = np.random.default_rng(seed)
    params = {
        "patches": rng.normal(0, 0.2, (_PATCH**2 * 3, WIDTH)).astype(np.float32),
        "layout": rng.normal(0, 0.005, (GRID**2 * WIDTH, WIDTH)).astype(np.float32),
    }
    return Backbone(apply=_apply, params=params, name="tiny", fingerprint=str(seed), size=SIZE)


def also_loading_tiny(load_backbone):
    @functools.wraps(load_backbone)
    def load(name="dinov2-small", **options):
        return backbone() if name == "tiny" else load_backbone(name, **options)

    return load


def photo(scene, view=0, size=(96, 80)):
    """Views of one scene are shifted, noisy windows on the same tinted blobs."""
    rng = np.random.default_rng(scene)
    blobs = rng.uniform(0, 110, 3) + rng.uniform(0, 70, (3, 3, 3)).repeat(6, 0).repeat(6, 1)
    blobs += rng.uniform(0, 75, (18, 18, 1))
    world = Image.fromarray(blobs.astype(np.uint8)).resize((144, 144), Image.Resampling.BICUBIC)
    rng = np.random.default_rng([scene, view])
    x, y = rng.uniform(0, 12, 2)
    pixels = np.asarray(world.resize(size, box=(x, y, x + 132, y + 132)), float)
    return Image.fromarray((pixels + rng.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8))


def save_photo(path, scene, view=0, size=(96, 80)):
    path.parent.mkdir(parents=True, exist_ok=True)
    photo(scene, view, size).save(path)
    return path


def scenery(seed, size=(400, 300)):
    """Overlapping shapes of every size, which give keypoints as a photograph does."""
    rng, picture = np.random.default_rng(seed), photo(seed, size=size)
    draw, tint = ImageDraw.Draw(picture), rng.uniform(0, 120, 3)
    for radius in np.geomspace(50, 3, 500):
        colour = tuple((tint + rng.uniform(0, 135, 3) / 2 + rng.uniform(0, 67)).astype(int))
        circle = (*rng.uniform(0, size), radius)
        draw.regular_polygon(circle, int(rng.integers(3, 7)), rng.uniform(0, 360), colour)
    grain = rng.normal(0, 4, (*size[::-1], 1))
    return Image.fromarray((picture + grain).clip(0, 255).astype(np.uint8))
