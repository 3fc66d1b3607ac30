"""Distances under many subsets of the regions, for the price of one scan."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from experiments.ablation.axes import Cell
from one_jax.aligned import aligned_zeros
from one_jax.nearest.index import Index
from one_jax.nearest.rank import match_regions
from one_jax.nearest.scan import weighted_mean
from one_jax.regions.grid import GLOBAL_LAYER, Regions, region_weights
from one_jax.settings import Recipe

# Minima held at once, for all the parts together.
_MAX_MINIMA = 2**26
_MAX_QUERIES = 64


def region_mask(cell: Cell, regions: Regions, recipe: Recipe, seed: int) -> np.ndarray:
    """Which of the described regions a cell uses. `recipe` is the one that they were made by."""
    turns = np.atleast_2d(regions.turns).max(axis=0)
    whole = (np.atleast_2d(regions.layers) == GLOBAL_LAYER).any(axis=0)
    # Proposals have no layers, so a box's place in its turn stands in, as it would in the grid.
    place = np.array([(~whole & (turns == turn))[: n + 1].sum() for n, turn in enumerate(turns)])
    layer = np.searchsorted(np.cumsum(np.arange(1, recipe.layers + 1) ** 2), place) + 1
    layers = cell.get("layers", recipe.layers)
    rotated = min(layers, cell.get("rotated_layers", recipe.rotated_layers))
    mask = (layer <= np.where(turns == 0, layers, rotated)) | np.atleast_2d(regions.tiles).any(0)
    if "subset" in cell:
        # One order for all sizes, so that each subset holds the smaller ones.
        order = np.random.default_rng(seed).permutation(len(mask))
        mask[order[mask[order] & ~whole[order]][cell["subset"] :]] = False
        mask &= ~whole
    return mask


def masked_distances(
    index: Index,
    queries: np.ndarray,
    regions: Regions,
    masks: Sequence[np.ndarray],
    global_weights: Sequence[float],
) -> Iterator[np.ndarray]:
    """Yield `[masks, some queries, groups]` distances: to classes if the index has any.

    Regions that are in exactly the same masks form a part. Each part is scanned once, and a
    mask's minimum is the least of its parts'.
    """
    used = np.any(masks, axis=0)
    patterns, part_of = np.unique(np.array(masks)[:, used], axis=1, return_inverse=True)
    parts = [_columns(index, np.flatnonzero(used)[part_of == n]) for n in range(patterns.shape[1])]
    weigh = jax.vmap(lambda share, mask: region_weights(regions, global_weight=share, mask=mask))
    weights = np.asarray(weigh(jnp.array(global_weights), jnp.array(masks)))[..., used]
    weights = np.broadcast_to(
        weights.reshape(len(masks), -1, used.sum()), (len(masks), len(queries), used.sum())
    )
    step = int(np.clip(_MAX_MINIMA // (len(parts) * len(index) * used.sum()), 1, _MAX_QUERIES))
    for start in range(0, len(queries), step):
        some = queries[start : start + step][:, used]
        minima = [_group_minima(part, some) for part in parts]
        yield np.array(
            [
                _mean_of_least([m for m, inside in zip(minima, pattern, strict=True) if inside], w)
                for pattern, w in zip(patterns, weights[:, start : start + step], strict=True)
            ]
        )


def _columns(index: Index, regions: np.ndarray) -> Index:
    rows = aligned_zeros((len(index), len(regions), index.rows.shape[2]), index.rows.dtype)
    np.take(index.rows, regions, axis=1, out=rows)
    return Index(rows, index.mask[:, regions], index.labels, None, index.quantizer, index.classes)


def _group_minima(index: Index, queries: np.ndarray) -> np.ndarray:
    minima = np.asarray(match_regions(index, queries, locate=False).distances)
    if not index.classes:
        return minima
    members = (index.labels == label for label in range(index.classes))
    return np.stack([minima[:, some].min(axis=1, initial=np.inf) for some in members], axis=1)


def _mean_of_least(minima: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    counted = weights.any(axis=0)
    least = np.minimum.reduce([part[..., counted] for part in minima])
    return np.asarray(weighted_mean(least, weights[:, None, counted]))
