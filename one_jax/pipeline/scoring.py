"""Scores described queries as a recipe says. Commands and experiments both rank through here."""

import dataclasses
from typing import Any

from jaxtyping import Int

from one_jax.arrays import Rows, Tensor
from one_jax.nearest.index import Index
from one_jax.nearest.rank import classify, search
from one_jax.nearest.scan import Ranking
from one_jax.regions.grid import Regions, region_weights
from one_jax.settings import Recipe


@dataclasses.dataclass(frozen=True)
class Scorer:
    """An index whose images all have `regions`, and the recipe that it was built by."""

    recipe: Recipe
    index: Index
    regions: Regions

    def rank_images(
        self,
        queries: Rows,
        *,
        top_k: int,
        leave_out: Int[Tensor, " queries"] | None = None,
        **options: Any,
    ) -> Ranking:
        """`options` are those of `search`."""
        weights = region_weights(self.regions, global_weight=self.recipe.search_global_weight)
        return search(
            self.index, queries, top_k=top_k, weights=weights, leave_out=leave_out, **options
        )

    def rank_classes(
        self,
        queries: Rows,
        *,
        top_k: int,
        leave_out: Int[Tensor, " queries"] | None = None,
        **options: Any,
    ) -> Ranking:
        """`options` are those of `classify`."""
        weights = region_weights(self.regions, global_weight=self.recipe.classify_global_weight)
        return classify(
            self.index, queries, top_k=top_k, weights=weights, leave_out=leave_out, **options
        )
