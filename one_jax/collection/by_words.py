"""Searches and classifies a collection by words, with no labelled example."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from one_jax.collection.classes import worded
from one_jax.collection.labels import tidy
from one_jax.collection.queries import in_batches
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError, index_command
from one_jax.model.ask_words import classify_by_names, search_words
from one_jax.model.model import Model
from one_jax.model.words import WordEncoder
from one_jax.report.results import Classification, Match, Query, SearchResult

log = logging.getLogger(__name__)

MAX_NAMES = 10_000

Pictures = Iterator[tuple[Query, Image.Image, int]]


def worded_images(snapshot: Snapshot) -> np.ndarray:
    """Those that words can find."""
    images = np.flatnonzero(snapshot.meanings.any(axis=1))
    if lacking := snapshot.lacking_meanings:
        remedy = index_command(snapshot.catalog.folder)
        log.warning("words cannot find %d photos yet; to add them, run %s", lacking, remedy)
    return images


def word_results(
    snapshot: Snapshot,
    model: Model,
    encoder: WordEncoder,
    text: Sequence[str],
    avoid: Sequence[str],
    pictures: Pictures | None,
    top_k: int,
    candidates: np.ndarray,
) -> Iterator[SearchResult]:
    """One result for the words, or one for each example picture with them."""
    vectors, title = encoder.texts([*text, *avoid]), ", ".join(text)
    wanted, avoided = vectors[: len(text)], vectors[len(text) :] if avoid else None
    for query, image, itself in pictures or [(Query(title, None, (0, 0)), None, -1)]:
        cues = wanted if image is None else np.vstack([wanted, encoder.pictures([image])])
        matches = []
        if len(others := candidates[candidates != itself]):
            found = search_words(model, cues, avoided=avoided, top_k=top_k, candidates=others)
            matches = [_match(snapshot, query, *pair) for pair in zip(*found, strict=True)]
        yield SearchResult(query, matches, checked=False, text=title)


def checked_names(classes: Sequence[str]) -> list[str]:
    given = [classes] if isinstance(classes, str) else classes
    names = list(dict.fromkeys(filter(None, (tidy(str(name)) for name in given))))
    if not 2 <= len(names) <= MAX_NAMES:
        raise InputError(f"there are {len(names)} names of classes; give from 2 to {MAX_NAMES:,}")
    return names


def named_pictures(
    encoder: WordEncoder, names: list[str], pictures: Pictures, top_k: int
) -> Iterator[Classification]:
    vectors = encoder.names(names)
    for queries, images, _ in in_batches(pictures):
        found = classify_by_names(vectors, encoder.pictures(images), top_k=top_k)
        yield from worded(found, queries, names, None)


def named_photos(
    snapshot: Snapshot, encoder: WordEncoder, names: list[str], top_k: int, unlabelled: bool
) -> Iterator[Classification]:
    images, entries = worded_images(snapshot).tolist(), snapshot.entries()
    images = [image for image in images if not (unlabelled and entries[image].label)]
    if not (images := sorted(images, key=entries.__getitem__)):
        log.warning("every photo has a label already")
        return iter(())
    paths = [snapshot.printed(entries[image].path) for image in images]
    queries = [Query(p, p, entries[i].size) for p, i in zip(paths, images, strict=True)]
    found = classify_by_names(encoder.names(names), snapshot.meanings[images], top_k=top_k)
    return worded(found, queries, names, None)


def _match(snapshot: Snapshot, query: Query, image: int, distance: float) -> Match:
    """Words say nothing about where, so the boxes are the whole pictures."""
    entry = snapshot.entry(image)
    boxes = (0, 0, *entry.size), (0, 0, *query.size)
    place = snapshot.is_offline(entry), snapshot.id_of(image)
    return Match(
        snapshot.printed(entry.path), float(distance), entry.label, *boxes, *place, size=entry.size
    )
