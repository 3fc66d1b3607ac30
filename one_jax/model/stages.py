"""The interface of a stage that follows the scan."""

from typing import Protocol

from jaxtyping import Float

from one_jax.arrays import Rows, Tensor
from one_jax.core.ranking import Ranking
from one_jax.engine.index import Index


class Reranker(Protocol):
    """A pytree that reorders the best `depth` results of each query, and leaves the rest."""

    @property
    def depth(self) -> int: ...

    def __call__(
        self,
        ranking: Ranking,
        index: Index,
        queries: Rows,
        mask: Float[Tensor, "*#queries regions"],
    ) -> Ranking:
        """`queries` are `[queries, regions, dim]` descriptors, and `mask` marks the real ones."""
        ...
