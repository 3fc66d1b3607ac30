"""Sorts a gallery's images into groups of like ones, for an overview."""

import math

import jax
import numpy as np
from jaxtyping import Int

from one_jax.engine.kmeans import fit_kmeans
from one_jax.model.model import Model
from one_jax.model.rerank import stored_vectors

_MOST_GROUPS, _FITTED_IMAGES, _IMAGES_PER_READ = 150, 8192, 8192


def group_images(model: Model, images: Int[np.ndarray, " images"]) -> list[np.ndarray]:
    """By k-means. The largest group comes first, and in each the most typical image."""
    if len(images) < 2:
        return [images] * len(images)

    def vectors(some: np.ndarray) -> np.ndarray:
        own = stored_vectors(model.index, some) if model.gists is None else model.gists[some]
        return np.asarray(own, np.float32).reshape(len(some), -1)

    sample = vectors(images[:: -(-len(images) // _FITTED_IMAGES)])
    mean, count = sample.mean(axis=0), min(_MOST_GROUPS, math.ceil(math.sqrt(len(images))))
    centres = _unit(np.asarray(fit_kmeans(jax.random.key(0), _unit(sample - mean), clusters=count)))
    nearest, cosines = np.zeros(len(images), int), np.zeros(len(images))
    for start in range(0, len(images), _IMAGES_PER_READ):
        block = slice(start, start + _IMAGES_PER_READ)
        products = _unit(vectors(images[block]) - mean) @ centres.T
        nearest[block], cosines[block] = products.argmax(axis=1), products.max(axis=1)
    order = np.lexsort((-cosines, nearest))
    groups = np.split(images[order], np.flatnonzero(np.diff(nearest[order])) + 1)
    return sorted(groups, key=len, reverse=True)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
