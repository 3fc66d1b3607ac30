"""Checks the arguments of a search, and cuts its queries into batches of a fixed size."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.engine.blocks import on_host
from one_jax.engine.checks import broadcast, require_finite
from one_jax.engine.index import UNLABELLED, Index, has_regions
from one_jax.engine.pca import project
from one_jax.engine.tracing import is_known
from one_jax.errors import InputError
from one_jax.settings import check_count

NOBODY = -1
_COUNTED_IMAGES = 2**10


class Request(NamedTuple):
    """The checked arguments of one call. Each query's weights sum to 1."""

    queries: Rows
    weights: Float[Tensor, "queries regions"]
    leave_out: Int[Tensor, " queries"]
    candidates: Int[Tensor, " candidates"] | None
    single: bool


class Batch(NamedTuple):
    """Projected queries, the weights of their regions, and the image that each must not see."""

    vectors: Float[Tensor, "queries regions dim"]
    weights: Float[Tensor, "queries regions"]
    leave_out: Int[Tensor, " queries"]


def make_request(
    index: Index,
    queries: Rows,
    weights: Tensor | None = None,
    candidates: Tensor | None = None,
    leave_out: Tensor | None = None,
) -> Request:
    _check_queries(index, queries)
    single = len(queries.shape) == 2
    rows = on_host(queries)[None] if single else on_host(queries)
    weights = _checked_weights(weights, rows.shape[:2])
    leave_out = checked_leave_out(leave_out, len(rows), len(index))
    candidates = _checked_candidates(candidates, len(index))
    return Request(rows, weights, leave_out, candidates, single)


def batches(index: Index, request: Request, size: int) -> Iterator[Batch]:
    # A region that counts for no query is not scanned.
    asking, count = request.weights.any(axis=0), len(request.queries)
    for start in range(0, count, size):
        # The last query fills the batch, so that padding adds nothing to a shortlist.
        rows = np.arange(start, start + size).clip(max=count - 1)
        weights = request.weights[rows]
        vectors = request.queries[start : start + size][rows - start]
        require_finite(vectors, "the queries' descriptors", used=weights > 0, first_row=start)
        vectors = np.where(weights[..., None] > 0, vectors, 0)[:, asking].astype(np.float32)
        if index.projection is not None:
            vectors = project(index.projection, vectors)
        yield Batch(vectors, weights[:, asking], request.leave_out[rows])


def joined(request: Request, results: Sequence[Any]) -> Any:
    """The batches' results as one, without their padding."""
    wanted = 0 if request.single else slice(len(request.queries))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[wanted], *results)


def findable_images(index: Index, request: Request, top_k: int) -> int:
    """`top_k`, or fewer if not every query can find that many."""
    check_count("top_k", top_k)
    if is_known((index.mask, request.candidates)):
        found = np.empty(0, np.int32)
        for ids in _searchable(index, request):
            if len(found := np.concatenate([found, ids])) > top_k:
                break
        hidden = not is_known(request.leave_out) or bool(np.isin(request.leave_out, found).any())
        count = len(found) - int(hidden)
    else:
        hidden = not is_known(request.leave_out) or bool((request.leave_out != NOBODY).any())
        count = len(index if request.candidates is None else request.candidates) - int(hidden)
    return _at_most(top_k, count, "images to find; add some")


def findable_classes(index: Index, request: Request, top_k: int) -> int:
    check_count("top_k", top_k)
    count = index.classes
    if is_known((index.mask, index.labels, request.candidates)):
        labels, found = np.asarray(index.labels), set()
        for ids in _searchable(index, request):
            found |= set(labels[ids].tolist()) - {UNLABELLED}
            if len(found) >= top_k:
                break
        count = len(found)
    return _at_most(top_k, count, "labelled images; give it labels")


def searchable_mask(
    index: Index, candidates: Tensor | None, leave_out: Any
) -> Bool[np.ndarray, " images"]:
    mask = np.full(len(index), candidates is None)
    if candidates is not None:
        mask[np.asarray(candidates)] = True
    mask[np.setdiff1d(leave_out, NOBODY)] = False
    return mask & has_regions(index)


def chosen_images(index: Index, candidates: Tensor | None) -> Int[np.ndarray, " images"]:
    """Those of some ids or of a mask that can be found; by default, all that can."""
    return np.flatnonzero(
        searchable_mask(index, _checked_candidates(candidates, len(index)), NOBODY)
    )


def checked_leave_out(leave_out: Tensor | None, queries: int, images: int) -> Tensor:
    given = NOBODY if leave_out is None else leave_out
    if is_known(given):
        ids = np.asarray(given)
        if ids.dtype.kind not in "iu" or ((ids < NOBODY) | (ids >= images)).any():
            raise InputError(
                f"leave_out is out of range; use ids from 0 to {images - 1}, or -1 for none"
            )
    return broadcast(given, (queries,), "leave_out", np.int32)


def _at_most(top_k: int, available: int, what: str) -> int:
    if available < 1:
        raise InputError(f"the database is empty: it has no {what}")
    return min(top_k, available)


def _searchable(index: Index, request: Request) -> Iterator[np.ndarray]:
    mask, candidates = on_host(index.mask), request.candidates
    size = len(index if candidates is None else candidates)
    for start in range(0, size, _COUNTED_IMAGES):
        places = np.arange(start, min(start + _COUNTED_IMAGES, size))
        ids = places if candidates is None else np.asarray(candidates)[places]
        yield ids[mask[ids].any(axis=1)]


def _check_queries(index: Index, queries: Rows) -> None:
    if len(queries.shape) not in (2, 3) or not math.prod(queries.shape):
        raise InputError(
            f"queries have shape {queries.shape}; give [queries, regions, dim] or [regions, dim]"
        )
    dim = index.rows.shape[-1] if index.quantizer is None else index.quantizer.dim
    if index.projection is None and queries.shape[-1] != dim:
        raise InputError(
            f"queries have {queries.shape[-1]} dimensions, but the database has {dim}; "
            "describe both with the same backbone and mode"
        )


def _checked_weights(weights: Tensor | None, shape: tuple[int, ...]) -> Tensor:
    spread = broadcast(1 if weights is None else weights, shape, "weights", np.float32)
    totals = spread.sum(axis=1, keepdims=True)
    if is_known(spread) and not ((spread >= 0).all() and ((totals > 0) & (totals < np.inf)).all()):
        raise InputError("weights must be finite and not negative, and not all 0 for any query")
    return spread / totals


def _checked_candidates(candidates: Tensor | None, count: int) -> Tensor | None:
    if candidates is None:
        return None
    if not is_known(candidates):
        if candidates.dtype == bool:
            raise InputError("a traced mask cannot be counted; give it to restrict_index instead")
        return candidates.sort()
    given = np.asarray(candidates)
    is_mask = given.dtype == bool and given.shape == (count,)
    ids = np.flatnonzero(given) if is_mask else np.unique(given)
    if np.ndim(candidates) != 1 or ids.dtype.kind not in "iu" or not ids.size:
        raise InputError("candidates must be one or more image ids, or a mask of all the images")
    if ids[0] < 0 or ids[-1] >= count:
        raise InputError(f"candidates are out of range; use ids from 0 to {count - 1}")
    return ids.astype(np.int32)
