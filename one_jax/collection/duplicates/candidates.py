"""Finds the pairs of pictures that may be copies, from their sketches."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from jaxtyping import Int
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from one_jax.collection.duplicates.files import File
from one_jax.engine.neighbours import Neighbourhood, Views
from one_jax.io.images import UnreadableImageError, read_image
from one_jax.lazy import DECODERS, in_groups, prefetched
from one_jax.pixels import sketches
from one_jax.pixels.borders import inside_border
from one_jax.progress import track

Pairs = Int[np.ndarray, "pairs 2"]

_SKETCHED_SIDE, _BORDER_SIDE = 96, 128
# An edge of a sketch whose levels lie this close together may be a border.
_PLAIN_EDGE = 6
# How many others each picture is tried with, and how alike their glances must be for that.
_NEIGHBOURS, _LEAST_COSINE = 4, 0.85
# What two sketches may differ by, as a share of the threshold and at the least.
_SKETCH_SHARE, _SKETCH_LIMIT = 0.6, 0.075
_FILES_A_TASK, _VIEWS_A_TASK, _PAIRS_A_TASK, _QUICK_FILES = 16, 4096, 512, 200


def candidate_pairs(files: Sequence[File], threshold: float, progress: bool) -> Pairs:
    """By their places in `files`, the lower first. Each picture learns its size here."""
    made = in_groups(lambda some: map(_views, some), iter(files), _FILES_A_TASK, DECODERS)
    show = progress and len(files) > _QUICK_FILES
    views = list(track(made, len(files), "reading", show=show))
    owners = np.arange(len(files)).repeat([len(own) for own in views])
    if not len(owners):
        return np.zeros((0, 2), int)
    originals = np.array([view for own in views for view in own])
    turned = sketches.turns(originals)
    targets = sketches.glances(turned)[:, 0]
    limit = max(_SKETCH_LIMIT, _SKETCH_SHARE * threshold)
    found, asking, sets = np.zeros((0, 2), int), np.arange(len(owners)), owners
    while len(asking):
        view, cut, target = _nearest(originals, asking, targets, owners, sets, show)
        fitting = _distances(originals[view], turned[target], cut) <= limit
        view, other = view[fitting], target[fitting] // 8
        found = np.vstack([found, np.column_stack([owners[view], owners[other]])])
        # Many copies fill each other's lists of neighbours, so one of each such set asks again.
        sets = components(found, len(files))[owners]
        asking = view[np.bincount(sets)[sets[view]] >= _NEIGHBOURS]
        asking = asking[np.unique(sets[asking], return_index=True)[1]]
    return np.unique(np.sort(found), axis=0)


def components(pairs: Pairs, count: int) -> Int[np.ndarray, " count"]:
    """For each of so many, the number of the set that the pairs join it to."""
    graph = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _views(file: File) -> list[np.ndarray]:
    """The sketch of the whole picture and, if it has a border, of what is inside."""
    image, views = None, []
    with suppress(UnreadableImageError):
        if file.sketch is None:
            image, file.size, _ = read_image(file.path, at_least=_SKETCHED_SIDE)
            file.sketch = sketches.sketch(image)
        views.append(whole := file.sketch)
        edges = whole[0], whole[-1], whole[:, 0], whole[:, -1]
        if np.ptp(edges, axis=1).min() <= _PLAIN_EDGE:
            if image is None or min(image.size) < min(_BORDER_SIDE, *file.size):
                image = read_image(file.path, at_least=_BORDER_SIDE, max_pixels=math.inf).image
            image = image.reduce(max(1, min(image.size) // (2 * _BORDER_SIDE)))
            if (inner := inside_border(np.asarray(image))) != (0, 0, *image.size):
                views.append(sketches.sketch(image.crop(inner)))
    return views


def _nearest(
    originals: np.ndarray,
    asking: np.ndarray,
    targets: np.ndarray,
    owners: np.ndarray,
    sets: np.ndarray,
    progress: bool,
) -> Int[np.ndarray, "3 found"]:
    """Views, each with a cut of it and a target, for the few pictures of other sets that fit."""
    cuts = len(sketches.CUTS)
    known = Neighbourhood(Views(targets, sets.repeat(8)), len(asking) * cuts)

    def ask(some: np.ndarray) -> np.ndarray:
        vectors = sketches.glances(originals[some], cut=True).reshape(len(some) * cuts, -1)
        nearest, cosines = known.nearest(Views(vectors, sets[some].repeat(cuts)), _NEIGHBOURS - 1)
        query, rank = np.nonzero(cosines >= _LEAST_COSINE)
        view, target = some[query // cuts], nearest[query, rank]
        order = np.lexsort((-cosines[query, rank], view))
        pairs = view[order] * len(owners) + owners[target[order] // 8]
        best = order[np.sort(np.unique(pairs, return_index=True)[1])]
        best = best[np.arange(len(best)) - np.searchsorted(view[best], view[best]) < _NEIGHBOURS]
        return np.array([view[best], query[best] % cuts, target[best]])

    steps = np.array_split(np.sort(asking), -(-len(asking) // _VIEWS_A_TASK))
    found = prefetched(ask, steps, workers=DECODERS, ahead=DECODERS)
    return np.hstack(
        list(track(found, len(steps), "pairing", show=progress and len(steps) > 4, unit="step"))
    )


def _distances(originals: np.ndarray, copies: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    def measure(some: list[int]) -> np.ndarray:
        return sketches.fitted(originals[some], copies[some], sketches.CUTS[cuts[some]])[1]

    return np.fromiter(in_groups(measure, iter(range(len(cuts))), _PAIRS_A_TASK, DECODERS), float)
