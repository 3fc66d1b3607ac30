"""Groups the copies in a collection, looking ever more closely at ever fewer pairs."""

import functools
import logging
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from PIL import Image
from scipy.cluster.hierarchy import DisjointSet

from one_jax.collection.snapshot import Snapshot
from one_jax.engine.blocks import pad_rows
from one_jax.engine.neighbours import near_pairs
from one_jax.io.images import UnreadableImageError, read_image
from one_jax.model.copies import CLOSE_UP_SIDE, Overlay, glances, refined_overlays, rough_overlays
from one_jax.progress import track
from one_jax.report.results import Copies
from one_jax.store.catalog import Entry
from one_jax.store.columns import SKETCHES

log = logging.getLogger(__name__)

_NEIGHBOURS = 6
# What a pair may differ by, beyond the threshold, and still be looked at more closely.
_ROUGH_SLACK, _SKETCH_SLACK = 0.2, 0.15
_PAIRS_PER_STEP = 256
_CACHED_PICTURES = 512


def find_duplicates(snapshot: Snapshot, threshold: float, progress: bool) -> list[Copies]:
    entries = snapshot.entries()
    groups, links = DisjointSet(entries), dict.fromkeys(entries, 0.0)
    distinct: dict[str, int] = {}
    for image, entry in entries.items():
        groups.merge(distinct.setdefault(entry.content, image), image)
    close_ups = _CloseUps(snapshot, entries)
    pairs, overlays = _suspects(snapshot, np.sort(list(distinct.values())), threshold, progress)
    order = np.argsort(overlays.distance, kind="stable")
    for number in track(order, len(order), "checking", show=progress, unit="pair"):
        original, copy = pairs[number].tolist()
        if not groups.connected(original, copy):
            distance = close_ups.distance(original, copy, _some(overlays, [number]))
            if distance <= threshold:
                groups.merge(original, copy)
                links[copy] = max(links[copy], distance)

    def described(group: set[int]) -> Copies:
        members = sorted((entries[image] for image in group), key=_best_first)
        paths = [snapshot.printed(entry.path) for entry in members]
        return Copies(paths, [entry.size for entry in members], max(map(links.__getitem__, group)))

    found = [described(group) for group in groups.subsets() if len(group) > 1]
    return sorted(found, key=lambda copies: copies.paths)


def _suspects(
    snapshot: Snapshot, images: np.ndarray, threshold: float, progress: bool
) -> tuple[np.ndarray, Overlay]:
    """The (original, copy) pairs whose sketches fit each other."""
    sketches = snapshot.column(SKETCHES)[images]
    # Descriptors see through a cut, and sketches through a turn.
    by_descriptors = near_pairs(snapshot.whole_image_vectors(images)[:, None], _NEIGHBOURS)
    by_sketches = near_pairs(np.asarray(glances(sketches)), _NEIGHBOURS)
    pairs = np.unique(np.vstack([by_descriptors, by_sketches]), axis=0)

    def rough(some: np.ndarray) -> tuple[np.ndarray, Overlay]:
        both = np.vstack([some, some[:, ::-1]])
        overlays = jax.device_get(rough_overlays(*sketches[both.T]))
        better = np.arange(len(some)) + len(some) * overlays.distance.reshape(2, -1).argmin(axis=0)
        return both[better], _some(overlays, better)

    def refined(some: np.ndarray, overlays: Overlay) -> tuple[np.ndarray, Overlay]:
        return some, refined_overlays(*sketches[some.T][..., None], overlays, sides=(8, 12))

    pairs, overlays = _sifted(rough, (pairs,), threshold + _ROUGH_SLACK, progress)
    pairs, overlays = _sifted(refined, (pairs, overlays), threshold + _SKETCH_SLACK, progress)
    return images[pairs], overlays


def _sifted(
    measure: Callable[..., tuple[np.ndarray, Overlay]], inputs: Any, limit: float, progress: bool
) -> tuple[np.ndarray, Overlay]:
    """Measure pairs in steps of one size, and keep those within the limit."""

    def steps() -> Iterator[tuple[np.ndarray, Overlay]]:
        for start in starts:
            some = _some(inputs, slice(start, start + _PAIRS_PER_STEP))
            found = measure(*jax.tree.map(lambda part: pad_rows(part, _PAIRS_PER_STEP), some))
            close = np.asarray(found[1].distance)[: len(some[0])] <= limit
            yield _some(jax.device_get(found), np.flatnonzero(close))

    starts = range(0, max(len(inputs[0]), 1), _PAIRS_PER_STEP)
    kept = track(steps(), len(starts), "comparing", show=progress and len(starts) > 20, unit="step")
    return jax.tree.map(lambda *parts: np.concatenate(parts), *kept)


class _CloseUps:
    """Compares the photos themselves: sketches cannot tell two pages of text apart."""

    def __init__(self, snapshot: Snapshot, entries: dict[int, Entry]) -> None:
        self._entries, self._root = entries, snapshot.require_photos()
        self._read = functools.lru_cache(_CACHED_PICTURES)(self._decode)

    def distance(self, original: int, copy: int, overlay: Overlay) -> float:
        pictures = self._read(original), self._read(copy)
        if pictures[0] is None or pictures[1] is None:
            return np.inf
        # Both are brought down to the smaller one's sharpness.
        side = min(CLOSE_UP_SIDE, *self._entries[original].size, *self._entries[copy].size)
        blurred = (_square(_square(picture, side), CLOSE_UP_SIDE) for picture in pictures)
        pair = (np.asarray(picture)[None] for picture in blurred)
        return float(refined_overlays(*pair, overlay, sides=(24, 64)).distance[0])

    def _decode(self, image: int) -> Image.Image | None:
        try:
            path = self._root / self._entries[image].path
            return _square(read_image(path, at_least=2 * CLOSE_UP_SIDE).image, CLOSE_UP_SIDE)
        except UnreadableImageError as error:
            log.warning("%s", error)
            return None


def _square(picture: Any, side: int) -> Image.Image:
    return picture.resize((side, side), Image.Resampling.BICUBIC)


def _some(tree: Any, rows: Any) -> Any:
    return jax.tree.map(lambda part: part[rows], tree)


def _best_first(entry: Entry) -> tuple[int, int, str]:
    return -entry.size[0] * entry.size[1], -entry.stamp.size, entry.path
