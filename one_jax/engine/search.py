"""Ranks images and classes by nearest-region distance (ONE).

A call is checked and planned. Each batch of its queries is then shortlisted, scanned and rescored.
"""

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.ranking import Matches, Ranking
from one_jax.engine import traced_search
from one_jax.engine.cascade import KEPT_FOR_CLASSES, Cascade, shortlist_length
from one_jax.engine.devices import Precision
from one_jax.engine.index import Index, with_labels
from one_jax.engine.nearest import nearest_images
from one_jax.engine.queries import (
    Batch,
    Request,
    batches,
    findable_classes,
    findable_images,
    joined,
    make_request,
    searchable_mask,
)
from one_jax.engine.rescore import is_settled, rescoring_depths
from one_jax.engine.scan import Scan, best
from one_jax.engine.search_plan import Adc, SearchPlan, check_forms, plan_search
from one_jax.engine.tracing import is_traced

# How many images or classes beyond `top_k` are rescored at first, after a rounded scan.
_SPARE_IMAGES, _SPARE_CLASSES = 6, 3
_ROUGH_IMAGES = 512
# A shortlist changes the distances to classes, so they take one much later than images do.
_CLASS_CASCADE_IMAGES = 20_000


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
        candidates: search these images only: their ids, or a mask of all the images.
        leave_out: for each query, an image that it must not find, such as itself.
        adc: how PQ codes are scanned. `tables` looks distances up in float32, `bytes` in
            rounded tables, and `decode` decodes and multiplies.
        precision: of products. `auto` rounds them where that is faster. The best of a rounded
            scan are rescored in float32, so the distances are exact and a miss is very unlikely.
            Under a JAX transformation, such as `jit` or `grad`, nothing is rounded or shortlisted.
        exhaustive: scan every image. Otherwise an index of 512 images or more, built with a
            projection, is first cut to a shortlist, which now and then misses one.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> search(build_index(gallery), gallery[[4, 2], :3], top_k=1).ids
    array([[4],
           [2]], dtype=int32)
    """
    check_forms(adc, precision)
    request = make_request(index, queries, weights, candidates, leave_out)
    top_k = findable_images(index, request, top_k)
    if is_traced(index, request):
        return traced_search.search(index, request, top_k)
    shortlist = None if exhaustive else shortlist_length(top_k, len(index))
    rescored = top_k + _SPARE_IMAGES
    plan = plan_search(index, request, adc, precision, shortlist=shortlist, rescored=rescored)
    each = batches(index, request, plan.batch_size)
    return joined(request, [_rank_images(index, request, plan, batch, top_k) for batch in each])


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

    The arguments are those of `search`. A class whose only image is left out is at +inf. From
    20,000 images on, a class is represented by those of its images that reach a shortlist.

    >>> from one_jax import build_index
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> classify(build_index(gallery, labels=[0, 0, 1, 1, 2, 2]), gallery[4]).ids
    array([2], dtype=int32)
    """
    check_forms(adc, precision)
    request = make_request(index, queries, weights, candidates, leave_out)
    top_k = findable_classes(index, request, top_k)
    if is_traced(index, request):
        return traced_search.classify(index, request, top_k)
    index, labels = _densely_labelled(index)
    size = len(index if request.candidates is None else request.candidates)
    shortlist = None if exhaustive or size < _CLASS_CASCADE_IMAGES else KEPT_FOR_CLASSES
    rescored = top_k + _SPARE_CLASSES
    plan = plan_search(
        index, request, adc, precision, shortlist=shortlist, rescored=rescored, groups=index.classes
    )
    each = batches(index, request, plan.batch_size)
    found = joined(request, [_rank_classes(index, request, plan, batch, top_k) for batch in each])
    return Ranking(labels[found.ids], found.distances)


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
    request = make_request(index, queries, candidates=candidates)
    if is_traced(index, request):
        return traced_search.match_regions(index, request, candidates, locate)
    plan = plan_search(index, request)
    ordered = None if candidates is None else np.asarray(candidates, np.int32)
    scans = (
        Scan(index, batch, ordered, plan.exact, plan.devices, locate)
        for batch in batches(index, request, plan.batch_size)
    )
    return joined(request, [Matches(*scan.matches()) for scan in scans])


def _rank_images(
    index: Index, request: Request, plan: SearchPlan, batch: Batch, top_k: int
) -> Ranking:
    if not plan.shortlist:
        return _rank_among(index, _candidates(request), plan, batch, top_k)
    mask = searchable_mask(index, request.candidates, batch.leave_out)
    cascade = Cascade(index, batch, plan.devices, mask)

    def rank_best_of(ids: np.ndarray) -> Ranking:
        for finalists in cascade.finalists(ids, top_k) if plan.finalists else ():
            own = plan.for_finalists(len(finalists.ids), top_k + _SPARE_IMAGES)
            ranking = _rank_among(index, finalists.ids, own, batch, top_k)
            if finalists.is_ample(ranking.ids):
                return ranking
        return _rank_among(index, ids, plan, batch, top_k)

    for shortlist in cascade.shortlists(plan.shortlist):
        ranking = rank_best_of(shortlist.ids)
        if shortlist.is_ample(ranking.ids):
            break
    return ranking


def _rank_among(
    index: Index, likely: np.ndarray | None, plan: SearchPlan, batch: Batch, top_k: int
) -> Ranking:
    if plan.rough:
        length = min(len(index if likely is None else likely), max(_ROUGH_IMAGES, 8 * top_k))
        rough = nearest_images(index, batch, likely, plan.rough, plan.devices, length)
        for depth in rescoring_depths(rough, top_k + _SPARE_IMAGES):
            images = np.unique(rough.ids[:, :depth])
            exact = nearest_images(index, batch, images, plan.exact, plan.devices, len(images))
            if is_settled(rough, exact, depth, top_k):
                return Ranking(*(part[:, :top_k] for part in exact))
    return nearest_images(index, batch, likely, plan.exact, plan.devices, top_k)


def _rank_classes(
    index: Index, request: Request, plan: SearchPlan, batch: Batch, top_k: int
) -> Ranking:
    likely = _candidates(request)
    if plan.shortlist:
        mask = searchable_mask(index, request.candidates, batch.leave_out)
        cascade = Cascade(index, batch, plan.devices, mask & (np.asarray(index.labels) >= 0))
        likely = np.union1d(cascade.shortlist(plan.shortlist).ids, cascade.best_of_classes(top_k))
    if plan.rough:
        distances = Scan(index, batch, likely, plan.rough, plan.devices).class_distances()
        rough = best(distances, index.classes)
        images = np.arange(len(index), dtype=np.int32) if likely is None else likely
        for depth in rescoring_depths(rough, top_k + _SPARE_CLASSES):
            classes = np.unique(rough.ids[:, :depth])
            members = images[np.isin(np.asarray(index.labels)[images], classes)]
            distances = Scan(index, batch, members, plan.exact, plan.devices).class_distances()
            exact = best(distances[:, classes], len(classes), classes[None])
            if is_settled(rough, exact, depth, top_k):
                return Ranking(*(part[:, :top_k] for part in exact))
    return best(Scan(index, batch, likely, plan.exact, plan.devices).class_distances(), top_k)


def _candidates(request: Request) -> np.ndarray | None:
    return None if request.candidates is None else np.asarray(request.candidates)


def _densely_labelled(index: Index) -> tuple[Index, np.ndarray]:
    """A scan holds minima for every class number, so labels with large gaps are renumbered."""
    if index.classes <= len(index):
        return index, np.arange(index.classes, dtype=np.int32)
    present, numbers = np.unique(np.append(index.labels, -1), return_inverse=True)
    return with_labels(index, numbers[:-1] - 1), present[1:].astype(np.int32)
