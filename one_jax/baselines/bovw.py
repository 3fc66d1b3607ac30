"""The bag of visual words: hard assignment, idf weights and an inverted file."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float

Idf = Literal["plain", "lp"]

# The exponent that Zheng et al. (CVPR 2013) recommend.
_LP_EXPONENT = 3.5


class InvertedFile(NamedTuple):
    """For each word, the images that hold it with their unit-length tf-idf weights."""

    postings: scipy.sparse.csr_array
    idf: Float[np.ndarray, " words"]


def count_words(images: Iterable[np.ndarray], words: int) -> scipy.sparse.csr_array:
    """`[images, words]` counts, from each image's word numbers."""
    found, counts = zip(*(np.unique(image, return_counts=True) for image in images), strict=True)
    starts = np.cumsum([0, *map(len, found)])
    entries = np.concatenate(counts).astype(np.float32), np.concatenate(found), starts
    return scipy.sparse.csr_array(entries, shape=(len(found), words))


def build_inverted_file(counts: scipy.sparse.csr_array, *, idf: Idf = "lp") -> InvertedFile:
    """`plain` idf counts the images that hold a word; `lp` also punishes bursts of it."""
    images = counts.shape[0]
    holders = (counts > 0).sum(axis=0)
    if idf == "plain":
        weights = np.log(images / np.maximum(holders, 1))
    else:
        lengths = counts.sum(axis=1)
        bursts = (lengths / max(lengths.mean(), 1)) @ counts.power(_LP_EXPONENT)
        mean_counts = np.maximum(counts.sum(axis=0) / np.maximum(holders, 1), 1)
        weights = np.log1p(images * np.log1p(mean_counts) / np.where(holders, bursts, 1))
    weights = np.where(holders, weights, 0).astype(np.float32)
    return InvertedFile(tf_idf(counts, weights).T.tocsr(), weights)


def bovw_similarity(
    inverted: InvertedFile, counts: scipy.sparse.csr_array
) -> Float[np.ndarray, "queries images"]:
    return (tf_idf(counts, inverted.idf) @ inverted.postings).toarray()


def tf_idf(counts: scipy.sparse.csr_array, idf: np.ndarray) -> scipy.sparse.csr_array:
    weighted = counts * idf
    lengths = np.sqrt(weighted.power(2).sum(axis=1))
    return (weighted / np.where(lengths > 0, lengths, 1)[:, None]).tocsr()
