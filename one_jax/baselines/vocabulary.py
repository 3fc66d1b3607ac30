"""Visual words: a k-means codebook of RootSIFT descriptors."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.baselines.sift import root_sift
from one_jax.engine.blocks import map_rows
from one_jax.engine.kmeans import fit_kmeans, nearest_centroids
from one_jax.errors import InputError

_MAX_TRAINING_DESCRIPTORS = 2**20
_DESCRIPTORS_PER_WORD = 8, 1024  # at least, at most
_ITERATIONS = 17
_BLOCK = 256


def fit_vocabulary(
    key: Array, sifts: Sequence[np.ndarray], *, words: int
) -> Float[Array, "words 128"]:
    """Cluster a sample of each image's SIFT. With few descriptors, there are fewer words."""
    least, most = _DESCRIPTORS_PER_WORD
    sample = sample_sift(key, sifts, words * most)
    words = min(words, max(1, len(sample) // least))
    return fit_kmeans(key, sample, clusters=words, iterations=_ITERATIONS)


def sample_sift(key: Array, sifts: Sequence[np.ndarray], count: int) -> np.ndarray:
    """About `count` RootSIFT descriptors, as many from each image."""
    share = -(-min(_MAX_TRAINING_DESCRIPTORS, count) // len(sifts))
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    sample = root_sift(np.concatenate([rng.permutation(sift)[:share] for sift in sifts]))
    if not len(sample):
        raise InputError("SIFT found no keypoints in these images; use images with some texture")
    return sample


def assign_words(vocabulary: Tensor, sift: np.ndarray) -> Int[np.ndarray, " keypoints"]:
    if not len(sift):
        return np.zeros(0, np.int32)
    return map_rows(nearest_centroids, vocabulary, root_sift(sift), _BLOCK)
