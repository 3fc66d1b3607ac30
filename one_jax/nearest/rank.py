"""Ranks images and classes by nearest-region distance (ONE)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import (
    Rows,
    Tensor,
    namespace,
)
from one_jax.errors import InputError
from one_jax.nearest.index import Index
from one_jax.nearest.job import Adc, Job
from one_jax.nearest.scan import Batch, Ranking, best
from one_jax.settings import check_positive

# How many images or classes beyond `top_k` are rescored after a scan of rounded tables.
_SPARE_IMAGES, _SPARE_CLASSES = 32, 4


class Matches(NamedTuple):
    """For each query region, its nearest region in each image and the squared distance to it."""

    distances: Float[Tensor, "*queries images regions"]
    regions: Int[Tensor, "*queries images regions"] | None


def search(
    index: Index,
    queries: Rows,
    *,
    top_k: int = 10,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Int[Tensor, "*queries"] | None = None,
    adc: Adc = "auto",
) -> Ranking:
    """Rank images by the mean distance from the query's regions to their nearest regions.

    Args:
        index: from `build_index`.
        queries: descriptors as `describe` returns them, `[queries, regions, dim]`, or
            `[regions, dim]` for one. The index projects them itself.
        top_k: how many to return; fewer come back if the database has fewer.
        weights: how much each query region counts; 0 leaves it out. They are scaled to sum to 1.
        candidates: search these images only.
        leave_out: for each query, an image that it must not find, such as itself.
        adc: how PQ codes are scanned. `bytes` scans rounded tables and rescores the best from
            float32 `tables`; `decode` decodes and multiplies. All give the same ranking.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> search(build_index(gallery), gallery[[4, 2], :3], top_k=1).ids
    array([[4],
           [2]], dtype=int32)
    """
    job = Job(index, queries, weights, candidates, leave_out, adc)
    top_k = _limited(top_k, job.searchable_images() - (leave_out is not None), "images; add some")

    def rank(batch: Batch) -> Ranking:
        shortlist = job.candidates
        if job.rounds and top_k + _SPARE_IMAGES < job.size:
            rough = job.scan(batch, shortlist, "bytes").nearest_images(top_k + _SPARE_IMAGES)
            shortlist = np.unique(rough.ids[np.isfinite(rough.distances)])
        return job.scan(batch, shortlist).nearest_images(top_k)

    return job.run(rank)


def classify(
    index: Index,
    queries: Rows,
    *,
    top_k: int = 1,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Int[Tensor, "*queries"] | None = None,
    adc: Adc = "auto",
) -> Ranking:
    """Rank classes: each query region takes the nearest region of any image of the class.

    The arguments are those of `search`. A class whose only image is left out is at +inf.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> classify(build_index(gallery, labels=[0, 0, 1, 1, 2, 2]), gallery[4]).ids
    array([2], dtype=int32)
    """
    job = Job(index, queries, weights, candidates, leave_out, adc)
    top_k = _limited(top_k, job.searchable_classes(), "labelled images; give build_index labels")

    def rank(batch: Batch) -> Ranking:
        shortlist = job.candidates
        if job.rounds and top_k + _SPARE_CLASSES < index.classes:
            rough = job.scan(batch, shortlist, "bytes").class_distances()
            members = np.isin(index.labels, best(rough, top_k + _SPARE_CLASSES).ids)
            shortlist = np.flatnonzero(members & job.searchable()).astype(np.int32)
        return best(job.scan(batch, shortlist).class_distances(), top_k)

    return job.run(rank)


def match_regions(
    index: Index,
    queries: Rows,
    *,
    candidates: Int[Tensor, " candidates"] | None = None,
    locate: bool = True,
) -> Matches:
    """Say which region matched which, in each candidate image and in the order given.

    Without `locate`, only the distances are found, which is faster.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> match_regions(build_index(gallery), gallery[4, [3, 0]], candidates=np.array([4])).regions
    array([[3, 0]], dtype=int32)
    """
    job = Job(index, queries, None, candidates, None, "decode")
    ordered = None if candidates is None else namespace(candidates).asarray(candidates, np.int32)
    return job.run(lambda batch: Matches(*job.scan(batch, ordered).matches(locate)))


def _limited(top_k: int, available: int, what: str) -> int:
    check_positive("top_k", top_k)
    if available < 1:
        raise InputError(f"the database is empty: it has no {what}")
    return min(top_k, available)
