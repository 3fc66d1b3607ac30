"""Ranks a gallery's images or classes for a batch of queries."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Real

from one_jax.arrays import Tensor
from one_jax.core.adc import code_distances
from one_jax.core.nbnn import region_distances
from one_jax.core.pq import Quantizer

# Distances between regions that are held at once.
_MAX_PAIRS = 2**25


class Ranking(NamedTuple):
    """For each query, images or classes from the nearest on. Ties go to the lower id."""

    ids: Int[Tensor, "*queries top_k"]
    distances: Float[Tensor, "*queries top_k"]


class Matches(NamedTuple):
    """For each query region, its nearest region in each image and the squared distance to it."""

    distances: Float[Tensor, "*queries images regions"]
    regions: Int[Tensor, "*queries images regions"] | None


def rank(
    distances: Float[Tensor, "*queries items"],
    ids: Int[Tensor, "*#queries items"] | None = None,
    *,
    top_k: int,
) -> Ranking:
    """The `top_k` smallest of each row; among equals, the earlier comes first."""
    negated, places = jax.lax.top_k(-distances, min(top_k, distances.shape[-1]))
    if ids is not None:
        places = jnp.take_along_axis(jnp.broadcast_to(ids, distances.shape), places, -1)
    return Ranking(places, -negated)


def nearest_regions(
    queries: Float[Tensor, "queries regions dim"],
    rows: Real[Tensor, "images stored width"],
    mask: Bool[Tensor, "images stored"],
    quantizer: Quantizer | None = None,
) -> Matches:
    """Every minimum, against vectors or, with a quantizer, against codes.

    It steps through the query's regions, so that a caller can shard both queries and images.
    """

    def match(region: Float[Array, "queries dim"]) -> tuple[Array, Array]:
        if quantizer is None:
            distances = region_distances(region, rows)
        else:
            distances = code_distances(region, rows, quantizer)
        distances = jnp.where(mask[:, None], distances, jnp.inf)
        return distances.min(axis=2), distances.argmin(axis=2)

    step = max(1, min(queries.shape[1], _MAX_PAIRS // (len(queries) * mask.size)))
    found = jax.lax.map(match, jnp.swapaxes(queries, 0, 1), batch_size=step)
    return Matches(*(part.transpose(2, 1, 0) for part in found))
