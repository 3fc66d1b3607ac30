"""Search over several processes of `jax.distributed`, each of which holds a share of the images.

Every process makes the same calls with the same queries, and gets the same answer. An image's id
is its place among all the shares, in the order of the processes.
"""

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jaxtyping import Float, Shaped

from one_jax.arrays import Tensor
from one_jax.core.nbnn import weighted_mean
from one_jax.core.ranking import Ranking
from one_jax.engine.blocks import pad_rows
from one_jax.engine.index import UNLABELLED, Index, with_labels
from one_jax.engine.queries import NOBODY, Batch, batches, joined, make_request
from one_jax.engine.scan import Scan, best
from one_jax.engine.search import search
from one_jax.engine.search_plan import plan_search
from one_jax.errors import InputError
from one_jax.settings import check_count


def own_share(count: int) -> slice:
    """Which of `count` images this process describes and holds.

    >>> own_share(10)
    slice(0, 10, None)
    """
    process, processes = jax.process_index(), jax.process_count()
    if count < processes:
        raise InputError(f"{count} images cannot be shared by {processes} processes; use fewer")
    return slice(count * process // processes, count * (process + 1) // processes)


def gather_shares(rows: Shaped[Tensor, "own ..."]) -> Shaped[np.ndarray, "all ..."]:
    """Every process's rows, joined in order: a sample to which all can fit the same models.

    >>> gather_shares(np.zeros((3, 5, 16), np.float32)).shape
    (3, 5, 16)
    """
    lengths = process_allgather(np.int32(len(rows)))
    shares = process_allgather(pad_rows(np.asarray(rows), int(lengths.max())))
    return np.concatenate([share[:length] for share, length in zip(shares, lengths, strict=True)])


def search_shares(
    index: Index,
    queries: Float[Tensor, "*queries regions dim"],
    *,
    top_k: int = 10,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    exhaustive: bool = False,
) -> Ranking:
    """`search` over all the shares. Only each one's `top_k` crosses the network.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> search_shares(build_index(gallery[own_share(6)]), gallery[4], top_k=1).ids
    array([4], dtype=int32)
    """
    own = search(index, queries, top_k=top_k, weights=weights, exhaustive=exhaustive)
    first = process_allgather(np.int32(len(index)))[: jax.process_index()].sum(dtype=np.int32)
    ids, distances = (gather_shares(part.T).T for part in (own.ids + first, own.distances))
    return best(distances, top_k, ids)


def classify_shares(
    index: Index,
    queries: Float[Tensor, "*queries regions dim"],
    *,
    top_k: int = 1,
    weights: Float[Tensor, "*#queries regions"] | None = None,
) -> Ranking:
    """`classify` over all the shares. Only each query region's minimum for each class crosses.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> classify_shares(build_index(gallery, labels=[0, 0, 1, 1, 2, 2]), gallery[4]).ids
    array([2], dtype=int32)
    """
    check_count("top_k", top_k)
    labels = np.asarray(index.labels)
    classes = np.setdiff1d(gather_shares(np.unique(labels)), UNLABELLED)
    if not len(classes):
        raise InputError("the database has no labelled images; give build_index labels")
    if classes[-1] >= len(classes):
        numbers = np.where(labels == UNLABELLED, UNLABELLED, np.searchsorted(classes, labels))
        index = with_labels(index, numbers, len(classes))
    request = make_request(index, queries, weights)
    plan, rankings = plan_search(index, request), []
    for batch in batches(index, request, plan.batch_size):
        # As a query of its own, a region's distance to a class is just its minimum.
        vectors = batch.vectors.reshape(-1, 1, batch.vectors.shape[-1])
        ones = np.ones(vectors.shape[:2], np.float32)
        alone = Batch(vectors, ones, np.full(len(ones), NOBODY, np.int32))
        own = Scan(index, alone, None, plan.exact, plan.devices).class_distances().T
        minima = process_allgather(pad_rows(own[: len(classes)], len(classes), np.inf)).min(axis=0)
        distances = weighted_mean(minima.reshape(-1, *batch.weights.shape), batch.weights)
        rankings.append(best(np.asarray(distances).T, top_k, classes[None]))
    return joined(request, rankings)
