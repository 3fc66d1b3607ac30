"""Which of the described regions a cell of a sweep uses."""

import numpy as np

from experiments.ablation.axes import Cell
from one_jax.core.regions import GLOBAL_LAYER, Regions
from one_jax.settings import Recipe


def region_mask(cell: Cell, regions: Regions, recipe: Recipe, seed: int) -> np.ndarray:
    """Which of the described regions a cell uses. `recipe` is the one that they were made by."""
    turns = np.atleast_2d(regions.turns).max(axis=0)
    whole = (np.atleast_2d(regions.layers) == GLOBAL_LAYER).any(axis=0)
    # Proposals have no layers, so a box's place in its turn stands in, as it would in the grid.
    place = np.array([(~whole & (turns == turn))[: n + 1].sum() for n, turn in enumerate(turns)])
    layer = np.searchsorted(np.cumsum(np.arange(1, recipe.layers) ** 2), place) + 1
    layers = cell.get("layers", recipe.layers)
    rotated = min(layers, cell.get("rotated_layers", recipe.rotated_layers))
    mask = (layer <= np.where(turns == 0, layers, rotated)) | np.atleast_2d(regions.tiles).any(0)
    if "subset" in cell:
        # One order for all sizes, so that each subset holds the smaller ones.
        order = np.random.default_rng(seed).permutation(len(mask))
        mask[order[mask[order] & ~whole[order]][cell["subset"] :]] = False
        mask &= ~whole
    return mask
