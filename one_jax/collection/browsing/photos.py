"""Photos by id, by date, by prediction and in groups of like ones."""

import datetime
import functools
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, Self

import numpy as np
from jaxtyping import Int
from PIL import Image

from one_jax.collection.browsing.predictions import Predictions
from one_jax.collection.browsing.views import View
from one_jax.collection.photos import Collection
from one_jax.collection.snapshot import Snapshot
from one_jax.io.decoding import Place
from one_jax.io.pictures import PictureFile
from one_jax.model.grouping import group_images
from one_jax.store.records import Entry
from one_jax.store.selection import EPOCH, EXAMPLES, UNLABELLED, Selection
from one_jax.store.values import PREDICTED, SOURCE, TYPED

# A review looks for the least certain among this many unlabelled photos.
REVIEWED_IMAGES = 2000
_MAX_FOLDERS = 1000


class BrowsedCollection(Collection):
    _last_groups: tuple[Any, Any] = None, None

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    def refresh(self) -> Self:
        vars(self).pop("_predictions", None)
        return super().refresh()

    def warm_up(self) -> None:
        """Load and compile what a first search would wait for."""
        for verify in False, True:
            self.search(Image.effect_noise((96, 64), 50), verify=verify)

    def subfolders(self, selection: Selection) -> list[dict[str, Any]]:
        """Those nearest to the top, each with the number of photos in it and below it."""
        paths = self._snapshot.catalog.paths(self._snapshot.condition(selection))
        own, counts = Counter(map(posixpath.dirname, paths)), Counter[str]()
        for folder, count in own.items():
            parts = folder.split("/")
            counts.update({"/".join(parts[: n + 1]): count for n in range(len(parts))})
        kept = sorted(counts, key=lambda folder: folder.count("/"))[:_MAX_FOLDERS]
        kept.sort(key=lambda folder: [(own.casefold(), own) for own in folder.split("/")])
        files = {folder: self._snapshot.roots.file(f"{folder}/") for folder in kept}
        return [
            {"path": str(file), "name": file.name, "depth": key.count("/"), "images": counts[key]}
            for key, file in files.items()
        ]

    def file_of(self, id: int, at: float | None = None) -> tuple[Any, Entry]:
        """Its path or, with `at`, the picture at that second or page."""
        entry = self._snapshot.catalog.entry(id)
        file, [cover, *_] = (
            self._snapshot.roots.file(entry.path),
            self._snapshot.catalog.places(entry.path),
        )
        if at is None or cover == Place():
            return file, entry
        place = Place(page=max(1, int(at))) if cover.page else Place(at)
        return PictureFile(file, place, entry.content), entry._replace(place=place)

    def rows(self, view: View) -> Int[np.ndarray, " photos"]:
        snapshot = self._snapshot
        mask, rows = snapshot.mask(view.selection), snapshot.rows.newest_first
        for condition in view.conditions:
            mask = mask & snapshot.rows.mask(condition)
        if view.group is not None:
            holding = (own for own in self._groups(view) if view.group in snapshot.rows.ids[own])
            rows = next(holding, rows[:0])
        rows = rows[mask[rows]]
        if not view.needs_predictions or not (found := self._predictions):
            return rows if view.show != "unknown" and view.predicted is None else rows[:0]
        found.cover(rows)
        if view.show == "unknown":
            rows = rows[found.unknown[rows]]
        if view.predicted is not None:
            number = found.names.index(view.predicted) if view.predicted in found.names else -1
            rows = rows[(found.classes[rows, 0] == number) & ~found.unknown[rows]]
        sureness = np.lexsort((found.lead[rows], found.confidence[rows], ~found.unknown[rows]))
        return (
            rows
            if view.order == "newest"
            else rows[sureness[:: -1 if view.order == "surest" else 1]]
        )

    def listing(self, view: View) -> dict[str, Any]:
        """Every id, and how many of them in turn are of each month, if they go by date."""
        rows, table = self.rows(view), self._snapshot.rows
        months = table.months[rows] if view.order == "newest" and view.group is None else rows[:0]
        starts = np.flatnonzero(np.diff(months, prepend=-1))
        counts = zip(
            months[starts].tolist(), np.diff(starts, append=len(months)).tolist(), strict=True
        )
        named = [
            {"month": f"{own // 100:04}-{own % 100:02}", "images": count} for own, count in counts
        ]
        return {"ids": table.ids[rows].tolist(), "months": named}

    def groups(self, view: View) -> list[list[int]]:
        """The ids of like photos, the most typical first, and the largest group first."""
        return [self._snapshot.rows.ids[own].tolist() for own in self._groups(view)]

    def page(self, view: View, offset: int, limit: int, predict: bool) -> dict[str, Any]:
        rows = self.rows(view)
        return {"total": len(rows), "images": self._records(rows[offset : offset + limit], predict)}

    def by_ids(self, ids: Sequence[int], predict: bool) -> list[dict[str, Any]]:
        """Without those that are no longer indexed."""
        known, rows = self._snapshot.rows.files()
        places = np.searchsorted(known, ids).clip(max=len(known) - 1)
        return self._records(rows[places[known[places] == ids]], predict)

    def review(self, view: View, limit: int) -> dict[str, Any]:
        if not (found := self._predictions):
            return {"accuracy": None, "tested": 0, "unlabelled": None, "images": []}
        rows = self.rows(view)
        rows = rows[self._snapshot.rows.mask(UNLABELLED)[rows]]
        # In one order, so that the same photos stay under review as labels are given.
        order = np.argsort(self._snapshot.rows.ids[rows].astype(np.uint32) * np.uint32(2654435761))
        found.cover(sample := rows[order[:REVIEWED_IMAGES]])
        images = self._records(sample[np.argsort(found.lead[sample], kind="stable")[:limit]], True)
        accuracy, tested = found.accuracy()
        return {"accuracy": accuracy, "tested": tested, "unlabelled": len(rows), "images": images}

    def labels_and_predictions(self, view: View) -> Iterator[tuple[Any, ...]]:
        snapshot, shown = self._snapshot, set(self.rows(view).tolist())
        entries = sorted(
            (e, row) for row, e in snapshot.entries(view.selection).items() if row in shown
        )
        predictions = self._predicted([row for entry, row in entries if not entry.label])
        for entry, row in entries:
            own = predictions.get(row, {})
            guess = (
                (own["classes"][0], own["confidence"])
                if own and not own["unknown"]
                else (None, None)
            )
            file, origin = (
                str(snapshot.roots.file(entry.path)),
                entry.label and (entry.origin or SOURCE),
            )
            yield file, entry.label, *guess, own.get("unknown"), origin

    @functools.cached_property
    def _predictions(self) -> Predictions | None:
        """None until there are two classes."""
        if len(self._snapshot.catalog.classes(EXAMPLES)) < 2 or len(self._labelled.names) < 2:
            return None
        return Predictions(self._snapshot, self._labelled)

    def _predicted(self, rows: list[int]) -> dict[int, dict[str, Any]]:
        found = self._predictions if rows else None
        return dict(zip(rows, found.records(np.array(rows)), strict=True)) if found else {}

    def _groups(self, view: View) -> list[np.ndarray]:
        """Naming one leaves them as they are."""
        rows = np.sort(self.rows(View(view.selection, view.kind)))
        key = self._snapshot.rows, rows.tobytes()
        if (last := self._last_groups)[0] != key:
            last = self._last_groups = key, group_images(self._snapshot.model, rows)
        return list(last[1])

    def _records(self, rows: np.ndarray, predict: bool) -> list[dict[str, Any]]:
        shown = {row: self._record(self._snapshot.rows.entry(row)) for row in rows.tolist()}
        predictions = self._predicted(
            [row for row, own in shown.items() if predict and not own["label"]]
        )
        return [own | predictions.get(row, {}) for row, own in shown.items()]

    def _record(self, entry: Entry) -> dict[str, Any]:
        snapshot = self._snapshot
        taken = entry.taken or (snapshot.date_in(entry.path) if entry.reading == 1 else None)
        return {
            "id": entry.id,
            "path": snapshot.roots.printed(entry.path),
            "label": entry.label,
            "predicted": entry.origin == PREDICTED,
            "cleared": entry.origin == TYPED and not entry.label,
            "size": entry.size,
            "bytes": entry.stamp.size,
            "date": taken or entry.dated or _local_time(entry.stamp.modified_ns),
            "offline": snapshot.is_offline(entry),
            "folder_offline": snapshot.roots.is_offline(entry.path),
            "version": entry.content[:12],
            "time": entry.place.time,
            "seconds": entry.length if entry.place.time is not None else None,
            "pages": int(entry.length or 1) if entry.place.page else None,
        }


def _local_time(nanoseconds: int) -> str:
    try:
        moment = EPOCH + datetime.timedelta(seconds=nanoseconds // 10**9)
    except OverflowError:
        return "9999" if nanoseconds > 0 else "0000"
    with suppress(OSError, OverflowError):  # Windows has no local time before 1970.
        moment = moment.astimezone()
    return str(moment.replace(tzinfo=None))
