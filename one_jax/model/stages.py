"""The stages of a search that go around the scan."""

from dataclasses import dataclass
from typing import Protocol

import jax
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


@jax.tree_util.register_static
@dataclass(frozen=True)
class QueryWindows:
    """The stage that also asks with the likeliest parts of a query, and lets the best decide.

    Attributes:
        handicap: added to a part's distances, so that the whole query wins a near tie.
    """

    handicap: float = 0.05


@jax.tree_util.register_static
@dataclass(frozen=True)
class Verification:
    """The stage that checks a shortlist geometrically, and puts what passes first.

    Attributes:
        depth: how many of a ranking's best are checked, at the most.
        correlation: of fine detail, from which two pictures are the same whatever the keypoints.
        inliers: from which they show the same thing, if these are spread out and some of the
            pixels agree too. Depth and changes of light keep that correlation low.
    """

    depth: int = 20
    correlation: float = 0.35
    inliers: int = 9
