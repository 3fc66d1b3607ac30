"""Finds the images that show a thing, and each place in them."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.patches import (
    PatchSlem,
    fit_patch_slem,
    patch_heat,
    patch_scores,
    patch_similarities,
)
from one_jax.core.pq import Quantizer
from one_jax.core.regions import FIRST_FINE_TILE, TILES
from one_jax.engine.blocks import map_rows, next_power_of_two, on_host, pad_rows, round_up
from one_jax.engine.index import Index
from one_jax.engine.patch_scan import PROBES, promising_images
from one_jax.engine.queries import chosen_images
from one_jax.errors import InputError
from one_jax.model.model import Model
from one_jax.model.patches import decoded, projected, sampled_images, stored_patches
from one_jax.model.things import Example, frame_around
from one_jax.model.timeline import Timeline
from one_jax.pixels.heat import MAX_BOXES, Spots, hot_spots, overlaps
from one_jax.settings import check_count

# Gives the patch maps of some tiles of an image, as fractions; None if it has no more to show.
LookCloser: TypeAlias = Callable[[int, np.ndarray], np.ndarray | None]

MAX_EXAMPLES = 32
_VIEW_PATCHES, _UNWANTED_PATCHES, _SURROUNDING_PATCHES = 64, 512, 2048
# The examples' surroundings and the unwanted things each take up to this share of the negatives.
_OWN_NEGATIVES, _AMPLE_NEGATIVES = 0.35, 100
# Beside the SLEM's score, a patch's cosine with the nearest of each view counts this much.
_NEAREST_WEIGHT = 2
_EDGE, _FURTHER_PEAKS = 0.68, 0.7
# What a real match must score, by the number of images: the best of many wrong ones scores higher.
_GALLERY_SIZES, _LIKELY_SCORES = (10, 200, 13_500, 100_000), (0.36, 0.4, 0.5, 0.55)
_SHORTLIST, _SHORTLIST_PER_RESULT, _SCORED_IMAGES = 512, 4, 16
# Among this many of the best, a few whose box is small are described again around it.
_CLOSER_DEPTH, _CLOSER_LOOKS, _SMALL_BOX = 20, 6, 0.3


class Places(NamedTuple):
    """Images from the likeliest on.

    Attributes:
        ids: their numbers.
        scores: ONE's mean cosine, up to 1.
        likely: whether each is likely to show the thing.
        boxes: for each, fractions (x0, y0, x1, y1), the best first.
        box_scores: the first is the image's score.
    """

    ids: Int[np.ndarray, " top_k"]
    scores: Float[np.ndarray, " top_k"]
    likely: Bool[np.ndarray, " top_k"]
    boxes: list[Float[np.ndarray, "boxes 4"]]
    box_scores: list[Float[np.ndarray, " boxes"]]


class _Thing(NamedTuple):
    """The examples' patches, projected and padded. `views` numbers each one's view, or is -1."""

    wanted: Float[Tensor, "wanted dim"]
    weights: Float[Tensor, " wanted"]
    unwanted: Float[Tensor, "unwanted dim"] | None
    slem: PatchSlem
    views: Int[Tensor, " wanted"]


def locate_model(
    model: Model,
    examples: Sequence[Example],
    *,
    unwanted: Sequence[Example] = (),
    top_k: int = 10,
    candidates: Int[Tensor, " candidates"] | None = None,
    closer: LookCloser | None = None,
    tiles: int = 0,
    exhaustive: bool = False,
    timeline: Timeline | None = None,
) -> Places:
    """Rank the gallery's images by ONE over patches, and box the thing in each.

    Args:
        model: from `fit_model` with `patches`.
        examples: of the thing, from `describe_example`.
        unwanted: examples of what it is not.
        top_k: as in `search_model`, and so is `candidates`.
        closer: from `closer_looks`. Small finds among the best are then described again, enlarged.
        tiles: how many of the best images `closer` is to show in nine tiles each.
        exhaustive: compare every image. Otherwise a large gallery is first cut to a shortlist.
        timeline: of a gallery with frames of videos, to list only the best of each stretch.

    >>> import one_jax as oj
    >>> backbone, paths = oj.recipe_backbone(oj.preset()), ["photos/cup/0.jpg", "photos/cat/0.jpg"]
    >>> described = oj.describe(backbone, paths, oj.recipe_regions(oj.preset()))
    >>> model = oj.fit_model(described, patches=oj.describe_patches(backbone, paths))
    >>> locate_model(model, [oj.describe_example(backbone, "detail.jpg")]).ids
    array([1, 0])
    """
    check_count("top_k", top_k)
    index = patches_of(model)
    if not 0 < len(examples) <= MAX_EXAMPLES or len(unwanted) > MAX_EXAMPLES:
        raise InputError(f"give from 1 to {MAX_EXAMPLES} examples, and no more that are unwanted")
    sample, images = sampled_images(np.asarray(index.mask[:, 0])), chosen_images(index, candidates)
    if not len(images):
        return Places(images, np.zeros(0), np.zeros(0, bool), [], [])
    thing = _thing(index, examples, unwanted, stored_patches(index, sample))
    needed = np.interp(math.log(len(images)), np.log(_GALLERY_SIZES), _LIKELY_SCORES)
    kept = max(_SHORTLIST, _SHORTLIST_PER_RESULT * top_k, tiles) * (2 if timeline else 1)
    if len(images) > 2 * kept and not exhaustive:
        images = promising_images(index, images, _probes(thing), kept)
    codes = on_host(index.rows)[images]
    scores = map_rows(_score, (thing, index.quantizer), codes, _SCORED_IMAGES)
    order = np.argsort(-scores, kind="stable")
    if timeline:
        order = order[timeline.stretches(images[order].tolist(), (-scores[order]).tolist())]
    order = order[: max(top_k, tiles, _CLOSER_DEPTH * bool(closer))]
    images, scores = images[order], scores[order]
    spots = [_spots(thing, decoded(index.quantizer, own))[1] for own in codes[order]]
    looks = 0
    for rank, image in enumerate(images if closer else ()):
        best = spots[rank].boxes[0]
        side = float(np.sqrt(np.prod(best[2:] - best[:2])))
        if rank < tiles:
            frames = np.array(TILES[FIRST_FINE_TILE:])
        elif rank < _CLOSER_DEPTH and looks < _CLOSER_LOOKS and side < _SMALL_BOX:
            frames = frame_around(
                np.round(best * 16) / 16, 1 / 2 if side > _SMALL_BOX / 2 else 1 / 3
            )[None]
        else:
            continue
        assert closer
        if (maps := closer(int(image), frames)) is not None:
            looks += rank >= tiles
            seen = [_spots(thing, projected(index, own)) for own in maps]
            scores[rank], spots[rank] = _joined(float(scores[rank]), spots[rank], frames, seen)
    order = np.argsort(-scores, kind="stable")[:top_k]
    likely = scores[order] >= needed
    heights = [
        scores[n] - abs(scores[n]) * (1 - spots[n].heights / spots[n].heights[0]) for n in order
    ]
    return Places(images[order], scores[order], likely, [spots[n].boxes for n in order], heights)


def patches_of(model: Model) -> Index:
    if model.patches is None:
        raise InputError("this model has no patches; fit it with patches=describe_patches(...)")
    return model.patches


def _thing(
    index: Index, examples: Sequence[Example], unwanted: Sequence[Example], usual: np.ndarray
) -> _Thing:
    if not all(isinstance(own, Example) for own in (*examples, *unwanted)):
        raise InputError("these are no examples; make each with describe_example")
    views, against = ([view for own in some for view in own.views] for some in (examples, unwanted))
    maps = [projected(index, view.patches) for view in views]
    inside = [
        _thinned(own[view.inside], _VIEW_PATCHES) for own, view in zip(maps, views, strict=True)
    ]
    around = np.vstack([own[view.outside] for own, view in zip(maps, views, strict=True)])
    wrong = np.vstack([around[:0], *(projected(index, own.patches)[own.inside] for own in against)])
    counts, wrong = list(map(len, inside)), _thinned(wrong, _UNWANTED_PATCHES)
    size = round_up(sum(counts), max(128, next_power_of_two(sum(counts)) // 4))
    wanted = pad_rows(np.vstack(inside), size)
    weights = pad_rows(np.repeat(1 / np.array(counts, np.float32), counts), size)
    own = _thinned(around, _SURROUNDING_PATCHES), wrong
    shares = [_OWN_NEGATIVES * len(part) / (len(part) + _AMPLE_NEGATIVES) for part in own]
    parts = usual.reshape(-1, usual.shape[-1]), *own
    sizes, total = (
        np.array(list(map(len, parts))),
        len(parts[0]) + _SURROUNDING_PATCHES + _UNWANTED_PATCHES,
    )
    each = np.repeat(np.float32([1 - sum(shares), *shares] / sizes.clip(1)), sizes)
    negatives, each = pad_rows(np.vstack(parts), total), pad_rows(each, total)
    slem = fit_patch_slem(wanted, negatives, positive_weights=weights, negative_weights=each)
    # Repeated, so that a further unwanted example compiles nothing.
    rivals = np.resize(wrong, (_UNWANTED_PATCHES, wrong.shape[1])) if against else None
    numbers = pad_rows(np.repeat(np.arange(len(counts)), counts), size, -1)
    return _Thing(wanted, weights, rivals, slem, numbers)


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: max(1, -(-len(rows) // most))]


def _probes(thing: _Thing) -> Float[np.ndarray, "probes dim"]:
    """Means of the thing's patches, in a few groups of like ones."""
    real = np.asarray(thing.views) >= 0
    patches, weights = np.asarray(thing.wanted)[real], np.asarray(thing.weights)[real]
    centres = patches[np.linspace(0, len(patches) - 1, PROBES).astype(int)]
    for _ in range(5):
        lengths = np.linalg.norm(centres, axis=1).clip(1e-9)
        centres = (
            np.eye(PROBES)[(patches @ centres.T / lengths).argmax(axis=1)].T * weights
        ) @ patches
    return centres.astype(np.float32)


@jax.jit
def _score(given: tuple[_Thing, Quantizer], codes: Array) -> Array:
    thing, quantizer = given
    similarities = patch_similarities(thing.wanted, decoded(quantizer, codes), thing.unwanted)
    return patch_scores(similarities, thing.weights)


@jax.jit
def _seen(thing: _Thing, patches: Array) -> tuple[Array, Array]:
    similarities = patch_similarities(thing.wanted, patches, thing.unwanted)
    views = 3 * MAX_EXAMPLES
    nearest = jax.ops.segment_max(similarities.T, thing.views, views)
    nearest = nearest.mean(axis=0, where=jax.numpy.isfinite(nearest))
    heat = patch_heat(thing.slem, patches) + _NEAREST_WEIGHT * nearest
    return patch_scores(similarities, thing.weights), heat


def _spots(thing: _Thing, patches: Tensor) -> tuple[float, Spots]:
    score, heat = jax.device_get(_seen(thing, patches))
    return float(score), hot_spots(heat.reshape(math.isqrt(len(heat)), -1), _EDGE, _FURTHER_PEAKS)


def _joined(
    score: float, spots: Spots, frames: np.ndarray, seen: list[tuple[float, Spots]]
) -> tuple[float, Spots]:
    """A tile's box takes the place of a coarse one, unless the tile cuts it off."""
    found: list[tuple[float, float, np.ndarray]] = []
    for frame, (own_score, own) in zip(frames, seen, strict=True):
        is_cut = ((own.boxes % 1 == 0) & (frame % 1 > 0)).any(axis=1)
        boxes = own.boxes * np.tile(frame[2:] - frame[:2], 2) + np.tile(frame[:2], 2)
        heights = own_score * own.heights / own.heights[0]
        found += [(1, *pair) for pair in zip(heights[~is_cut], boxes[~is_cut], strict=True)]
    found += [
        (0, *pair)
        for pair in zip(score * spots.heights / spots.heights[0], spots.boxes, strict=True)
    ]
    best, kept = max(score, *(own for own, _ in seen)), list[tuple[float, np.ndarray]]()
    for _, height, box in sorted(found, key=lambda own: -own[1] * (1 + own[0] / 4)):
        is_new = not kept or overlaps(box, np.array([own for _, own in kept])).max() < 0.1
        if is_new and len(kept) < MAX_BOXES and (not kept or height >= _FURTHER_PEAKS * best):
            kept.append((min(height, kept[-1][0]) if kept else best, box))
    heights, boxes = map(np.array, zip(*kept, strict=True))
    return best, Spots(boxes, heights.clip(1e-6))
