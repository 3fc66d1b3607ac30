"""Each query feature's nearest codes in some inverted files, by Hamming distance.

A feature asks for its own visual word, and for those that differ in its least certain bits.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt32, UInt64

from one_jax.engine.native import calls as native
from one_jax.engine.postings import MAX_ROWS, MAX_WORD_BITS, Postings, binary_codes
from one_jax.lazy import DECODERS, prefetched

# Words are as long as leaves about 2 to this power of codes in each.
_LIST_BITS, _MIN_WORD_BITS = 4, 10
_PROBES, _DOUBTFUL_BITS = 16, 6
_MAX_DISTANCE = 17
_FEATURES_A_TASK = 256


class Neighbours(NamedTuple):
    """For each pair: the query's feature, and the stored one's distance, image and frame."""

    features: Int[np.ndarray, " pairs"]
    distances: Int[np.ndarray, " pairs"]
    images: Int[np.ndarray, " pairs"]
    frames: UInt32[np.ndarray, " pairs"]


def nearest_codes(
    parts: Sequence[Postings],
    images: Sequence[Int[np.ndarray, " rows"]],
    mask: Bool[np.ndarray, " images"],
    sides: Float[np.ndarray, "features 64"],
    kept: int,
) -> Neighbours:
    """By feature, and the nearest first. `images` has each part's rows in `mask`, or else -1."""
    firsts = np.cumsum([0, *(len(part.codes) for part in parts)]).tolist()
    bits = _word_bits(firsts[-1])
    # Padded, and clipped below, so that a damaged row's number cannot lie outside.
    chosen = (mask[own] & (own >= 0) for own in images)
    allowed = [None if own.all() else np.pad(own, (0, MAX_ROWS - len(own))) for own in chosen]
    scan = native.nearest_codes if native.has_library() else _scan

    def nearest(some: np.ndarray) -> np.ndarray:
        asked, words = binary_codes(some), probed_words(some, bits)
        best = np.full((len(some), kept), _MAX_DISTANCE + 1 << 56, np.uint64)
        for part, own, first in zip(parts, allowed, firsts, strict=False):
            scan(part, own, asked, words, best, bits, first)
        return np.sort(best, axis=1)

    tasks = np.array_split(sides, DECODERS * -(-len(sides) // (DECODERS * _FEATURES_A_TASK)) or 1)
    best = np.vstack([*prefetched(nearest, tasks, workers=DECODERS, ahead=DECODERS)])
    features, ranks = np.nonzero(best >> np.uint64(56) <= _MAX_DISTANCE)
    distances, places = np.divmod(best[features, ranks].astype(np.int64), 2**56)
    found = Neighbours(features, distances, *(np.empty(len(places), t) for t in ("i4", "u4")))
    owners = np.searchsorted(firsts, places, side="right") - 1
    for number in np.unique(owners):
        part, own = parts[number], np.flatnonzero(owners == number)
        at = places[own] - firsts[number]
        found.images[own] = images[number].take(part.rows[at], mode="clip")
        found.frames[own] = part.frames[at]
    return found


def probed_words(
    sides: Float[np.ndarray, "features 64"], bits: int
) -> UInt32[np.ndarray, "features probes"]:
    doubts = np.abs(sides[:, :bits])
    doubtful = np.argsort(doubts, axis=1)[:, :_DOUBTFUL_BITS]
    costs, flips = np.zeros((len(sides), 1), np.float32), np.zeros((len(sides), 1), np.uint32)
    for bit in doubtful.T[..., None]:
        costs = np.hstack([costs, costs + np.take_along_axis(doubts, bit, axis=1) ** 1.5])
        flips = np.hstack([flips, flips | np.uint32(1 << bits - 1 - bit)])
    flips = np.take_along_axis(flips, np.argsort(costs, axis=1)[:, :_PROBES], axis=1)
    return (binary_codes(sides) >> np.uint64(64 - bits)).astype("u4")[:, None] ^ flips


def _word_bits(codes: int) -> int:
    return int(np.clip(codes.bit_length() - 1 - _LIST_BITS, _MIN_WORD_BITS, MAX_WORD_BITS))


def _scan(
    part: Postings,
    allowed: Bool[np.ndarray, " rows"] | None,
    asked: UInt64[np.ndarray, " features"],
    words: UInt32[np.ndarray, "features probes"],
    best: UInt64[np.ndarray, "features kept"],
    word_bits: int,
    first_place: int,
) -> None:
    """Each of `best` has a distance in its top byte, and then a place. The worst comes first."""
    finer, coarser = max(word_bits - part.cell_bits, 0), max(part.cell_bits - word_bits, 0)
    cells = words.ravel() >> finer << coarser
    starts, stops = (part.starts[own].astype(np.int64) for own in (cells, cells + (1 << coarser)))
    lists = np.arange(len(cells)).repeat(stops - starts)
    places = np.arange(len(lists)) + (stops - (stops - starts).cumsum())[lists]
    codes, features = part.codes[places], lists // words.shape[1]
    values = np.bitwise_count(codes ^ asked[features]).astype(np.uint64) << np.uint64(56)
    values |= (places + first_place).astype(np.uint64)
    new = np.flatnonzero(values < best[features, 0])
    in_word = codes[new] >> np.uint64(64 - word_bits) == words.ravel()[lists[new]]
    new = new[in_word if allowed is None else in_word & allowed[part.rows[places[new]]]]
    for feature, own in enumerate(
        np.split(values[new], np.searchsorted(features[new], range(1, len(best))))
    ):
        best[feature] = np.sort(np.r_[best[feature], own])[best.shape[1] - 1 :: -1]
