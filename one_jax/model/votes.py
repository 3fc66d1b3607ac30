"""Finds the images whose stored details agree with a query's, and where the query lies in each.

This is the ONE paper's bag of words, with Hamming embedding and votes for one geometry.
"""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from one_jax.core.voting import Pairs, vote
from one_jax.engine.blocks import next_power_of_two
from one_jax.engine.code_search import nearest_codes
from one_jax.engine.postings import Postings
from one_jax.model.details import Details
from one_jax.pixels.details import PLACE_STEPS, Features, unpacked_frames
from one_jax.pixels.warps import Warp

_PAIRS_AN_IMAGE, _NEAR_BITS = 64, 14
# The fewest and the most that a feature votes for.
_NEIGHBOURS = 20, 256
_vote_each = jax.jit(jax.vmap(vote))


class Voted(NamedTuple):
    """An image, and the warp from the query to it, with the longer side of each taken as 1."""

    image: int
    warp: Warp
    votes: float
    inliers: int


def count_votes(
    details: Details, asked: Features, mask: Bool[np.ndarray, " images"], wanted: int
) -> list[Voted]:
    """For some more images than are `wanted`, the most votes first."""
    both = Features(*map(np.concatenate, zip(asked, asked.mirrored(), strict=True)))
    parts, kept = list(map(Postings.of, details.files)), np.clip(2 * wanted, *_NEIGHBOURS)
    found = nearest_codes(parts, details.images, mask, both.sides(), kept)
    # A pair counts by its nearness, and for less where many codes are as near.
    keys = found.features * 64 + found.distances
    rivals = np.searchsorted(keys, keys, side="right") - np.searchsorted(keys, found.features * 64)
    weights = np.exp(-np.square(found.distances / _NEAR_BITS)) / rivals**0.4
    ends, frames = unpacked_frames(found.frames)
    changes = frames / both.frames[found.features]
    ballots = 2 * found.images.astype(np.int64) + (found.features >= len(asked.places))
    chosen = _likeliest(ballots, changes, weights, next_power_of_two(2 * int(kept)))
    slacks = np.abs(frames) + 1 / PLACE_STEPS
    columns = both.places[found.features], ends, changes, slacks, weights
    pairs = _by_ballot(Pairs(*columns), ballots, chosen)
    geometry = jax.device_get(_vote_each(pairs))
    best: dict[int, Voted] = {}
    for place in np.argsort(-geometry.votes, kind="stable")[: np.count_nonzero(geometry.votes)]:
        image, mirrored = divmod(int(chosen[place]), 2)
        change, shift, votes, inliers = (part[place].item() for part in geometry)
        axes = np.array([-change if mirrored else change, 1j * change, shift])
        warp = np.array([axes.real, axes.imag, (0, 0, 1)])
        best.setdefault(image, Voted(image, warp, votes, inliers))
    return list(best.values())


def _likeliest(
    ballots: np.ndarray, changes: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """In rising order, by the weight of the pairs that agree roughly in turn and scale alone."""
    angles, scales = np.angle(changes) * (4 / np.pi), np.log(np.abs(changes)) / 0.7
    present, numbers = np.unique(ballots, return_inverse=True)
    merits = np.zeros(len(present))
    for offset in 16, 16.5:  # So that a vote near the edge of a bin is whole in one of them.
        turn, scale = ((own + offset).astype(int) for own in (angles, scales))
        used, places = np.unique((numbers * 8 + turn % 8) * 32 + scale, return_inverse=True)
        np.maximum.at(merits, used // 256, np.bincount(places, weights))
    best = present[np.argsort(-merits, kind="stable")[:count]]
    return np.sort(np.r_[best, np.full(count - len(best), -1)])


def _by_ballot(pairs: Pairs, ballots: np.ndarray, chosen: np.ndarray) -> Pairs:
    """The heaviest pairs of each that is chosen, padded."""
    own = np.flatnonzero(np.isin(ballots, chosen))
    own = own[np.lexsort((-pairs.weights[own], ballots[own]))]
    ranks = np.arange(len(own)) - np.searchsorted(ballots[own], ballots[own])
    own, ranks = own[ranks < _PAIRS_AN_IMAGE], ranks[ranks < _PAIRS_AN_IMAGE]
    shape, kinds = (len(chosen), _PAIRS_AN_IMAGE), ("c8", "c8", "c8", "f4", "f4")
    padded = Pairs(*(np.full(shape, *own) for own in zip((9, 9, 1, 0, 0), kinds, strict=True)))
    for table, column in zip(padded, pairs, strict=True):
        table[np.searchsorted(chosen, ballots[own]), ranks] = column[own]
    return padded
