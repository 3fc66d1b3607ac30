"""Ranks images and classes by nearest-region distance (ONE)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, Tensor, namespace
from one_jax.devices import Precision
from one_jax.errors import InputError
from one_jax.nearest.cascade import shortlist_length
from one_jax.nearest.index import Index
from one_jax.nearest.job import Adc, Job
from one_jax.nearest.rescore import rescored
from one_jax.nearest.scan import Batch, Ranking, best
from one_jax.settings import check_count

# How many images or classes beyond `top_k` are rescored at first, after a rounded scan.
_SPARE_IMAGES, _SPARE_CLASSES = 16, 3
_ROUGH_IMAGES = 512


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
    precision: Precision = "auto",
    exhaustive: bool = False,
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
        adc: how PQ codes are scanned. `tables` looks distances up in float32, `bytes` in
            rounded tables, and `decode` decodes and multiplies.
        precision: of products. `auto` takes `bfloat16` where it is faster. After `bytes` or
            `bfloat16` the best are rescored in float32, so all give the same ranking. Under
            `jit` or `vmap` nothing is rounded.
        exhaustive: scan every image. Otherwise an index of 20,000 images or more, built with a
            projection, is first cut to a shortlist, which now and then misses one.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> search(build_index(gallery), gallery[[4, 2], :3], top_k=1).ids
    array([[4],
           [2]], dtype=int32)
    """
    job = Job(
        index, queries, weights, candidates, leave_out, adc, precision, _cut(top_k, exhaustive)
    )
    top_k = _limited(top_k, job.searchable_images, "images to find; add some")
    form = job.rough_form(top_k + _SPARE_IMAGES, job.scanned)

    def rank(batch: Batch) -> Ranking:
        def exact(images: np.ndarray) -> Ranking:
            return job.scan(batch, images).nearest_images(len(images))

        likely = job.candidates_for(batch)
        if form:
            length = min(job.size if likely is None else len(likely), max(_ROUGH_IMAGES, 8 * top_k))
            rough = job.scan(batch, likely, form).nearest_images(length)
            if ranking := rescored(rough, exact, top_k, _SPARE_IMAGES):
                return ranking
        return job.scan(batch, likely).nearest_images(top_k)

    return job.run(rank, form)


def classify(
    index: Index,
    queries: Rows,
    *,
    top_k: int = 1,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Int[Tensor, "*queries"] | None = None,
    adc: Adc = "auto",
    precision: Precision = "auto",
    exhaustive: bool = False,
) -> Ranking:
    """Rank classes: each query region takes the nearest region of any image of the class.

    The arguments are those of `search`. A class whose only image is left out is at +inf. In a
    large index, a class is represented by those of its images that reach the shortlist.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> classify(build_index(gallery, labels=[0, 0, 1, 1, 2, 2]), gallery[4]).ids
    array([2], dtype=int32)
    """
    job = Job(index, queries, weights, candidates, leave_out, adc, precision, _cut(1, exhaustive))
    top_k = _limited(top_k, job.searchable_classes, "labelled images; give build_index labels")
    form = job.rough_form(top_k + _SPARE_CLASSES, index.classes)

    def rank(batch: Batch) -> Ranking:
        likely = job.candidates_for(batch, top_k)

        def exact(classes: np.ndarray) -> Ranking:
            distances = job.scan(batch, job.members(classes, likely)).class_distances()[:, classes]
            return best(distances, len(classes), np.broadcast_to(classes, distances.shape))

        if form:
            rough = best(job.scan(batch, likely, form).class_distances(), index.classes)
            if ranking := rescored(rough, exact, top_k, _SPARE_CLASSES):
                return ranking
        return best(job.scan(batch, likely).class_distances(), top_k)

    return job.run(rank, form)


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
    job = Job(index, queries, None, candidates, None, "decode", "float32")
    ordered = None if candidates is None else namespace(candidates).asarray(candidates, np.int32)
    return job.run(lambda batch: Matches(*job.scan(batch, ordered).matches(locate)))


def _cut(top_k: int, exhaustive: bool) -> int | None:
    check_count("top_k", top_k)
    return None if exhaustive else shortlist_length(top_k)


def _limited(top_k: int, count: Callable[[int], int], what: str) -> int:
    check_count("top_k", top_k)
    if (available := count(top_k)) < 1:
        raise InputError(f"the database is empty: it has no {what}")
    return min(top_k, available)
