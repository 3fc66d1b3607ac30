"""VLAD on RootSIFT (Jegou et al., 2010)."""

import numpy as np
from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.baselines.sift import root_sift
from one_jax.baselines.vocabulary import assign_words
from one_jax.core.linalg import signed_root, unit_length

VLAD_WORDS = 64


def encode_vlad(vocabulary: Float[Tensor, "words 128"], sift: np.ndarray) -> Float[Tensor, " dim"]:
    """Each word's summed residuals, with signed root and L2 normalisation."""
    words, centres = assign_words(vocabulary, sift), np.asarray(vocabulary)
    residuals = np.zeros_like(centres)
    np.add.at(residuals, words, root_sift(sift) - centres[words])
    return unit_length(signed_root(residuals.ravel()))
