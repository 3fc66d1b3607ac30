"""Asks a `Model`: which images are nearest, and which class."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.core.calibration import RIVALS, calibrate
from one_jax.core.pq import decode_pq
from one_jax.core.ranking import Ranking
from one_jax.core.regions import GLOBAL_LAYER, Regions
from one_jax.engine.blocks import map_rows, on_host
from one_jax.engine.checks import require_finite
from one_jax.engine.queries import checked_leave_out, findable_classes, make_request
from one_jax.engine.search import classify, match_regions, search
from one_jax.errors import InputError
from one_jax.model.class_ranking import Judgement, by_distance, judge_gists
from one_jax.model.classifier import checked_meanings, make_gists
from one_jax.model.model import Model
from one_jax.model.recipes import query_weights, recipe_regions, search_recipe
from one_jax.progress import track
from one_jax.settings import UNKNOWN_RATE, check_count, check_rate

_IMAGES_PER_STEP = 128


class Prediction(NamedTuple):
    """For each query, classes from the nearest on.

    Attributes:
        ids: the classes' numbers.
        distances: ONE's, or by class SLEM about 0 to a typical member's class and 1 to any other.
        confidence: the chance that the first class is right, if any class is.
        unknown: whether the picture seems to be of none of the classes.

    The last two are None if the model has no calibration.
    """

    ids: Int[Tensor, "*queries top_k"]
    distances: Float[Tensor, "*queries top_k"]
    confidence: Float[Tensor, "*queries"] | None
    unknown: Bool[Tensor, "*queries"] | None


def search_model(
    model: Model,
    queries: Rows,
    *,
    top_k: int = 10,
    regions: Regions | None = None,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    candidates: Int[Tensor, " candidates"] | None = None,
    leave_out: Int[Tensor, "*queries"] | None = None,
    exhaustive: bool = False,
) -> Ranking:
    """Rank the gallery's images by ONE, and then by each of the model's re-rankers.

    Args:
        model: from `fit_model`.
        queries: descriptors, `[queries, regions, dim]`, or `[regions, dim]` for one.
        top_k: how many to return; fewer come back if the gallery has fewer.
        regions: the queries' own, if they are not the gallery's.
        weights: how much each query region counts, in place of what the recipe says.
        candidates: search these images only: their ids, or a mask of all the images.
        leave_out: for each query, an image that it must not find, such as itself.
        exhaustive: scan every image, even of a gallery that is large enough to shortlist.

    >>> from one_jax import fit_model
    >>> gallery = np.random.default_rng(0).normal(size=(6, 56, 12))
    >>> search_model(fit_model(gallery), gallery[4], top_k=1).ids
    array([4], dtype=int32)
    """
    check_count("top_k", top_k)
    rows, regions = _as_batch(queries), _query_regions(model, queries, regions)
    if weights is None:
        weights = query_weights(model.recipe, regions, model.recipe.search_global_weight)
    depth = max([top_k, *(stage.depth for stage in model.rerankers)])
    among: Any = {"candidates": candidates, "leave_out": leave_out, "exhaustive": exhaustive}
    ranking = search(model.index, rows, top_k=depth, weights=weights, **among)
    ranking = reranked(model, ranking, rows, regions)
    return _as_asked(queries, Ranking(*(part[:, :top_k] for part in ranking)))


def reranked(model: Model, ranking: Ranking, queries: Rows, regions: Regions) -> Ranking:
    for stage in model.rerankers:
        ranking = stage(ranking, model.index, queries, regions.mask)
    return ranking


def closest_regions(
    model: Model, query: Float[Tensor, "regions dim"], images: Int[Tensor, " images"]
) -> tuple[Float[np.ndarray, "images 4"], Float[np.ndarray, "images 4"]]:
    """The boxes of the two regions that are the most alike: in each image, and in the query."""
    paired, regions = match_regions(model.index, query, candidates=images), model.regions
    assert paired.regions is not None
    # A global descriptor says nothing about where.
    whole = regions.layers[: len(query)] == GLOBAL_LAYER
    closest, boxes = np.where(whole, np.inf, paired.distances).argmin(1), np.asarray(regions.boxes)
    return boxes[paired.regions[np.arange(len(images)), closest]], boxes[closest]


def classify_model(
    model: Model,
    queries: Rows,
    *,
    top_k: int = 1,
    regions: Regions | None = None,
    weights: Float[Tensor, "*#queries regions"] | None = None,
    leave_out: Int[Tensor, "*queries"] | None = None,
    exhaustive: bool = False,
    meanings: Float[Tensor, "*queries dim"] | None = None,
    unknown_rate: float = UNKNOWN_RATE,
) -> Prediction:
    """Rank classes by class SLEM or, if the model has none, by ONE.

    The arguments are those of `search_model`. Only ONE reads `weights`. A query with an image to
    `leave_out` is taken to be that image, and is classified by all the others. If the gallery
    has `meanings`, class SLEM needs the queries' too. `unknown_rate` is the share of a class's
    members that may be called `unknown`, up to 0.5; a higher one catches more strangers.

    >>> from one_jax import fit_model
    >>> gallery = np.random.default_rng(0).normal(size=(6, 56, 12))
    >>> classify_model(fit_model(gallery, [0, 0, 1, 1, 2, 2]), gallery[4]).ids
    array([2], dtype=int32)
    """
    check_count("top_k", top_k)
    rows, regions = _as_batch(queries), _query_regions(model, queries, regions)
    depth = max(top_k, RIVALS if model.calibration else 1)
    if model.classifier is None:
        if weights is None:
            weights = query_weights(model.recipe, regions, model.recipe.classify_global_weight)
        options: dict[str, Any] = {"leave_out": leave_out, "exhaustive": exhaustive}
        judged = by_distance(classify(model.index, rows, top_k=depth, weights=weights, **options))
    else:
        depth = findable_classes(model.index, make_request(model.index, rows), depth)
        hidden = checked_leave_out(leave_out, len(rows), len(model))
        gists = make_gists(model.recipe, regions, rows)
        require_finite(gists, "the queries' descriptors")
        own = checked_meanings(meanings, len(rows)) if model.classifier.words else None
        judged = judge_gists(model.classifier, gists, own, model.index.labels, hidden, depth)
    return _as_asked(queries, _prediction(model, judged, top_k, unknown_rate))


def classify_stored(
    model: Model,
    images: np.ndarray,
    descriptors: Rows | None = None,
    *,
    top_k: int = RIVALS,
    action: str = "",
    unknown_rate: float = UNKNOWN_RATE,
) -> Prediction:
    """Classify some of the gallery's images, each by all the others.

    ONE asks with the gallery's `descriptors`, or else with its rows. `action` names its progress.
    """
    judged = judge_stored(model, images, descriptors, max(top_k, RIVALS), action)
    return _prediction(model, judged, top_k, unknown_rate)


def judge_stored(
    model: Model,
    images: np.ndarray,
    descriptors: Rows | None = None,
    depth: int = RIVALS,
    action: str = "",
) -> Judgement:
    if model.classifier is not None and model.gists is not None:
        depth = min(depth, int(np.count_nonzero(model.classifier.sizes)))
        gists = on_host(model.gists)[images]
        meanings = None if model.meanings is None else on_host(model.meanings)[images]
        return judge_gists(model.classifier, gists, meanings, model.index.labels, images, depth)
    asked, quantizer = dataclasses.replace(model, calibration=None), model.index.quantizer
    if descriptors is None:
        asked = dataclasses.replace(asked, index=dataclasses.replace(model.index, projection=None))

    def rank(some: np.ndarray) -> tuple[Tensor, Tensor]:
        queries = on_host(model.index.rows if descriptors is None else descriptors)[some]
        if descriptors is None and quantizer is not None:
            queries = decode_pq(quantizer, queries)
        regions = model.regions.of_images(some)
        return classify_model(asked, queries, top_k=depth, regions=regions, leave_out=some)[:2]

    steps = np.split(images, range(_IMAGES_PER_STEP, len(images), _IMAGES_PER_STEP))
    show = bool(action and steps[1:])
    shown = track(map(rank, steps), len(steps), action, show=show, unit="batch")
    return by_distance(join_rankings(shown))


def join_rankings(parts: Iterable[tuple[Tensor, Tensor]]) -> Ranking:
    return Ranking(*map(np.concatenate, zip(*parts, strict=True)))


def _prediction(model: Model, judged: Judgement, top_k: int, rate: float) -> Prediction:
    check_rate(rate)
    (ids, distances), confidence, unknown = judged.ranking, None, None
    if model.calibration:
        if rate not in (0, UNKNOWN_RATE) and not model.calibration.threshold.ndim:
            raise InputError(
                "this fit has one threshold; for a rate, update the index or run fit_labels"
            )
        confidence, unknown = map_rows(
            lambda own, rows: calibrate(*own, *rows),
            (model.calibration, np.float32(rate)),
            (distances, judged.strangeness),
            _IMAGES_PER_STEP,
        )
    return Prediction(ids[:, :top_k], distances[:, :top_k], confidence, unknown)


def searched_regions(model: Model) -> Regions:
    """What to describe a search's query with: without the passes that would not count."""
    own, usual = _shared_regions(model), recipe_regions(model.recipe)
    if not np.array_equal(own.boxes, usual.boxes) or own.pooled != usual.pooled:
        return own
    return recipe_regions(search_recipe(model.recipe))


def _shared_regions(model: Model) -> Regions:
    if model.regions.turns.ndim > 1:
        raise InputError(
            "each image of this gallery has its own regions; give the queries' as regions="
        )
    return model.regions


def _query_regions(model: Model, queries: Rows, given: Regions | None) -> Regions:
    count, regions = queries.shape[-2], _shared_regions(model) if given is None else given
    if count == len(regions):
        return regions
    # A search may leave out the passes that would not count, which come last.
    if given is None and count == len(recipe_regions(search_recipe(model.recipe))) < len(regions):
        return jax.tree.map(lambda leaf: leaf[:count], regions)
    raise InputError(
        f"queries have {count} regions, not {len(regions)}; describe them with the gallery's "
        "regions, or give their own as regions="
    )


def _as_batch(queries: Rows) -> Rows:
    if len(queries.shape) not in (2, 3):
        raise InputError(
            f"queries have shape {queries.shape}; give [queries, regions, dim] or [regions, dim]"
        )
    return on_host(queries)[None] if len(queries.shape) == 2 else queries


def _as_asked(queries: Rows, result: Any) -> Any:
    return jax.tree.map(lambda part: part[0], result) if len(queries.shape) == 2 else result
