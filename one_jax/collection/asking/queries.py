"""Turns what a user asks about (files, folders, Pillow images, arrays) into pictures."""

import logging
import math
import os
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from one_jax.collection.snapshot import Snapshot
from one_jax.engine.queries import NOBODY
from one_jax.errors import InputError
from one_jax.io.decoding import Picture
from one_jax.io.folders import find_images
from one_jax.io.images import Box, UnreadableImageError, cut_box, is_path, kind_of, read_image
from one_jax.io.kinds import PDF, VIDEO
from one_jax.io.pictures import PictureFile, read_pictures
from one_jax.lazy import batched, prefetched
from one_jax.progress import track
from one_jax.report.results import Query
from one_jax.store.selection import Selection

log = logging.getLogger(__name__)

_BATCH = 32
_BATCH_PIXELS = 10**8
_DECODERS = min(os.cpu_count() or 1, 8)

Pictures: TypeAlias = Iterator[tuple[Query, Image.Image, int]]


class Described(NamedTuple):
    """Queries, their descriptors, and the row that each is in the index, or -1."""

    queries: list[Query]
    descriptors: np.ndarray
    leave_out: np.ndarray
    meanings: np.ndarray | None = None
    patches: np.ndarray | None = None


class Source(NamedTuple):
    """`named` is false for a file that was only found in a folder."""

    name: str
    image: Any
    named: bool = True


def _sources(queries: Any, avoid: Path, switches: list[str]) -> list[Source]:
    several = isinstance(queries, list | tuple | Iterator) or getattr(queries, "ndim", 0) == 4
    sources = []
    for number, query in enumerate(queries if several else [queries], start=1):
        if not is_path(query):
            sources.append(Source(f"image {number}", query))
        elif isinstance(query, PictureFile):
            sources.append(Source(os.fspath(query), query))
        elif os.path.isdir(path := os.path.expanduser(query)):
            listing = find_images(Path(path), avoid=[avoid]).take(switches)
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
    snapshot: Snapshot, queries: Any, side: int, box: Box | None, limit: int, progress: bool
) -> Pictures:
    """Each query, its pixels, and its own row in the index, or -1.

    A bad file in a folder is skipped. One that was named is an error, after all the others.
    """

    def decode(source: Source) -> Picture | UnreadableImageError:
        options: Any = {"at_least": None if box else side, "max_pixels": limit}
        try:
            if isinstance(source.image, PictureFile) or kind_of(source.image) not in (VIDEO, PDF):
                return read_image(source.image, **options)
            # As an update would, which refuses one that is cut short or too long.
            with closing(read_pictures(source.image, **options)) as pictures:
                return next(pictures)[1]
        except UnreadableImageError as error:
            return error

    sources = _sources(queries, snapshot.catalog.folder, snapshot.state.switches)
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
        query = Query(source.name, source.image, picture.full_size, box)
        yield query, image, NOBODY if itself is None else itself
    for source, error in failures:
        if source.named or len(failures) == len(sources):
            raise error


def each_page(query: Query, side: int) -> Iterator[tuple[Query, Image.Image]]:
    """Of a document, as a query of its own."""
    for place, picture in read_pictures(query.image, at_least=None if query.box else side):
        name = f"{query.name}, page {place.page}" if picture.notes.length != 1 else query.name
        source = PictureFile(Path(query.image), place) if is_path(query.image) else picture.image
        source = source if place.page else query.image
        image = cut_box(picture, query.box) if query.box else picture.image
        yield Query(name, source, picture.full_size, query.box), image


def stored_queries(snapshot: Snapshot, selection: Selection, unlabelled: bool) -> dict[int, Query]:
    """The selected photos as queries, by their rows and in the order of their paths."""
    entries = sorted(snapshot.entries(selection).items(), key=lambda item: item[1].path)
    if not entries:
        log.warning("no photo passes the filters")
    elif not (entries := [(row, own) for row, own in entries if not (unlabelled and own.label)]):
        log.warning("every %sphoto has a label already", "selected " if selection else "")
    paths = {row: snapshot.roots.printed(entry.path) for row, entry in entries}
    return {row: Query(paths[row], paths[row], entry.size) for row, entry in entries}


def in_batches(read: Pictures) -> Iterator[tuple[list[Query], list[Image.Image], np.ndarray]]:
    def weigh(query: tuple[Query, Image.Image, int]) -> float:
        return max(1, _BATCH * math.prod(query[1].size) / _BATCH_PIXELS)

    for some in batched(read, _BATCH, weigh):
        queries, images, leave_out = zip(*some, strict=True)
        yield list(queries), list(images), np.array(leave_out, np.int32)
