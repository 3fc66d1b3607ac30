"""Shortlists a large database in two steps, so that the full scan sees only a few images.

Both steps estimate the nearest-region distance itself, between summaries of the regions, as PLAID
does for text. The first counts differing bits in every image. The second takes the best of those,
with more summaries of the query, and with these unrounded.
"""

import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.engine.devices import Devices, calls_in_flight, on_cpu, spread
from one_jax.engine.index import Index, has_regions
from one_jax.engine.native import calls as native
from one_jax.engine.queries import Batch
from one_jax.engine.scan import Scan
from one_jax.engine.signatures import BITS, pack_signs, sign_quantizer, summarise, word_pages
from one_jax.lazy import prefetched

# What each step keeps at the least, and how many summaries of the query it asks with.
FIRST_KEPT, SECOND_KEPT = 2**13, 2**9
_FIRST_SUMMARIES, _SECOND_SUMMARIES = 4, 32
# A longer ranking gets this many candidates for each of its places.
_KEPT_PER_RESULT = 16


def shortlist_length(top_k: int) -> int:
    return max(SECOND_KEPT, _KEPT_PER_RESULT * top_k)


def shortlist(
    index: Index, query: Batch, length: int, devices: Devices, classes: int = 0
) -> Int[np.ndarray, " candidates"]:
    """The likeliest images for a batch of one query, by rising id.

    With `classes`, they are labelled ones, and come from at least that many classes.
    """
    assert index.signatures is not None
    planes, bits = index.signatures.planes, np.asarray(index.signatures.bits)
    labels, spares = np.asarray(index.labels), np.empty(0, np.int32)
    eligible = has_regions(index) & (labels >= 0) if classes else has_regions(index).copy()
    eligible[query.leave_out[query.leave_out >= 0]] = False
    wanted = max(FIRST_KEPT, length * FIRST_KEPT // SECOND_KEPT)
    kept = min(int(np.count_nonzero(eligible)), wanted)
    if kept and (classes or kept >= FIRST_KEPT):
        resident = index.signatures.resident if devices == index.devices else ()
        words = resident or word_pages(bits, devices)
        costs = _first_costs(words, *_summaries(query, planes, _FIRST_SUMMARIES), devices)
        costs = np.where(eligible, costs[: len(index)], np.inf)
        if classes:
            ids = np.flatnonzero(eligible).astype(np.int32)
            spares = ids[_best_of_classes(costs[ids], labels[ids], classes)]
        ids = _cheapest(costs, kept)
    else:
        ids = np.flatnonzero(eligible).astype(np.int32)
    if len(ids) > length:
        vectors, weights = _summaries(query, planes, _SECOND_SUMMARIES)
        coarse = Index(bits, np.broadcast_to(True, bits.shape[:2]), labels, None, sign_quantizer())
        asking = Batch(vectors[None], weights[None], query.leave_out)
        ids = np.asarray(Scan(coarse, asking, ids, "bytes", devices).nearest_images(length).ids[0])
    return np.union1d(ids, spares)


def _summaries(query: Batch, planes: Tensor, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Unit vectors across the planes, and how much each counts."""
    return jax.device_get(_across(query.vectors[0], query.weights[0], planes, count))


@functools.partial(jax.jit, static_argnames="count")
def _across(vectors: Array, weights: Array, planes: Array, count: int) -> tuple[Array, Array]:
    sides = summarise(vectors, weights, count) @ planes
    return unit_length(sides), jnp.linalg.norm(sides, axis=1)


def _first_costs(
    words: Iterable[Tensor], vectors: np.ndarray, weights: np.ndarray, devices: Devices
) -> Float[np.ndarray, " padded_images"]:
    asked, calls = np.asarray(pack_signs(vectors)).view(np.uint32), calls_in_flight(devices)
    natively = on_cpu(devices) and native.available()
    run = spread(native.hamming_costs if natively else _hamming_costs, devices, (0, None, None))

    def costs(page: Tensor) -> np.ndarray:
        return np.asarray(run(page, asked, weights)).ravel()

    return np.concatenate(list(prefetched(costs, words, workers=calls, ahead=calls)))


def _hamming_costs(words: Array, asked: Array, weights: Array) -> Array:
    """Written out, the sums fuse into one pass over the words."""

    def least(query: Array) -> Array:
        counts = (jax.lax.population_count(words[..., n] ^ query[n]) for n in range(BITS // 32))
        return functools.reduce(jnp.add, counts).min(axis=-1)

    return functools.reduce(jnp.add, (least(q) * w for q, w in zip(asked, weights, strict=True)))


def _cheapest(costs: np.ndarray, count: int) -> np.ndarray:
    """Their places, in rising order. Partitioning values is much faster than places."""
    near = np.flatnonzero(costs <= np.partition(costs, count - 1)[count - 1])
    return np.sort(near[np.argpartition(costs[near], count - 1)[:count]]).astype(np.int32)


def _best_of_classes(costs: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """The place of the best image in each of the `count` best classes."""
    least = np.full(labels.max(initial=0) + 1, np.inf, costs.dtype)
    np.minimum.at(least, labels, costs)
    places = np.flatnonzero(costs == least[labels])
    places = places[np.unique(labels[places], return_index=True)[1]]
    return places[np.argsort(costs[places], kind="stable")[:count]]
