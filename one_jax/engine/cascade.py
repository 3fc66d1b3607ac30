"""Shortlists a large database in steps, so that the full scan sees only a few images.

Two steps estimate the nearest-region distance itself, between summaries of the regions, as PLAID
does for text. The first counts differing bits in every image. The second takes the best of those,
with more summaries of the query, and with these unrounded. A shortlist whose results lie
near its end may have missed others, so a longer one follows. Where the kernels multiply in int8,
a third step picks finalists, by comparing summaries of the query with the stored regions.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.engine.blocks import next_power_of_two
from one_jax.engine.devices import Devices, calls_in_flight, on_cpu, spread
from one_jax.engine.index import Index
from one_jax.engine.native import calls as native
from one_jax.engine.native import in_place
from one_jax.engine.nearest import nearest_images
from one_jax.engine.queries import Batch
from one_jax.engine.signatures import BITS, pack_signs, sign_quantizer, summarise, word_pages
from one_jax.lazy import prefetched

# The second step keeps at least this many, and this many for each place of a ranking.
LEAST_KEPT, _KEPT_PER_RESULT = 2**7, 12
# More images have more look-alikes.
_DOUBLED_ABOVE = 2**14, 2**18
# Classes are ranked from one shortlist, since each of its images counts.
KEPT_FOR_CLASSES = 2**9
# How many times as many the first step keeps, and then each longer shortlist.
_FIRST_FACTOR, _GROWTH = 16, (1, 4, 16)
_FIRST_SUMMARIES, _SECOND_SUMMARIES, _THIRD_SUMMARIES = 4, 32, 16
# The third step keeps at least this many, and this many for each place of a ranking.
_LEAST_FINALISTS, _FINALISTS_PER_RESULT = 32, 3
# It pays once the query has this many regions.
FINALISTS_FROM = 3 * _THIRD_SUMMARIES
_SAMPLED_EVERY = 64


class Shortlist(NamedTuple):
    """Images by rising id, and those of them that lay well within each step's cut."""

    ids: Int[np.ndarray, " candidates"]
    likeliest: Int[np.ndarray, " fewer"]

    def is_ample(self, results: Tensor) -> bool:
        return bool(np.isin(results, self.likeliest).all())


def shortlist_length(top_k: int, images: int) -> int:
    doublings = sum(images > size for size in _DOUBLED_ABOVE)
    return max(LEAST_KEPT << doublings, next_power_of_two(_KEPT_PER_RESULT * top_k))


class Cascade:
    """For a batch of one query. It passes over the images that are not in `mask`."""

    def __init__(self, index: Index, query: Batch, devices: Devices, mask: np.ndarray) -> None:
        assert index.signatures is not None
        self.index, self.devices, self.labels = index, devices, np.asarray(index.labels)
        bits, asking = np.asarray(index.signatures.bits), (query.vectors[0], query.weights[0])
        (signs, counts), *later = jax.device_get(_summaries(*asking, index.signatures.planes))
        self.second, self.third = (Batch(v[None], w[None], query.leave_out) for v, w in later)
        if on_cpu(devices) and native.available():
            self.costs = in_place.hamming_costs(bits, signs, counts)
        else:
            resident = index.signatures.resident if devices == index.devices else ()
            pages = resident or word_pages(bits, devices)
            self.costs = _first_costs(pages, signs, counts, devices, len(index))
        np.putmask(self.costs, ~mask, np.inf)
        everywhere = np.broadcast_to(True, bits.shape[:2])
        self.coarse = Index(bits, everywhere, self.labels, None, sign_quantizer())

    def shortlists(self, length: int) -> Iterator[Shortlist]:
        return (self.shortlist(length * growth) for growth in _GROWTH)

    def shortlist(self, length: int) -> Shortlist:
        first = _cheapest(self.costs, _FIRST_FACTOR * length)
        if len(first) <= length:
            return Shortlist(np.sort(first), first)
        among = np.sort(first)
        ranking = nearest_images(self.coarse, self.second, among, "bytes", self.devices, length)
        second = np.asarray(ranking.ids[0])
        likeliest = np.intersect1d(first[: _FIRST_FACTOR * length // 2], second[: length // 2])
        return Shortlist(np.sort(second), likeliest)

    def finalists(self, among: np.ndarray, top_k: int) -> Iterator[Shortlist]:
        """Longer and longer lists of the best of a shortlist, up to a quarter of it."""
        length = max(_LEAST_FINALISTS, _FINALISTS_PER_RESULT * top_k)
        if lengths := [length * own for own in _GROWTH if 4 * length * own <= len(among)]:
            ranking = nearest_images(
                self.index, self.third, among, "int8", self.devices, lengths[-1]
            )
            third = np.asarray(ranking.ids[0])
            yield from (Shortlist(np.sort(third[:n]), third[: 2 * n // 3]) for n in lengths)

    def best_of_classes(self, count: int) -> Int[np.ndarray, " classes"]:
        """The best image of each of the `count` best classes."""
        ids = np.flatnonzero(np.isfinite(self.costs)).astype(np.int32)
        costs, labels = self.costs[ids], self.labels[ids]
        least = np.full(labels.max(initial=0) + 1, np.inf, costs.dtype)
        np.minimum.at(least, labels, costs)
        places = np.flatnonzero(costs == least[labels])
        places = places[np.unique(labels[places], return_index=True)[1]]
        return ids[places[np.argsort(costs[places], kind="stable")[:count]]]


@jax.jit
def _summaries(vectors: Array, weights: Array, planes: Array) -> tuple[tuple[Tensor, Array], ...]:
    """For each step: its summaries, the first two across the planes, and how much each counts."""
    first, second, third = (
        summarise(vectors, weights, count)
        for count in (_FIRST_SUMMARIES, _SECOND_SUMMARIES, _THIRD_SUMMARIES)
    )
    first, second = first @ planes, second @ planes
    lengths = functools.partial(jnp.linalg.norm, axis=1)
    later = ((unit_length(own), lengths(own)) for own in (second, third))
    return (pack_signs(first), lengths(first)), *later


def _first_costs(
    pages: Iterable[Tensor], signs: np.ndarray, weights: np.ndarray, devices: Devices, images: int
) -> Float[np.ndarray, " images"]:
    run, calls = spread(_hamming_costs, devices, (0, None, None)), calls_in_flight(devices)

    def costs(page: Tensor) -> np.ndarray:
        return np.asarray(run(page, signs.view(np.uint32), weights)).ravel()

    *whole, last = prefetched(costs, pages, workers=calls, ahead=calls)
    return np.concatenate([*whole, last[sum(map(len, whole)) - images :]])


def _hamming_costs(words: Array, asked: Array, weights: Array) -> Array:
    """Written out, the sums fuse into one pass over the words."""

    def least(query: Array) -> Array:
        counts = (jax.lax.population_count(words[..., n] ^ query[n]) for n in range(BITS // 32))
        return functools.reduce(jnp.add, counts).min(axis=-1)

    return functools.reduce(jnp.add, (least(q) * w for q, w in zip(asked, weights, strict=True)))


def _cheapest(costs: np.ndarray, count: int) -> np.ndarray:
    """The places of up to `count` finite ones, the cheapest first."""
    # A sample gives a bound that few pass, which spares ordering them all.
    sample = np.sort(costs[::_SAMPLED_EVERY])
    near = np.flatnonzero(costs < sample[min(2 * count // _SAMPLED_EVERY, len(sample) - 1)])
    if len(near) < count:
        near = np.flatnonzero(np.isfinite(costs))
    # No cost is negative, so their bits sort as they do. That is quicker than a stable argsort.
    keys = np.sort(costs[near].astype(np.float32).view(np.int32).astype(np.int64) << 32 | near)
    return keys[:count].astype(np.int32)
