"""What any check of a query against a photo has to offer."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image

from one_jax.pixels.warps import Warp


class Evidence(NamedTuple):
    """That a query and a photo share a part.

    Attributes:
        outline: the part's corners, as fractions (x, y) of the photo.
        query_outline: the same corners in the query.
        closeness: how alike it is at its best, up to 1. It tells a source from the next shot.
        correlation: how alike it is as a whole.
        explained: how much of the query is alike, in any unit that grows with the area.
    """

    outline: Float[np.ndarray, "4 2"]
    query_outline: Float[np.ndarray, "4 2"]
    closeness: float = 1.0
    correlation: float = 1.0
    explained: float = 0.0


@dataclass(frozen=True)
class Verifier(ABC):
    """The stage that checks candidates against the query. Both methods are called from threads.

    Attributes:
        depth: the most of a ranking's best that are checked, unless more results are asked for.
            It is at most ten where `Votes` can propose every image.
        photo_side: a photo may be decoded at a reduced size that keeps this many pixels a side.
        part_side: the same for a part of it.
        patience: checking ends with this many misses in a row.
        patience_after_source: the same, once the picture itself is found.
        source_closeness: from which a match is taken for the picture itself.
    """

    depth: int = 20
    _: KW_ONLY
    photo_side: int = 320
    part_side: int = 140
    patience: int = 4
    patience_after_source: int = 2
    source_closeness: float = 0.93

    @abstractmethod
    def prepare(self, picture: Image.Image) -> Any:
        """What `compare` needs of a picture. It is kept for the latest photos."""

    @abstractmethod
    def compare(self, query: Any, photo: Any) -> Evidence | None:
        """None unless the two share a part."""

    def confirm(self, query: Any, photo: Any, guess: Warp) -> Evidence | None:
        """The same, given a rough warp from fractions of the query to fractions of the photo."""
        return self.compare(query, photo)

    def looks(self, query: Image.Image) -> Iterator[Any]:
        """The query, prepared ever more closely. The next is tried if nothing has matched."""
        yield self.prepare(query)
