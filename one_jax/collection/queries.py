"""Turns what a user asks about (files, folders, Pillow images, arrays) into pictures."""

import logging
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from one_jax.collection.snapshot import Snapshot
from one_jax.engine.queries import NOBODY
from one_jax.errors import InputError
from one_jax.io.decoding import Picture
from one_jax.io.folders import find_images
from one_jax.io.images import Box, UnreadableImageError, cut_box, is_path, read_image
from one_jax.lazy import prefetched
from one_jax.progress import track
from one_jax.report.results import Query

log = logging.getLogger(__name__)

_BATCH = 32
_BATCH_PIXELS = 10**8
_DECODERS = min(os.cpu_count() or 1, 8)


class Batch(NamedTuple):
    """Queries, their descriptors, and the indexed image that each is, or -1."""

    queries: list[Query]
    descriptors: np.ndarray
    leave_out: np.ndarray
    meanings: np.ndarray | None = None


class Source(NamedTuple):
    """`named` is false for a file that was only found in a folder."""

    name: str
    image: Any
    named: bool = True


def list_sources(queries: Any, avoid: Path) -> list[Source]:
    several = isinstance(queries, list | tuple | Iterator) or getattr(queries, "ndim", 0) == 4
    sources = []
    for number, query in enumerate(queries if several else [queries], start=1):
        if not is_path(query):
            sources.append(Source(f"image {number}", query))
        elif os.path.isdir(path := os.path.expanduser(query)):
            listing = find_images(Path(path), avoid=[avoid])
            for name, reason in listing.unreadable.items():
                log.warning("skipped %s: %s", Path(path, name), reason)
            if not listing.images:
                raise InputError(f"there are no photos in {path}; give a photo or a folder of them")
            sources += [Source(p := str(Path(path, name)), p, False) for name in listing.images]
        elif os.path.isfile(path):
            sources.append(Source(path, path))
        else:
            raise InputError(f"there is no file or folder {path}; check the query's path")
    if not sources:
        raise InputError("there are no queries; give a photo or a folder of them")
    return sources


def read_queries(
    snapshot: Snapshot,
    sources: list[Source],
    side: int,
    box: Box | None,
    limit: int,
    progress: bool,
) -> Iterator[tuple[Query, Image.Image, int]]:
    """Each query, its pixels, and the indexed image that it is, or -1.

    A bad file in a folder is skipped. One that was named is an error, after all the others.
    """

    def decode(source: Source) -> Picture | UnreadableImageError:
        try:
            return read_image(source.image, at_least=None if box else side, max_pixels=limit)
        except UnreadableImageError as error:
            return error

    decoded, failures = prefetched(decode, sources, workers=_DECODERS, ahead=_DECODERS), []
    shown = track(decoded, len(sources), "searching", show=progress and len(sources) > _BATCH)
    for source, picture in zip(sources, shown, strict=True):
        if isinstance(picture, UnreadableImageError):
            failures.append((source, picture))
            if len(sources) > 1:
                log.warning("skipped %s: %s", source.name, picture.reason)
            continue
        itself = snapshot.find(source.image) if is_path(source.image) else None
        image = cut_box(picture, box) if box else picture.image
        yield (
            Query(source.name, source.image, picture.full_size, box),
            image,
            NOBODY if itself is None else itself,
        )
    for source, error in failures:
        if source.named or len(failures) == len(sources):
            raise error


def in_batches(
    read: Iterator[tuple[Query, Image.Image, int]],
) -> Iterator[tuple[list[Query], list[Image.Image], np.ndarray]]:
    """An error in reading comes after the queries that were read before it."""
    some: list[tuple[Query, Image.Image, int]] = []

    def batch() -> tuple[list[Query], list[Image.Image], np.ndarray]:
        queries, images, leave_out = zip(*some, strict=True)
        return list(queries), list(images), np.array(leave_out, np.int32)

    try:
        for item in read:
            some.append(item)
            if len(some) == _BATCH or sum(math.prod(i.size) for _, i, _ in some) > _BATCH_PIXELS:
                yield batch()
                some.clear()
    except UnreadableImageError:
        yield from [batch()] if some else []
        raise
    yield from [batch()] if some else []
