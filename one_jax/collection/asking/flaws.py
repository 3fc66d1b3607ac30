"""Inspects pictures against a collection's photos, and gives their flaws in pixels."""

import logging
from collections.abc import Iterator

import numpy as np
from PIL import Image

from one_jax.backbones.backbone import Backbone
from one_jax.collection.asking.queries import Pictures
from one_jax.collection.asking.requests import InspectRequest
from one_jax.collection.snapshot import Snapshot
from one_jax.errors import InputError
from one_jax.io.images import UnreadableImageError, content_hash
from one_jax.lazy import LazySequence
from one_jax.model.inspecting import Flaws, Inspector
from one_jax.progress import track
from one_jax.report.places import Inspection
from one_jax.report.results import Query, spots_in_pixels
from one_jax.store.selection import Selection

log = logging.getLogger(__name__)

# Of more photos, only so many are looked at closely: those that are the least like any other.
INSPECTED_IMAGES = 256


def make_inspector(
    snapshot: Snapshot, backbone: Backbone, selection: Selection, progress: bool
) -> Inspector:
    """The examples are read again, so those that are offline are left out."""
    entries = snapshot.entries(selection)
    rows = [row for row, entry in entries.items() if not snapshot.is_offline(entry)]
    if not rows:
        remedy = "mount their drive" if entries else "widen the filters"
        raise InputError(f"there is no example that can be read; {remedy}")
    if len(rows) < len(entries):
        log.warning("left out %d examples whose files are offline", len(entries) - len(rows))

    def read(row: int) -> Image.Image:
        if content_hash((picture := snapshot.picture(row)).file) != picture.content:
            raise UnreadableImageError(str(picture.file), "it has changed since it was indexed")
        return picture.read(2 * backbone.size).image

    images = LazySequence(len(snapshot.rows), read)
    return Inspector(snapshot.model, backbone, images, candidates=np.array(rows), progress=progress)


def inspections(
    snapshot: Snapshot, inspector: Inspector, pictures: Pictures
) -> Iterator[Inspection]:
    for query, picture, itself in pictures:
        id = snapshot.rows.entry(itself).id if itself >= 0 else None
        yield _inspection(query, inspector.of_picture(picture, itself), id)


def oddest_photos(
    snapshot: Snapshot, inspector: Inspector, request: InspectRequest, progress: bool
) -> Iterator[Inspection]:
    count = len(inspector.examples)
    rows = inspector.oddest(
        count if request.exhaustive else max(INSPECTED_IMAGES, request.top_k or 0)
    )
    if len(rows) < count:
        log.warning(
            "of %d photos, only the %d least like any other are inspected", count, len(rows)
        )
    found = []
    for row in track(iter(rows.tolist()), len(rows), "inspecting", show=progress):
        entry = snapshot.rows.entry(row)
        path = snapshot.roots.printed(entry.path)
        try:
            flaws = inspector.of_example(row)
            found.append(_inspection(Query(path, path, entry.size), flaws, entry.id))
        except UnreadableImageError as error:
            log.warning("skipped %s: %s", path, error.reason)
    yield from sorted(found, key=lambda own: -own.score)[: request.top_k]


def _inspection(query: Query, flaws: Flaws, id: int | None) -> Inspection:
    spots = spots_in_pixels(flaws.boxes, flaws.box_scores, query.size)
    return Inspection(query, round(flaws.score, 6), flaws.unusual, spots, flaws.heat, id)
