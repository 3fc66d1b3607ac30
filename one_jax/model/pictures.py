"""Searches with pictures, and not only their descriptors: propose, verify, and order."""

import dataclasses
import functools
import math
import os
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int
from PIL import Image

from one_jax.arrays import Rows, Tensor
from one_jax.backbones.backbone import Backbone
from one_jax.core.regions import Regions
from one_jax.engine.queries import NOBODY, searchable_mask
from one_jax.errors import InputError
from one_jax.io.images import ImageSource, is_path, is_picture, read_image
from one_jax.model.ask import search_model, searched_regions
from one_jax.model.checking import Checks, prepared_photos
from one_jax.model.describe import check_images, describe
from one_jax.model.details import Details, describe_details
from one_jax.model.model import Model
from one_jax.model.moments import Footage, Moment
from one_jax.model.ordering import Finding
from one_jax.model.proposers import PictureQuery, Proposal, Votes
from one_jax.pixels.verifier import Evidence, Verifier
from one_jax.pixels.windows import cut_out
from one_jax.settings import check_count

# A query is decoded at this size, which leaves a part of it enough pixels.
QUERY_SIDE = 640
# So many matches are compared even for one result, since the first need not be the best.
_LEAST_WANTED = 10
_FRAMES_A_FILE, _ROUNDS = 3, 3
_WORKERS = min(os.cpu_count() or 1, 4)


def search_pictures(
    model: Model,
    backbone: Backbone,
    queries: Sequence[ImageSource],
    gallery: Sequence[ImageSource],
    *,
    regions: Regions | None = None,
    top_k: int = 10,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Sequence[int] | None = None,
    exhaustive: bool = False,
) -> list[Finding]:
    """Find each picture's source, and say whether it is there, as `one-jax search` does.

    Args:
        model: from `fit_model`. Set its `windows` or `verification` to None to skip that stage.
            If it has no `details`, the first call reads the whole gallery to find them.
        backbone: the one that described the gallery.
        queries: paths, files' bytes, Pillow images or arrays.
        gallery: the model's images, in its order. One that cannot be read stays unverified.
        regions: the queries' own, as one set or a stack, if they are not the gallery's.
        top_k: as in `search_model`, and so are the rest.

    >>> import one_jax as oj
    >>> recipe, photos = oj.preset(), ["photos/cup/0.jpg", "photos/cat/0.jpg"]
    >>> backbone = oj.recipe_backbone(recipe)
    >>> model = oj.fit_model(oj.describe(backbone, photos, oj.recipe_regions(recipe)))
    >>> [finding] = search_pictures(model, backbone, ["detail.jpg"], photos)
    >>> finding.ids.tolist(), finding.verified.tolist()
    ([1, 0], [True, False])
    """
    if is_picture(queries) or len(gallery) != len(model):
        raise InputError(f"give a list of queries, and all {len(model)} images of the gallery")
    if regions is not None:
        check_images(queries, regions)
    if model.details is None and model.verification:
        model = dataclasses.replace(model, details=_details_of(model, gallery))
    described, photos = functools.partial(describe, backbone), gallery_photos(model, gallery)
    searcher = PictureSearch(model, described, photos, top_k, candidates, exhaustive)
    hidden = [NOBODY] * len(queries) if leave_out is None else leave_out
    findings = []
    for number, (query, itself) in enumerate(zip(queries, hidden, strict=True)):
        own = dataclasses.replace(searcher, regions=regions and regions.of_images(number))
        findings.append(own.find(read_image(query, at_least=QUERY_SIDE).image, itself).finding)
    return findings


_DETAILS_BY_INDEX: dict[int, tuple[Sequence[ImageSource], Details]] = {}


def _details_of(model: Model, gallery: Sequence[ImageSource]) -> Details:
    """They are kept as long as the model's index, until the gallery changes or more can be read."""
    if (key := id(model.index)) in _DETAILS_BY_INDEX:
        known, details = _DETAILS_BY_INDEX[key]
        alike = (
            a is b or (is_path(a) and is_path(b) and a == b)
            for a, b in zip(known, gallery, strict=True)
        )
        missing = [gallery[row] for row in np.flatnonzero(~details.present).tolist()]
        if (known is gallery or all(alike)) and not describe_details(missing).present.any():
            return details
    # A list can be changed in place.
    known = tuple(gallery) if isinstance(gallery, list) else gallery
    _DETAILS_BY_INDEX[key] = known, describe_details(gallery)
    weakref.finalize(model.index, _DETAILS_BY_INDEX.pop, key, None)
    return _DETAILS_BY_INDEX[key][1]


def gallery_photos(model: Model, gallery: Sequence[ImageSource]) -> Callable[..., Any]:
    read = functools.partial(read_image, max_pixels=math.inf)
    return prepared_photos(model.verification, lambda row, **size: read(gallery[row], **size))


def _checked_depth(model: Model, mask: np.ndarray) -> int:
    """Less where votes can bring any image, since a deeper ranking takes a longer shortlist."""
    depth = model.verification.depth if model.verification else 0
    votes = any(isinstance(own, Votes) for own in model.proposers)
    if votes and model.details is not None and (model.details.present | ~mask).all():
        return min(depth, _LEAST_WANTED)
    return depth


class _Scan(NamedTuple):
    """The descriptors of a query's views, and ONE's nearest images."""

    views: Tensor
    distances: dict[int, float]
    ranked: list[int]


class Searched(NamedTuple):
    """With the whole query's descriptors, the rows that failed their check, and the unreadable.

    `times` has the moment of each verified stretch of a video, by its row.
    """

    finding: Finding
    descriptors: Tensor
    missed: list[int]
    unreadable: set[int]
    times: dict[int, float]


@dataclass(frozen=True)
class PictureSearch:
    """`photos` gives the image in a row as the model's verifier prepares it."""

    model: Model
    describe: Callable[[list[Image.Image], Regions], Rows]
    photos: Callable[..., Any]
    top_k: int
    candidates: Tensor | None = None
    exhaustive: bool = False
    regions: Regions | None = None
    footage: Footage | None = None

    def find(
        self, picture: Image.Image, itself: int = NOBODY, *, twins: Sequence[int] = ()
    ) -> Searched:
        """The `twins` are the rows whose files are known to be identical to the query's."""
        check_count("top_k", self.top_k)
        model, verifier, proposals = self.model, self.model.verification, list[Proposal]()
        mask = searchable_mask(model.index, self.candidates, itself)
        depth = max(self.top_k, _checked_depth(model, mask))

        @functools.cache
        def scan() -> _Scan:
            # Once a proposer is sure, a guess at the query's subject is not worth a pass.
            return self._scan(picture, itself, depth, not any(own.sure for own in proposals))

        def asking(mask: np.ndarray) -> PictureQuery:
            wanted = max(self.top_k, _LEAST_WANTED) * (_FRAMES_A_FILE if self.footage else 1)
            return PictureQuery(
                picture,
                mask,
                lambda: [r for r in scan().ranked if mask[r]][:depth],
                wanted,
                model.details,
            )

        done, unreadable, moments = dict[int, Evidence | None](), set[int](), dict[int, Moment]()
        if verifier:
            done = self._checked(verifier, asking, mask, twins, proposals, unreadable)
        matches = {row: found for row, found in done.items() if found}
        if verifier and self.footage:
            moments = self.footage.moments(verifier, picture, self.photos, done, proposals)
            matches = {
                r: own for r, own in matches.items() if not self.footage.timeline.is_frame(r)
            }
            matches |= {row: own.evidence for row, own in moments.items()}
        views, distances, ranked = scan()
        sure = [row for proposal in proposals for row in proposal.rows[: proposal.sure]]
        if new := list({*sure, *matches} - distances.keys()):
            distances = distances | self._distances(views, len(new), np.array(new), every=True)
        if self.footage:
            ranked, sure = self.footage.timeline.look_alikes(sure, ranked, distances, matches), []
        ranked = list(dict.fromkeys([*sure, *ranked]))
        finding = model.ordering(ranked, distances, matches, self.top_k, twins)
        missed = [row for row in done if not done[row]]
        return Searched(
            finding, views[0], missed, unreadable, {r: m.time for r, m in moments.items()}
        )

    def _checked(
        self,
        verifier: Verifier,
        asking: Callable[[np.ndarray], PictureQuery],
        mask: np.ndarray,
        twins: Sequence[int],
        proposals: list[Proposal],
        unreadable: set[int],
    ) -> dict[int, Evidence | None]:
        """Adds to the last two. If frames crowd out the rest, it asks again without them."""
        done: dict[int, Evidence | None] = {}
        for _ in range(_ROUNDS):
            query, first = asking(mask), len(proposals)
            if rows := [row for row in twins if mask[row] and row not in done][: query.wanted]:
                whole = np.diag([*np.divide(query.picture.size, max(query.picture.size)), 1])
                proposals.append(Proposal(rows, 0, len(rows), dict.fromkeys(rows, whole), False))
            for propose in self.model.proposers:
                proposals.append(propose(query))
            if not (footage := self.footage):
                return self._verified(verifier, query, proposals, unreadable)
            sure = [row for own in proposals[first:] for row in own.rows[: own.sure]]
            proposals[first:] = map(footage.thinned, proposals[first:])
            done |= self._verified(verifier, query, proposals[first:], unreadable)
            matched = footage.timeline.of_videos(filter(done.get, done))
            if matched[sure].sum() < query.wanted / 2 or not (mask := mask & ~matched).any():
                break
        return done

    def _scan(self, picture: Image.Image, itself: int, depth: int, guessing: bool) -> _Scan:
        windows = self.model.windows.cut(picture, guessing) if self.model.windows else ()
        views = self.describe([picture, *windows], self.regions or searched_regions(self.model))[:]
        rank = functools.partial(self._distances, views, candidates=self.candidates)
        depth += itself != NOBODY
        distances = self.footage.timeline.deep_enough(rank, depth) if self.footage else rank(depth)
        ranked = sorted(distances.keys() - {itself}, key=lambda row: (distances[row], row))
        return _Scan(views, dict(distances), ranked)

    def _verified(
        self,
        verifier: Verifier,
        query: PictureQuery,
        proposals: list[Proposal],
        unreadable: set[int],
    ) -> dict[int, Evidence | None]:
        done: dict[int, Evidence | None] = {}
        part = functools.cache(lambda box: next(verifier.looks(*cut_out(query.picture, [box]))))
        with ThreadPoolExecutor(_WORKERS) as pool:
            for look in verifier.looks(query.picture):
                checks = Checks(verifier, look, part, self.photos, pool, unreadable=unreadable)
                for proposal in proposals:
                    checks.run(proposal, query.wanted)
                done |= checks.done
                # A closer look is worth its time where there is other evidence, or can be none.
                likely = (own for own in proposals if own.patient or own.sure)
                proposals = [
                    own if own.patient else own._replace(tried=0, sure=1) for own in likely
                ]
                if checks.matches or not proposals:
                    break
        return done

    def _distances(
        self, views: Tensor, count: int, candidates: Tensor | None, every: bool = False
    ) -> dict[int, float]:
        """To each view's nearest images. An image's is the least of any view's."""
        among: Any = {"candidates": candidates, "exhaustive": self.exhaustive or every}
        ids, distances = search_model(self.model, views, top_k=count, regions=self.regions, **among)
        handicap = self.model.windows.handicap if self.model.windows else 0
        least: dict[int, float] = {}
        for view, place in zip(*np.nonzero(np.isfinite(distances)), strict=True):
            row, distance = int(ids[view, place]), distances[view, place] + handicap * (view > 0)
            least[row] = min(float(distance), least.get(row, math.inf))
        return least
