"""Re-ranks ONE's best results by SLEM, with one vector an image."""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Rows, Tensor, static
from one_jax.core.kernel_slem import KernelSlem
from one_jax.core.kernels import KERNELS
from one_jax.core.linalg import matmul, unit_length
from one_jax.core.linear_slem import LinearSlem
from one_jax.core.pca import Projection, project
from one_jax.core.pq import Quantizer, decode_pq
from one_jax.core.ranking import Ranking, rank
from one_jax.engine.blocks import map_rows, on_host
from one_jax.engine.checks import broadcast
from one_jax.engine.index import Index, has_regions
from one_jax.engine.kernel_slem import (
    encode_kernel_slem,
    fit_kernel_slem,
    kernel_slem_similarity,
    retune_kernel_slem,
)
from one_jax.engine.linear_slem import encode_linear_slem, fit_linear_slem, retune_linear_slem
from one_jax.engine.pca import check_width
from one_jax.engine.scan import best
from one_jax.engine.tracing import is_traced
from one_jax.errors import InputError, option
from one_jax.settings import SLEM_KINDS, check_choice

Slem = LinearSlem | KernelSlem

RERANK_DEPTH = 100
_GALLERY_NEGATIVES = 2000
_MAX_COSINES = 2**26
_POOLED_IMAGES, _IMAGES_PER_READ = 16, 128


class Reranker(Protocol):
    """A pytree that reorders the best `depth` results of each query, and leaves the rest."""

    @property
    def depth(self) -> int: ...

    def __call__(
        self,
        ranking: Ranking,
        index: Index,
        queries: Rows,
        mask: Float[Tensor, "*#queries regions"],
    ) -> Ranking:
        """`queries` are `[queries, regions, dim]` descriptors, and `mask` marks the real ones."""
        ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SlemReranker:
    """`rerank` as a stage of a `Model`, with the same arguments."""

    slem: Slem
    weight: float | Float[Tensor, ""] = 0.5
    depth: int = static(default=RERANK_DEPTH)

    def __call__(self, ranking: Ranking, index: Index, queries: Rows, mask: Tensor) -> Ranking:
        vectors = image_vectors(index, queries, mask)
        return rerank(ranking, self.slem, index, vectors, weight=self.weight, depth=self.depth)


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


def gallery_negatives(index: Index) -> Float[Tensor, "images dim"]:
    """A sample of the gallery, for want of images from elsewhere."""
    if len(live := np.flatnonzero(has_regions(index))) < 2:
        raise InputError(f"SLEM needs two or more indexed photos; leave {option('rerank')} out")
    sample = np.random.default_rng(0).permutation(live)[:_GALLERY_NEGATIVES]
    return stored_vectors(index, np.sort(sample))


def image_vectors(
    index: Index, descriptors: Rows, weights: Float[Tensor, "*#images regions"] | None = None
) -> Float[Tensor, "images dim"]:
    """One unit vector for each of some described images: the mean of its projected regions.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> image_vectors(build_index(gallery), gallery).shape
    (6, 16)
    """
    if index.projection is not None:
        check_width(index.projection, descriptors)
    shares = broadcast(1 if weights is None else weights, descriptors.shape[:2], "weights", "f4")
    return map_rows(_pooled, (index.projection, None), (descriptors, shares), _POOLED_IMAGES)


def stored_vectors(
    index: Index, images: Int[Tensor, " images"], regions: int | None = None
) -> Float[Tensor, "images dim"]:
    """The same for images of the index itself, or for just their first `regions`."""
    rows, mask, vectors = on_host(index.rows), on_host(index.mask), []
    for start in range(0, len(images), _IMAGES_PER_READ):
        some = on_host(images)[start : start + _IMAGES_PER_READ]
        block = rows[some][:, :regions], mask[some][:, :regions]
        vectors.append(map_rows(_pooled, (None, index.quantizer), block, _POOLED_IMAGES))
    return np.concatenate(vectors)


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
    if is_traced(ranking, model, index, query_vectors, weight):
        return _rerank_traced(ranking, model, index, query_vectors, weight, depth)
    (ids, distances), cosines = map(np.asarray, ranking), []
    step = max(_IMAGES_PER_READ, _MAX_COSINES // len(index))
    for start in range(0, len(ids), step):
        some = slice(start, start + step)
        # Queries share many results, and each of those is solved once.
        images, columns = np.unique(ids[some, :depth], return_inverse=True)
        every = slem_similarity(model, query_vectors[some], stored_vectors(index, images))
        cosines.append(np.take_along_axis(every, columns.reshape(len(every), -1), axis=1))
    head = best(_blended(distances[:, :depth], np.vstack(cosines), weight), depth, ids[:, :depth])
    return jax.tree.map(lambda new, old: np.hstack([new, old[:, depth:]]), head, ranking)


def _rerank_traced(
    ranking: Ranking, model: Slem, index: Index, queries: Tensor, weight: Any, depth: int
) -> Ranking:
    rows, mask = jnp.asarray(index.rows[:]), jnp.asarray(index.mask)

    def cosines(query: tuple[Array, Array]) -> Tensor:
        vector, ids = query
        results = _pooled((None, index.quantizer), (rows[ids], mask[ids]))
        return slem_similarity(model, vector[None], results)[0]

    ids, distances = (part[:, :depth] for part in ranking)
    head = rank(_blended(distances, jax.lax.map(cosines, (queries, ids)), weight), ids, top_k=depth)
    return jax.tree.map(lambda new, old: jnp.hstack([new, old[:, depth:]]), head, ranking)


def _blended(distances: Tensor, cosines: Tensor, weight: Any) -> Tensor:
    # An image that was left out is at +inf, and must stay there even when ONE has no weight.
    return (1 - weight + 1e-30) * distances + weight * (2 - 2 * cosines)


@jax.jit
def _pooled(
    models: tuple[Projection | None, Quantizer | None], block: tuple[Array, Array]
) -> Float[Array, "images dim"]:
    (projection, quantizer), (rows, shares) = models, block
    vectors = rows if quantizer is None else decode_pq(quantizer, rows)
    vectors = jnp.where(shares[..., None] != 0, vectors, 0).astype(jnp.float32)
    vectors = vectors if projection is None else project(projection, vectors)
    return unit_length(matmul(shares[:, None].astype(jnp.float32), vectors)[:, 0])
