"""Turns what a user asks about (files, folders, Pillow images, arrays) into descriptors."""

import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.collection.snapshot import Snapshot
from one_jax.core.regions import Regions
from one_jax.errors import InputError
from one_jax.io.folders import find_images
from one_jax.io.images import Box, UnreadableImageError, cut_box, is_path, read_image
from one_jax.lazy import LazySequence
from one_jax.model.describe import decoded_side, describe_stream
from one_jax.progress import track
from one_jax.report.results import Query

log = logging.getLogger(__name__)

_BATCH = 32
_NOBODY = -1


class Batch(NamedTuple):
    """Queries, their descriptors, and the indexed image that each is, or -1."""

    queries: list[Query]
    descriptors: np.ndarray
    leave_out: np.ndarray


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


def describe_queries(
    snapshot: Snapshot,
    backbone: Backbone,
    regions: Regions,
    sources: list[Source],
    box: Box | None,
    progress: bool,
) -> Iterator[Batch]:
    """A bad file in a folder is skipped. One that was named is an error, after all the others."""
    sizes, failures = {}, []

    def decode(number: int) -> Any:
        side = None if box else decoded_side(backbone, regions)
        picture = read_image(sources[number].image, at_least=side)
        sizes[number] = picture.full_size
        return cut_box(picture, box) if box else picture.image

    def readable() -> Iterator[tuple[Query, np.ndarray, int]]:
        results = describe_stream(backbone, LazySequence(len(sources), decode), regions)
        shown = track(results, len(sources), "searching", show=progress and len(sources) > _BATCH)
        for number, (source, result) in enumerate(zip(sources, shown, strict=True)):
            if not isinstance(result, UnreadableImageError):
                itself = snapshot.find(source.image) if is_path(source.image) else None
                query = Query(source.name, source.image, sizes[number], box)
                yield query, result, _NOBODY if itself is None else itself
                continue
            failures.append((source, result))
            if len(sources) > 1:
                log.warning("skipped %s: %s", source.name, result.reason)

    # An indexed query has one image fewer to find, so it shares no batch with an outside one.
    for _, alike in itertools.groupby(readable(), key=lambda item: item[2] == _NOBODY):
        while some := list(itertools.islice(alike, _BATCH)):
            queries, descriptors, leave_out = zip(*some, strict=True)
            yield Batch(list(queries), np.stack(descriptors), np.array(leave_out, np.int32))
    for source, error in failures:
        if source.named or len(failures) == len(sources):
            raise error
