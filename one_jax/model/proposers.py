"""Proposers say which images are worth verifying."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from jaxtyping import Bool
from PIL import Image

from one_jax.io.images import Box
from one_jax.lazy import DECODERS, prefetched
from one_jax.model.details import Details
from one_jax.model.votes import Voted, count_votes
from one_jax.pixels.details import asked_features
from one_jax.pixels.warps import Warp, onto_box
from one_jax.pixels.windows import cut_out, inset_photos, middle_window

_WHOLE = 0, 0, 1, 1


class PictureQuery(NamedTuple):
    """A query, and the gallery as a proposer sees it.

    Attributes:
        mask: the images that may be proposed.
        nearest: gives ONE's nearest images, in order.
        wanted: how many matches are enough.
        details: the gallery's.
    """

    picture: Image.Image
    mask: Bool[np.ndarray, " images"]
    nearest: Callable[[], list[int]]
    wanted: int
    details: Details | None


class Proposal(NamedTuple):
    """Images to check in turn, for as long as matches keep coming.

    Attributes:
        rows: the likeliest first.
        tried: so many are checked before giving up, if nothing has matched.
        sure: so many are checked until the verifier's patience ends, and are listed first.
        guesses: for some, a warp from fractions of the query to the image, whose longer side is 1.
        patient: if not, only rows before a match are checked, or after a run of them.
        boxes: for some, a part of the query, in fractions, to try alone if the whole fails.
        votes: for some, their strength. One nearly as strong as a match may be a copy of it.
    """

    rows: Sequence[int]
    tried: int
    sure: int = 0
    guesses: Mapping[int, Warp] | None = None
    patient: bool = True
    boxes: Mapping[int, Box] | None = None
    votes: Mapping[int, float] | None = None


class Proposer(Protocol):
    def __call__(self, query: PictureQuery) -> Proposal: ...


@jax.tree_util.register_static
@dataclass(frozen=True)
class Votes:
    """Proposes the images whose details agree with the query's on one geometry.

    Attributes:
        tried: as in `Proposal`.
        sure_votes: chance seldom gives so many.
        least_inliers: pairs that must agree.
        screen_weight: of a screenshot's own votes beside its photos', since any chat gets some.
        stretch: without a strong vote, the query is also asked so much narrower, and flatter.
    """

    tried: int = 2
    sure_votes: float = 2.5
    least_inliers: int = 2
    screen_weight: float = 0.5
    stretch: float = 1.5

    def __call__(self, query: PictureQuery) -> Proposal:
        if query.details is None or not query.details.files:
            return Proposal([], 0)
        insets = inset_photos(query.picture)
        whole, *parts = self._voted(query, [(box, 1) for box in (_WHOLE, *insets)])
        within = [(one, box) for box, part in zip(insets, parts, strict=True) for one in part]
        weight = self.screen_weight if insets else 1
        voted = [one._replace(votes=weight * one.votes) for one in whole]
        voted += [one for one, _ in within]
        # A stretched part gets a few votes for a wrong geometry, which may just pass for sure.
        if not any(one.votes >= 2 * self.sure_votes for one in voted):
            # Smaller too, which is quicker and leaves enough features for a sure vote.
            views = [(_WHOLE, self.stretch ** -np.array(own, float)) for own in ((2, 1), (1, 2))]
            voted += [
                v for some in self._voted(query, views) for v in some if v.votes >= self.sure_votes
            ]
        best: dict[int, Voted] = {}
        for one in sorted(voted, key=lambda one: -one.votes):
            best.setdefault(one.image, one)
        guesses = {row: one.warp for row, one in best.items()}
        votes = {row: one.votes for row, one in best.items()}
        sure = min(sum(own >= self.sure_votes for own in votes.values()), query.wanted)
        boxes = {one.image: box for one, box in sorted(within, key=lambda own: own[0].votes)}
        return Proposal(list(best), self.tried, sure, guesses, False, boxes, votes)

    def _voted(self, query: PictureQuery, views: Sequence[tuple[Box, Any]]) -> list[list[Voted]]:
        """For each box of the query, at its scales. The warps start from fractions of the whole."""

        def ask(view: tuple[Box, Any]) -> list[Voted]:
            assert query.details
            [part] = cut_out(query.picture, [view[0]])
            part = part.resize(np.multiply(part.size, view[1]).astype(int).clip(1).tolist())
            units = np.diag([*np.divide(part.size, max(part.size)), 1])
            to_part = units @ np.linalg.inv(onto_box(view[0]))
            voted = count_votes(query.details, asked_features(part), query.mask, query.wanted)
            likely = (one for one in voted if one.inliers >= self.least_inliers)
            return [one._replace(warp=one.warp @ to_part) for one in likely]

        return list(prefetched(ask, views, workers=DECODERS, ahead=DECODERS))


@jax.tree_util.register_static
@dataclass(frozen=True)
class NearestImages:
    """Proposes ONE's ranking, for what has too few details, such as a blurred query.

    Attributes:
        tried: as in `Proposal`.
        tried_without_details: the same for images that no vote can bring.
    """

    tried: int = 2
    tried_without_details: int = 20

    def __call__(self, query: PictureQuery) -> Proposal:
        rows = query.nearest()
        if query.details is not None:
            if (voted_on := query.details.present[rows]).all():
                return Proposal(rows, self.tried, patient=False)
            rows = [row for n, row in enumerate(rows) if n < self.tried or not voted_on[n]]
        return Proposal(rows, self.tried_without_details)


@jax.tree_util.register_static
@dataclass(frozen=True)
class QueryWindows:
    """The stage that also asks with the likeliest parts of a query, and lets the best decide.

    Attributes:
        handicap: added to a part's distances, so that the whole query wins a near tie.
    """

    handicap: float = 0.05

    def cut(self, query: Image.Image, guessing: bool) -> list[Image.Image]:
        """The photos within a screenshot or else, if `guessing`, the middle."""
        return cut_out(query, inset_photos(query) or [middle_window(query.size)] * guessing)
