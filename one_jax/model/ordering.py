"""Puts one query's results in their order, once the checks are done."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.pixels.verifier import Evidence


class Finding(NamedTuple):
    """One query's results: the verified, then any with many votes, and then the nearest.

    Attributes:
        ids: of the gallery's images.
        distances: ONE's, from the best part of the query. They need not ascend.
        verified: whether each was shown to share a part with the query.
        outlines: that part's corners, as fractions (x, y) of the image; NaN if not verified.
        query_outlines: the same corners in the query.
    """

    ids: Int[np.ndarray, " top_k"]
    distances: Float[np.ndarray, " top_k"]
    verified: Bool[np.ndarray, " top_k"]
    outlines: Float[np.ndarray, "top_k 4 2"]
    query_outlines: Float[np.ndarray, "top_k 4 2"]

    @property
    def found(self) -> bool:
        return bool(self.verified.any())


@jax.tree_util.register_static
@dataclass(frozen=True)
class Ordering:
    """The picture itself comes before another shot of its scene, which ONE orders better.

    Attributes:
        same_scene: matches this close go by their closeness, and by how much they explain.
        explained_weight: of the latter.
        distance_weight: of ONE's distance, which puts the picture itself before a turned copy.
        noise: of resampling. What is left unexplained counts by its logarithm, down to this.
    """

    same_scene: float = 0.8
    explained_weight: float = 1.5
    distance_weight: float = 1.0
    noise: float = 0.002

    def __call__(
        self,
        ranked: Sequence[int],
        distances: Mapping[int, float],
        matches: Mapping[int, Evidence],
        top_k: int,
        twins: Collection[int] = (),
    ) -> Finding:
        """The `twins` are the query's own bytes, which reduced pixels cannot tell from a copy."""
        costs = {row: self._cost(found, distances[row]) for row, found in matches.items()}
        verified = sorted(matches, key=lambda row: (row not in twins, costs[row]))
        order = [*verified, *(row for row in ranked if row not in matches)]
        measured = np.array([distances[row] for row in order[:top_k]], np.float32)
        ids = np.array(order[:top_k], np.int32)
        outlines = np.full((2, len(ids), 4, 2), np.nan)
        for place, row in enumerate(verified[:top_k]):
            outlines[:, place] = matches[row].outline, matches[row].query_outline
        passed = np.arange(len(ids)) < len(verified)
        return Finding(ids, measured, passed, *outlines.clip(0, 1))

    def _cost(self, found: Evidence, distance: float) -> float:
        if found.closeness < self.same_scene:
            return distance
        residual = math.log(max(1 - found.closeness, 0) + self.noise)
        explained = self.explained_weight * math.log1p(found.explained)
        return residual - explained + self.distance_weight * distance
