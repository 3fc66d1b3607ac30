"""Searches with pictures, and not only their descriptors: by their parts, and with verification.

Most queries are settled by the first few results. Only one that is not is also turned and cut up,
to bring more candidates.
"""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from PIL import Image

from one_jax.arrays import Rows, Tensor
from one_jax.backbones.backbone import Backbone
from one_jax.core.ranking import Ranking
from one_jax.errors import InputError
from one_jax.io.images import Box, ImageSource, UnreadableImageError, is_picture, read_image
from one_jax.model.ask import search_model
from one_jax.model.describe import describe
from one_jax.model.keypoints import FINE_QUERY_PIXELS, QUERY_PIXELS, Keypoints, find_keypoints
from one_jax.model.likeness import mapped
from one_jax.model.model import Model
from one_jax.model.recipes import recipe_regions, search_recipe
from one_jax.model.stages import Verification
from one_jax.model.verification import Evidence, verify
from one_jax.model.windows import fixed_windows, inset_photos
from one_jax.settings import check_count

# A query is decoded at this size, which leaves a part of it enough pixels.
QUERY_SIDE = 640
_PHOTO_SIDE = 320
_CACHED_PHOTOS = 256
_WORKERS = min(os.cpu_count() or 1, 4)
# How many results are checked before the query is turned, and how many each further view brings.
_FIRST_CHECKED, _CHECKED_A_VIEW = 6, 2
_LARGE_GALLERY = 2000
# After a match, checking ends with this many misses in a row: few once the picture itself is found.
_PATIENCE, _PATIENCE_FOR_VIEWS, _SAME_PICTURE = 2, 8, 0.93
# Matches at least this close go by their closeness and by how much of the query they explain.
# What is left unexplained counts by its logarithm, down to the noise of resampling.
_SAME_SCENE, _EXPLAINED_WEIGHT, _NOISE = 0.8, 1.5, 0.002

Describe = Callable[[list[Image.Image]], Rows]


class Finding(NamedTuple):
    """One query's results: the verified ones first, and then the rest in their own order.

    Attributes:
        ids: of the gallery's images.
        distances: ONE's, from the best part of the query. A verified image's is lowered where
            that is needed for them to ascend.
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


class Photos:
    """A gallery's keypoints, found when they are asked for. The latest are kept."""

    def __init__(self, source: Callable[[int], ImageSource]) -> None:
        def find(image: int) -> Keypoints:
            picture = read_image(source(image), at_least=_PHOTO_SIDE, max_pixels=math.inf)
            return find_keypoints(picture.image)

        # A cached method would make a cycle, and keep an old state of the index in memory.
        self.keypoints = functools.lru_cache(_CACHED_PHOTOS)(find)


def search_pictures(
    model: Model,
    backbone: Backbone,
    queries: Sequence[ImageSource],
    gallery: Sequence[ImageSource],
    *,
    top_k: int = 10,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Sequence[int] | None = None,
    exhaustive: bool = False,
) -> list[Finding]:
    """Find each picture's source, and say whether it is there, as `one-jax search` does.

    Args:
        model: from `fit_model`. Set its `windows` or `verification` to None to skip that stage.
        backbone: the one that described the gallery.
        queries: paths, files' bytes, Pillow images or arrays.
        gallery: the model's images, in its order. One that cannot be read stays unverified.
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
    regions = recipe_regions(search_recipe(model.recipe))
    searcher = PictureSearch(
        model,
        lambda views: describe(backbone, views, regions),
        Photos(gallery.__getitem__),
        top_k,
        candidates,
        exhaustive,
    )
    hidden = [-1] * len(queries) if leave_out is None else leave_out
    return [
        searcher.find(read_image(query, at_least=QUERY_SIDE).image, itself)[0]
        for query, itself in zip(queries, hidden, strict=True)
    ]


@dataclass(frozen=True)
class PictureSearch:
    model: Model
    describe: Describe
    photos: Photos
    top_k: int
    candidates: Tensor | None = None
    exhaustive: bool = False

    def find(self, query: Image.Image, itself: int = -1) -> tuple[Finding, Tensor]:
        """The results, and the whole query's descriptors."""
        check_count("top_k", self.top_k)
        stage, insets = self.model.verification, inset_photos(query)
        windows = [*insets, *fixed_windows(query.size)] if self.model.windows else []
        first = max(1, len(insets))
        with ThreadPoolExecutor(_WORKERS) as pool:
            asked = stage and pool.submit(find_keypoints, query, QUERY_PIXELS, insets)
            descriptors = self.describe([query, *(_cut(query, box) for box in windows[:first])])[:]
            depth = max(self.top_k, stage.depth if stage else 0)
            whole, *parts = self._rankings(descriptors, depth, itself)
            distances = _least([whole, *(self._handicapped(part) for part in parts)])
            ranked = sorted(distances, key=lambda image: (distances[image], image))
            if not (stage and asked):
                return self._finding(ranked, distances, {}, None), descriptors[0]
            checker = _Checker(stage, self.photos, asked.result(), pool)
            rounds = self._rounds(
                query, windows[first:], parts, ranked[: stage.depth], stage.depth, distances, itself
            )
            if (
                not (matches := checker.matches(rounds))
                and query.width * query.height > QUERY_PIXELS
            ):
                # The subject may be too small for the keypoints that were found.
                finer = find_keypoints(query, FINE_QUERY_PIXELS, insets)
                checker = _Checker(stage, self.photos, finer, pool)
                likeliest = sorted(distances, key=distances.__getitem__)[: stage.depth]
                matches = checker.matches([(likeliest, [])])
        return self._finding(ranked, distances, matches, checker.query), descriptors[0]

    def _rounds(
        self,
        query: Image.Image,
        windows: list[Box],
        seen: list[dict[int, float]],
        ranked: list[int],
        depth: int,
        distances: dict[int, float],
        itself: int,
    ) -> Iterator[tuple[list[int], list[int]]]:
        """Ever less likely candidates, each time with those to go on to if one of them matches."""
        yield ranked[:_FIRST_CHECKED], ranked[_FIRST_CHECKED:]
        turned = [query.rotate(degrees, expand=True) for degrees in (90, 180, 270)]
        for views in turned, [_cut(query, box) for box in windows]:
            if views:
                rankings = self._rankings(self.describe(views)[:], depth, itself)
                seen = [*seen, *rankings]
                best = (dict(list(own.items())[: 2 * _CHECKED_A_VIEW]) for own in rankings)
                found = _least(map(self._handicapped, best))
                distances |= {i: d for i, d in found.items() if i not in distances}
                nearest = sorted(found, key=found.__getitem__)
                yield nearest[: _CHECKED_A_VIEW * len(views)], [*nearest, *ranked]
        yield ranked, []
        if len(self.model) > _LARGE_GALLERY:
            # More look-alikes stand before the source, so each view's ranking is followed down.
            for own in seen:
                distances |= {i: d for i, d in self._handicapped(own).items() if i not in distances}
            places = itertools.islice(itertools.zip_longest(*seen), depth)
            yield [image for place in places for image in place if image is not None], []

    def _rankings(self, descriptors: Tensor, depth: int, itself: int) -> list[dict[int, float]]:
        """Each view's distance to its nearest images."""
        ranking: Ranking = search_model(
            self.model,
            descriptors,
            top_k=depth + (itself >= 0),
            candidates=self.candidates,
            exhaustive=self.exhaustive,
        )
        pairs = (zip(i.tolist(), d.tolist(), strict=True) for i, d in zip(*ranking, strict=True))
        return [{i: d for i, d in own if i != itself and d < math.inf} for own in pairs]

    def _handicapped(self, distances: dict[int, float]) -> dict[int, float]:
        handicap = self.model.windows.handicap if self.model.windows else 0
        return {image: distance + handicap for image, distance in distances.items()}

    def _finding(
        self,
        ranked: list[int],
        distances: dict[int, float],
        matches: dict[int, Evidence],
        query: Keypoints | None,
    ) -> Finding:
        def merit(image: int) -> tuple[float, float]:
            # The picture itself comes before another shot of its scene, which ONE orders better.
            found = matches[image]
            if found.pixels.closeness < _SAME_SCENE:
                return 0, distances[image]
            in_query = mapped(np.linalg.inv(found.warp), found.outline).astype(np.float32)
            explained = cv2.contourArea(in_query) * found.pixels.agreement
            residual = math.log(1 - found.pixels.closeness + _NOISE)
            return residual - _EXPLAINED_WEIGHT * math.log1p(explained), distances[image]

        order = [*sorted(matches, key=merit), *(image for image in ranked if image not in matches)]
        ascending = np.minimum.accumulate([distances[image] for image in reversed(order)])[::-1]
        ids = np.array(order[: self.top_k], np.int32)
        outlines = np.full((2, len(ids), 4, 2), np.nan)
        for place, image in enumerate(ids[: len(matches)].tolist()):
            assert query
            warp, corners = matches[image].warp, matches[image].outline
            outlines[0, place] = (corners + 0.5) / matches[image].size
            outlines[1, place] = (mapped(np.linalg.inv(warp), corners) + 0.5) / query.size
        verified = np.arange(len(ids)) < len(matches)
        return Finding(ids, ascending[: len(ids)].astype("f4"), verified, *outlines.clip(0, 1))


class _Checker:
    """Verifies candidates for one query, a few at a time."""

    def __init__(
        self, stage: Verification, photos: Photos, query: Keypoints, pool: ThreadPoolExecutor
    ) -> None:
        self.query, self._mirrored, self._pool = query, query.mirrored(), pool
        self._stage, self._photos = stage, photos
        self._checked: dict[int, Evidence | None] = {}

    def matches(self, rounds: Iterable[tuple[list[int], list[int]]]) -> dict[int, Evidence]:
        for likely, further in rounds:
            if self._check(likely):
                self._check(further)
                break
        return self._matches()

    def _check(self, images: list[int]) -> bool:
        waiting = (image for image in dict.fromkeys(images) if image not in self._checked)
        while not self._has_enough() and (some := list(itertools.islice(waiting, _PATIENCE))):
            self._checked |= zip(some, self._pool.map(self._verify, some), strict=True)
        return bool(self._matches())

    def _has_enough(self) -> bool:
        if not (matches := self._matches().values()):
            return False
        same = any(match.pixels.closeness >= _SAME_PICTURE for match in matches)
        recent = list(self._checked.values())[-(_PATIENCE if same else _PATIENCE_FOR_VIEWS) :]
        return not any(recent)

    def _matches(self) -> dict[int, Evidence]:
        return {image: found for image, found in self._checked.items() if found}

    def _verify(self, image: int) -> Evidence | None:
        try:
            photo = self._photos.keypoints(image)
        except UnreadableImageError:  # It is offline, and stays in its place.
            return None
        return verify(self._stage, self.query, self._mirrored, photo)


def _least(rankings: Iterable[dict[int, float]]) -> dict[int, float]:
    least: dict[int, float] = {}
    for image, distance in itertools.chain.from_iterable(own.items() for own in rankings):
        least[image] = min(distance, least.get(image, math.inf))
    return least


def _cut(image: Image.Image, box: Box) -> Image.Image:
    x0, y0, x1, y1 = np.multiply(box, image.size * 2).astype(int).tolist()
    return image.crop((x0, y0, max(x1, x0 + 1), max(y1, y0 + 1)))
