"""The improved Fisher vector (Perronnin, Sanchez and Mensink, 2010), on RootSIFT after PCA."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from one_jax.arrays import Tensor
from one_jax.baselines.gmm import Gmm, fit_gmm, moments, posteriors
from one_jax.baselines.sift import root_sift
from one_jax.baselines.vocabulary import sample_sift
from one_jax.core.linalg import signed_root, unit_length
from one_jax.engine.blocks import pad_rows, round_up

FISHER_COMPONENTS = 64
_DIM = 64
_DESCRIPTORS_PER_COMPONENT = 32, 2048  # at least, at most
_BLOCK = 512


class FisherModel(NamedTuple):
    """A diagonal covariance suits descriptors only after PCA has decorrelated them."""

    mean: Float[np.ndarray, " 128"]
    axes: Float[np.ndarray, "128 dim"]
    gmm: Gmm


def fit_fisher(key: Array, sifts: Sequence[np.ndarray], *, components: int) -> FisherModel:
    """With few descriptors, there are fewer components."""
    least, most = _DESCRIPTORS_PER_COMPONENT
    sample = sample_sift(key, sifts, components * most)
    mean = sample.mean(axis=0)
    centred = sample - mean
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_DIM:]
    components = min(components, max(1, len(sample) // least))
    return FisherModel(mean, axes, fit_gmm(key, centred @ axes, components=components))


def encode_fisher(model: FisherModel, sift: np.ndarray) -> Float[Array, " dim"]:
    """With the signed root and L2 normalisation. An image without keypoints gives zeros."""
    rows = round_up(max(len(sift), 1), _BLOCK)
    local = pad_rows((root_sift(sift) - model.mean) @ model.axes, rows)
    return unit_length(signed_root(fisher_gradients(model.gmm, local, np.arange(rows) < len(sift))))


@jax.jit
def fisher_gradients(
    gmm: Gmm, vectors: Float[Tensor, "count dim"], real: Bool[Tensor, " count"]
) -> Float[Array, " gradients"]:
    """Of the mean log-likelihood, by the means and then by the deviations, each whitened."""
    counts, sums, squares = moments(posteriors(gmm, vectors) * real[:, None], vectors)
    counts, weights = counts[:, None], gmm.weights[:, None]
    by_means = (sums - counts * gmm.means) / jnp.sqrt(gmm.variances * weights)
    spread = (squares - 2 * sums * gmm.means + counts * gmm.means**2) / gmm.variances
    by_deviations = (spread - counts) / jnp.sqrt(2 * weights)
    return jnp.stack([by_means, by_deviations]).ravel() / jnp.maximum(real.sum(), 1)
