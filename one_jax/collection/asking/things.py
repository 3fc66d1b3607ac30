"""Locates things among a collection's photos, and gives the places in paths and pixels."""

import functools
import hashlib
import logging
import math
import os
import posixpath
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from one_jax.backbones.backbone import Backbone
from one_jax.collection.asking.queries import read_queries
from one_jax.collection.asking.requests import LocateRequest
from one_jax.collection.labels.sheets import PhotoFinder
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError
from one_jax.io.coco import Coco, fitted_box, read_coco, scales
from one_jax.io.folders import Stamp
from one_jax.io.images import Box, UnreadableImageError, content_hash, is_path, read_image
from one_jax.model.locating import MAX_EXAMPLES, locate_model
from one_jax.model.things import Example, describe_example
from one_jax.model.tiles import describe_tiles
from one_jax.progress import track
from one_jax.report.places import Located, Sighting, Things
from one_jax.report.results import Query, spots_in_pixels

log = logging.getLogger(__name__)

_KEPT_DESCRIPTIONS = 128


class _Sought(NamedTuple):
    """Each example comes with its row in the index, or -1."""

    name: str
    category: Any
    examples: list[tuple[Query, int]]


class Locator:
    """It keeps the latest passes, so that one more example costs only its own."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone, self._kept = backbone, OrderedDict[Hashable, Any]()

    def locate(
        self, snapshot: Snapshot, request: LocateRequest, limit: int, progress: bool
    ) -> Things:
        unwanted = list(_boxed(snapshot, request.unwanted, None, limit))
        if request.examples is None:
            own = list(_boxed(snapshot, request.queries, request.box, limit))
            things, ids, listed = [_Sought(own[0][0].name, 1, own)], dict[int, Any](), []
        else:
            coco = read_coco(file := Path(request.examples).expanduser())
            things, ids = _from_coco(snapshot, file, coco, limit)
            listed = list(coco.images)
        shown = track(
            iter(things), len(things), "locating", show=progress and len(things) > 3, unit="thing"
        )
        return Things(
            (self._located(snapshot, request, own, unwanted) for own in shown), ids, listed
        )

    def _located(
        self,
        snapshot: Snapshot,
        request: LocateRequest,
        thing: _Sought,
        unwanted: list[tuple[Query, int]],
    ) -> Located:
        model, mask = snapshot.with_patches, snapshot.mask(request.selection).copy()
        if max(len(thing.examples), len(unwanted)) > MAX_EXAMPLES:
            raise InputError(
                f"a thing takes up to {MAX_EXAMPLES} examples of each kind; give fewer"
            )
        for _, row in (*thing.examples, *unwanted):
            mask &= ~snapshot.rows.of_file(row)
        assert model.patches
        searched, matches = snapshot.rows.count_files(mask & model.patches.mask[:, 0]), []
        wanted, wrong = (
            [self._example(query) for query, _ in own] for own in (thing.examples, unwanted)
        )
        if searched:
            options: Any = {
                "tiles": request.tiles,
                "exhaustive": request.exhaustive,
                "unwanted": wrong,
                "timeline": snapshot.timeline,
            }
            options |= {"candidates": mask, "closer": functools.partial(self._tiles, snapshot)}
            # One more shows whether the list ends too soon.
            found = locate_model(model, wanted, top_k=request.top_k + 1, **options)
            matches = [_sighting(snapshot, *own) for own in zip(*found, strict=True)]
        more = any(match.likely for match in matches[request.top_k :])
        kept = [own for own in matches[: request.top_k] if own.likely or not request.found_only]
        examples, unsearched = (
            [query for query, _ in thing.examples],
            snapshot.rows.count_files(mask) - searched,
        )
        return Located(thing.name, examples, kept, thing.category, unsearched, searched, more)

    def _example(self, query: Query) -> Example:
        # It has been read within the limit already.
        def describe() -> Example:
            try:
                return describe_example(self._backbone, query.image, query.box, max_pixels=math.inf)
            except InputError as error:
                raise InputError(f"{query.name}: {error}") from error

        if is_path(query.image):
            return self._remembered(
                (content_hash(query.image), getattr(query.image, "place", None), query.box),
                describe,
            )
        if isinstance(query.image, bytes):
            return self._remembered((hashlib.sha256(query.image).hexdigest(), query.box), describe)
        return describe()

    def _tiles(self, snapshot: Snapshot, row: int, frames: np.ndarray) -> np.ndarray | None:
        picture = snapshot.picture(row)

        def describe() -> np.ndarray | None:
            if snapshot.has_changed(snapshot.rows.entry(row)):
                return None
            return describe_tiles(self._backbone, picture.read, frames)

        try:
            return (
                describe()
                if len(frames) > 1
                else self._remembered((picture, frames.tobytes()), describe)
            )
        except UnreadableImageError:  # What is stored of it still counts.
            return None

    def _remembered(self, key: Hashable, make: Callable[[], Any]) -> Any:
        self._kept[key] = found = self._kept.pop(key) if key in self._kept else make()
        if len(self._kept) > _KEPT_DESCRIPTIONS:
            self._kept.popitem(last=False)
        return found


def _sighting(
    snapshot: Snapshot, row: int, score: float, likely: bool, boxes: Any, heights: Any
) -> Sighting:
    entry, changed = snapshot.rows.entry(row), False
    with suppress(OSError, UnreadableImageError):
        file = snapshot.roots.file(entry.path)
        changed = Stamp.of(file.stat()) != entry.stamp and content_hash(file) != entry.content
    own = (
        entry.id,
        snapshot.roots.printed(entry.path),
        round(float(score), 6),
        bool(likely) and not changed,
    )
    spots = spots_in_pixels(boxes, heights, entry.size)
    return Sighting(
        *own, spots, entry.size, entry.label, snapshot.is_offline(entry), changed, *entry.place
    )


def _boxed(
    snapshot: Snapshot, given: Any, box: Box | None, limit: int
) -> Iterator[tuple[Query, int]]:
    """Each is a query, or a pair of one and its box."""
    if given is None:
        return
    for own in [given] if _is_a_pair(given) or not isinstance(given, list | tuple) else given:
        source, part = own if _is_a_pair(own) else (own, box)
        corners: Any = None if part is None else tuple(map(float, part))
        for query, _, row in read_queries(snapshot, source, 1, None, limit, False):
            yield (
                Query(
                    query.name,
                    query.image,
                    query.size,
                    corners,
                ),
                row,
            )


def _is_a_pair(given: Any) -> bool:
    if not isinstance(given, tuple) or len(given) != 2:
        return False
    box = given[1]
    is_listed = isinstance(box, list | tuple) and len(box) == 4
    return box is None or is_listed or getattr(box, "shape", None) == (4,)


def _from_coco(
    snapshot: Snapshot, file: Path, coco: Coco, limit: int
) -> tuple[list[_Sought], dict[int, Any]]:
    """And the JSON's id and size of each indexed photo that it lists, by the index's."""
    ids, roots, by_name = snapshot.catalog.ids(), snapshot.roots, defaultdict(list)
    finder, files, listed = PhotoFinder(roots, file.parent, ids), {}, {}
    for path in ids:
        by_name[posixpath.basename(path)].append(path)
    for number, image in coco.images.items():
        beside = [folder / image.name for folder in (file.parent, file.parent / "images")]
        own = next(filter(os.path.isfile, beside), None)
        found = finder.find(os.path.abspath(own)) if own else finder.find(image.name)
        namesakes = [] if own or found else by_name[posixpath.basename(image.name)]
        found = found or [
            p for p in namesakes if roots.file(p).as_posix().endswith(f"/{image.name}")
        ]
        if len(found) == 1:
            scales(image, snapshot.catalog.entry(ids[found[0]]).size)  # Its detections need them.
            listed[ids[found[0]]] = number, image.size
        files[number] = own or (roots.file(found[0]) if len(found) == 1 else None)
    boxes = defaultdict(list)
    for number, category, box in coco.annotations:
        if box:
            boxes[category].append((number, box))
    if not boxes:
        raise InputError(f"{file} has no boxes; draw at least one")
    for name in [name for key, name in coco.categories.items() if key not in boxes][:3]:
        log.warning("%r has no box, so it is not looked for", name)
    things = []
    for category, name in ((key, name) for key, name in coco.categories.items() if key in boxes):
        if len(own_boxes := boxes[category]) > MAX_EXAMPLES:
            log.warning(
                "%r has %d boxes; its largest %d are used", name, len(own_boxes), MAX_EXAMPLES
            )
        examples = []
        for number, box in sorted(
            own_boxes, key=lambda pair: -np.prod(np.subtract(pair[1][2:], pair[1][:2]))
        )[:MAX_EXAMPLES]:
            if (source := files[number]) is None:
                raise InputError(
                    f"{file} names {coco.images[number].name}, which is neither beside it nor one "
                    "indexed photo; write its path relative to that file"
                )
            size = read_image(source, at_least=1, max_pixels=limit).full_size
            query = Query(
                str(source), str(source), size, fitted_box(box, coco.images[number], size)
            )
            examples.append((query, -1 if (row := snapshot.find(source)) is None else row))
        things.append(_Sought(name, category, examples))
    return things, listed
