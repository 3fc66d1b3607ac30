"""Which images train and which test."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.harness.datasets import LabelledImages, Query, RetrievalSet, Split
from one_jax.errors import InputError, option
from one_jax.io.images import Box, ImageSource, cut_box, read_image
from one_jax.lazy import LazySequence, select

_MAX_VALIDATION_QUERIES = 500
_DETAIL_SIDE = 1 / 3


def random_splits(
    labels: np.ndarray, *, train: int, test: int | None, count: int, seed: int
) -> list[Split]:
    """The paper's protocol: `train` images of each class, and `test` or all of the others."""
    smallest = int(np.bincount(labels).min())
    if smallest <= train:
        fewer = f"use {option('train_per_class', smallest - 1)}" if smallest > 1 else "add some"
        raise InputError(
            f"the smallest class has {smallest} images, too few to train on {train} and test on "
            f"one; {fewer}"
        )
    splits = []
    for number in range(count):
        place = place_in_class(labels, np.random.default_rng([seed, number]))
        tested = (place >= train) & (place < train + (test or len(labels)))
        splits.append(Split(np.flatnonzero(place < train), np.flatnonzero(tested)))
    return splits


def thinned(
    split: Split, labels: np.ndarray, *, train: int | None, test: int | None, seed: int
) -> Split:
    """A split with at most so many images of each class on each side."""
    rng = np.random.default_rng(seed)
    return Split(
        *(
            part if most is None else part[place_in_class(labels[part], rng) < most]
            for part, most in zip(split, (train, test), strict=True)
        )
    )


def place_in_class(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each image's place, from 0, in a random order of its class."""
    order = np.lexsort((rng.random(len(labels)), labels))
    place = np.empty(len(labels), int)
    place[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return place


def fewer_images(
    data: LabelledImages, classes: int | None, per_class: int | None
) -> LabelledImages:
    """The first `classes` classes, each with at most `per_class` images: always the same ones."""
    place = place_in_class(data.labels, np.random.default_rng(0))
    kept = (data.labels < (classes or data.classes)) & (place < (per_class or len(place)))
    ids, renumbered = np.flatnonzero(kept), np.cumsum(kept) - 1
    official = [Split(*(renumbered[part[kept[part]]] for part in split)) for split in data.official]
    return LabelledImages(
        select(data.images, ids),
        list(select(data.names, ids)),
        data.labels[ids],
        official if per_class is None else (),
        data.class_names[:classes],
    )


def fewer_queries(data: RetrievalSet, count: int) -> RetrievalSet:
    """The first `count` queries, with only the images that they involve."""
    queries = data.queries[:count]
    ids = np.unique(np.hstack([np.hstack([q.image, q.positives, q.ignored]) for q in queries]))
    ids = ids[ids >= 0]
    renumbered = [
        query._replace(
            image=-1 if query.picture else int(np.searchsorted(ids, query.image)),
            positives=np.searchsorted(ids, query.positives),
            ignored=np.searchsorted(ids, query.ignored),
            hard=None if query.hard is None else np.searchsorted(ids, query.hard),
        )
        for query in queries
    ]
    return RetrievalSet(select(data.images, ids), [data.names[n] for n in ids], renumbered)


def non_queries(data: RetrievalSet, among: int | None = None) -> np.ndarray:
    """What to fit models on: those of the first images that are not queries, unless all are."""
    images = np.arange(among or len(data.images))
    others = np.setdiff1d(images, [query.image for query in data.queries])
    return others if len(others) else images


def fits_on_queries(data: LabelledImages | RetrievalSet, among: int | None = None) -> bool:
    if isinstance(data, LabelledImages):
        return False
    return bool(np.isin(non_queries(data, among), [query.image for query in data.queries]).any())


def detail_queries(data: RetrievalSet, seed: int) -> RetrievalSet:
    """Each query cut to a window of a third of its width and height, at a random place."""
    if any(query.picture for query in data.queries):
        raise InputError(
            f"these queries are not in the database, so a detail has no source there; "
            f"leave {option('detail_queries')} out"
        )
    corners = np.random.default_rng(seed).uniform(0, 1 - _DETAIL_SIDE, (len(data.queries), 2))
    queries = []
    for query, corner in zip(data.queries, corners, strict=True):
        size = np.tile(read_image(data.images[query.image], at_least=1).full_size, 2)
        x0, y0, x1, y1 = np.rint(np.hstack([corner, corner + _DETAIL_SIDE]) * size).tolist()
        others = np.setdiff1d(query.positives, query.image)
        ignored = np.union1d(query.ignored, query.image).astype(int)
        queries.append(Query(query.image, others, ignored, (x0, y0, x1, y1)))
    return dataclasses.replace(data, queries=queries)


def query_images(data: RetrievalSet, queries: Sequence[Query]) -> Sequence[ImageSource]:
    def image(position: int) -> ImageSource:
        query = queries[position]
        source = query.picture or data.images[query.image]
        return source if query.box is None else cut_box(read_image(source), query.box)

    return LazySequence(len(queries), image)


def query_names(data: RetrievalSet, queries: Sequence[Query]) -> list[str]:
    """A query that is cut to a box is another image than the one that it is cut from."""
    names = ["/".join(q.picture.parts[-3:]) if q.picture else data.names[q.image] for q in queries]
    return [f"query:{Path(n).name}" if q.box else n for n, q in zip(names, queries, strict=True)]


def every_picture(data: LabelledImages | RetrievalSet) -> list[tuple[str, Any, Box | None]]:
    """The name, source and box of each image, and then of each query that is not one of them."""
    images = [(name, image, None) for name, image in zip(data.names, data.images, strict=True)]
    if isinstance(data, LabelledImages):
        return list(images)
    apart = [query for query in data.queries if query.apart]
    named = zip(query_names(data, apart), apart, strict=True)
    return [*images, *((name, q.picture or data.images[q.image], q.box) for name, q in named)]


def held_out_split(labels: np.ndarray, train: np.ndarray, seed: int) -> Split:
    """A quarter of each class's training images, to choose settings on, and the rest."""
    place = place_in_class(own := labels[train], np.random.default_rng(seed))
    held_out = place < np.bincount(own)[own] // 4
    return Split(train[~held_out], train[held_out])


def validation_set(data: RetrievalSet) -> RetrievalSet:
    """Queries to choose settings on: other images of each scene, with the test queries ignored.

    There are none where every image is a test query.
    """
    tested = np.array([query.image for query in data.queries])
    queries = {}
    for query in data.queries:
        others = np.setdiff1d(query.positives, tested)
        for image in others if len(others) > 1 else ():
            ignored = np.hstack([query.ignored, tested, image])
            queries[image] = Query(int(image), others[others != image], ignored)
    step = -(-len(queries) // _MAX_VALIDATION_QUERIES) or 1
    return dataclasses.replace(data, queries=list(queries.values())[::step])


def as_retrieval(data: LabelledImages) -> RetrievalSet:
    """The first image of each class looks for the others."""
    members = [np.flatnonzero(data.labels == label) for label in range(data.classes)]
    queries = [Query(int(ids[0]), ids[1:], ids[:1]) for ids in members if len(ids) > 1]
    if not queries:
        raise InputError("no group has a second image to find; add some")
    return RetrievalSet(data.images, data.names, queries)
