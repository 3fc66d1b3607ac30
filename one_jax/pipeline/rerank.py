"""Re-ranks ONE's best results by SLEM, with one vector an image."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, Tensor, namespace, on_host, unit_length
from one_jax.compress.pca import project
from one_jax.compress.pq import decode_pq
from one_jax.exemplar.kernel_slem import (
    KernelSlem,
    encode_kernel_slem,
    fit_kernel_slem,
    kernel_slem_similarity,
    retune_kernel_slem,
)
from one_jax.exemplar.kernels import KERNELS
from one_jax.exemplar.linear_slem import (
    LinearSlem,
    encode_linear_slem,
    fit_linear_slem,
    retune_linear_slem,
)
from one_jax.nearest.index import Index
from one_jax.nearest.scan import Ranking, best
from one_jax.settings import SLEM_KINDS, check_choice

Slem = LinearSlem | KernelSlem

RERANK_DEPTH = 100
_IMAGES_PER_READ = 128


def fit_slem(kind: str, negatives: Tensor, *, gamma: float | Tensor = 0.1) -> Slem:
    """Linear SLEM, or full-rank kernel SLEM with the kernel of that name."""
    check_choice("SLEM", kind, SLEM_KINDS)
    if kind == "linear":
        return fit_linear_slem(negatives)
    return fit_kernel_slem(negatives, KERNELS[kind](gamma))


def retune_slem(model: Slem, regularization: float | Tensor) -> Slem:
    if isinstance(model, LinearSlem):
        return retune_linear_slem(model, regularization=regularization)
    return retune_kernel_slem(model, regularization=regularization)


def image_vectors(
    index: Index, descriptors: Rows, weights: Float[Tensor, "*#images regions"] | None = None
) -> Float[Tensor, "images dim"]:
    """One unit vector for each of some described images: the mean of its projected regions.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> image_vectors(build_index(gallery), gallery).shape
    (6, 16)
    """
    xp = namespace(index, descriptors, weights)
    shares = xp.broadcast_to(np.float32(1) if weights is None else weights, descriptors.shape[:2])

    def read(images: np.ndarray) -> Tensor:
        some = descriptors[images]
        projected = some if index.projection is None else project(index.projection, some)
        return _pooled(projected, shares[images])

    return _in_reads(read, np.arange(len(descriptors)))


def stored_vectors(index: Index, images: Int[Tensor, " images"]) -> Float[Tensor, "images dim"]:
    """The same for images of the index itself, from their codes if it has only those."""
    # Rows may lie on disk, so only traced ids, which need them all at hand, load them whole.
    place = jnp.asarray if isinstance(images, jax.core.Tracer) else on_host
    rows, mask, images = place(index.rows), place(index.mask), on_host(images)

    def read(some: Tensor) -> Tensor:
        vectors = rows[some] if index.quantizer is None else decode_pq(index.quantizer, rows[some])
        return _pooled(vectors, mask[some])

    return _in_reads(read, images)


def slem_similarity(
    model: Slem, queries: Float[Tensor, "queries dim"], database: Float[Tensor, "images dim"]
) -> Float[Tensor, "queries images"]:
    """The cosine between the SLEM classifiers of each query and each database vector."""
    if isinstance(model, LinearSlem):
        left, right = (encode_linear_slem(model, side) for side in (queries, database))
        with jax.default_matmul_precision("highest"):
            return left @ right.T
    features = (encode_kernel_slem(model, side) for side in (queries, database))
    return kernel_slem_similarity(model, *features)


def rerank(
    ranking: Ranking,
    model: Slem,
    index: Index,
    query_vectors: Float[Tensor, "queries dim"],
    *,
    weight: float | Float[Tensor, ""] = 0.5,
    depth: int = RERANK_DEPTH,
) -> Ranking:
    """Reorder a `[queries, top_k]` ranking by a blend of its distances and SLEM's.

    Args:
        ranking: from `search`.
        model: linear or kernel SLEM, fitted to the `image_vectors` of some negatives.
        index: the one that was searched.
        query_vectors: the queries' `image_vectors`.
        weight: SLEM's share. Its distance is 2 - 2 cosine, the same scale as ONE's.
        depth: how many of the best results are re-ranked. The rest stay behind them, unchanged.

    >>> import one_jax as oj
    >>> gallery, negatives = np.random.default_rng(0).normal(size=(2, 20, 5, 16))
    >>> index = oj.build_index(gallery, projection=oj.fit_pca(gallery))
    >>> model = oj.fit_linear_slem(image_vectors(index, negatives))
    >>> ranking = oj.search(index, gallery[:2], top_k=5)
    >>> rerank(ranking, model, index, image_vectors(index, gallery[:2])).ids[:, 0].tolist()
    [0, 1]
    """
    xp = namespace(ranking, model, index, query_vectors, weight)
    similarities = []
    for start in range(0, len(query_vectors), _IMAGES_PER_READ):
        ids = ranking.ids[start : start + _IMAGES_PER_READ, :depth]
        # Queries share many results, and each of those is solved once.
        fixed_size = {} if xp is np else {"size": min(ids.size, len(index))}
        images, columns = xp.unique(ids, return_inverse=True, **fixed_size)
        some = query_vectors[start : start + _IMAGES_PER_READ]
        cosines = slem_similarity(model, some, stored_vectors(index, images))
        similarities.append(xp.take_along_axis(cosines, columns.reshape(ids.shape), axis=1))
    slem_distances = 2 - 2 * xp.concatenate(similarities)
    blended = (1 - weight) * ranking.distances[:, :depth] + weight * slem_distances
    head = best(blended, depth, ranking.ids[:, :depth])
    return jax.tree.map(lambda new, old: xp.hstack([new, old[:, depth:]]), head, ranking)


def _pooled(vectors: Tensor, shares: Tensor) -> Tensor:
    xp = namespace(vectors, shares)
    means = (xp.asarray(vectors, np.float32) * shares[..., None]).sum(axis=1)
    return unit_length(means)


def _in_reads(read: Callable[[Any], Tensor], images: Tensor) -> Tensor:
    starts = range(0, len(images), _IMAGES_PER_READ)
    parts = [read(images[start : start + _IMAGES_PER_READ]) for start in starts]
    return namespace(parts).concatenate(parts)
