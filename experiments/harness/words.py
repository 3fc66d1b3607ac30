"""The bag of words and the Fisher vector, on cached SIFT."""

from collections.abc import Sequence

import jax
import numpy as np
import scipy.sparse

from experiments.harness.workspace import Workspace
from one_jax.baselines.bovw import count_words
from one_jax.baselines.fisher import FISHER_COMPONENTS, encode_fisher, fit_fisher
from one_jax.baselines.vocabulary import assign_words, fit_vocabulary
from one_jax.io.cache import cache_key
from one_jax.progress import track

DEFAULT_WORDS = 2**16


def vocabulary_of(workspace: Workspace, sifts: Sequence[np.ndarray], words: int) -> jax.Array:
    name = f"words-{cache_key(*map(cache_key, sifts), words, workspace.seed)}"
    key = jax.random.key(workspace.seed)
    with workspace.costs.stage("fit"):
        stored = workspace.remembered(name, lambda: fit_vocabulary(key, sifts, words=words))
    return jax.device_put(stored)


def word_counts(
    workspace: Workspace, vocabulary: jax.Array, sifts: Sequence[np.ndarray]
) -> scipy.sparse.csr_array:
    with workspace.costs.stage("quantise"):
        assigned = (assign_words(vocabulary, sift) for sift in sifts)
        return count_words(track(assigned, len(sifts), "quantising", show=True), len(vocabulary))


def fisher_vectors(
    workspace: Workspace, training: Sequence[np.ndarray], *groups: Sequence[np.ndarray]
) -> list[np.ndarray]:
    """Of each group of images' SIFT, by a mixture that is fitted to `training`."""
    with workspace.costs.stage("fit"):
        model = fit_fisher(jax.random.key(workspace.seed), training, components=FISHER_COMPONENTS)
    with workspace.costs.stage("quantise"):
        return [np.array([encode_fisher(model, sift) for sift in sifts]) for sifts in groups]
