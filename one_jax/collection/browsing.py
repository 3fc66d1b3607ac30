"""A collection as a page shows it: photos by id and by date, and predictions to review."""

import datetime
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from one_jax.collection.photos import Collection
from one_jax.collection.snapshot import Snapshot
from one_jax.model.ask import classify_stored
from one_jax.model.calibration import left_out_examples
from one_jax.store.records import Entry
from one_jax.store.selection import EPOCH, EXAMPLES, PREDICTIONS, Selection
from one_jax.store.values import PREDICTED, SOURCE

# A review looks for the least certain among this many unlabelled photos.
REVIEWED_IMAGES = 2000
_MAX_FOLDERS, _OFFERED_CLASSES = 1000, 3


class BrowsedCollection(Collection):
    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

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
        kept = sorted(sorted(counts, key=lambda folder: folder.count("/"))[:_MAX_FOLDERS])
        files = {folder: self._snapshot.roots.file(f"{folder}/") for folder in kept}
        return [
            {"path": str(file), "name": file.name, "depth": key.count("/"), "images": counts[key]}
            for key, file in files.items()
        ]

    def file_of(self, id: int) -> tuple[Path, Entry]:
        entry = self._snapshot.catalog.entry(id)
        return self._snapshot.roots.file(entry.path), entry

    def page(self, selection: Selection, offset: int, limit: int, predict: bool) -> dict[str, Any]:
        rows = self._snapshot.rows.newest_first
        rows = rows[self._snapshot.mask(selection)[rows]]
        shown = {row: self._details(row) for row in rows[offset : offset + limit].tolist()}
        unlabelled = [row for row, own in shown.items() if predict and own["label"] is None]
        for row, prediction in zip(unlabelled, self._predictions(unlabelled), strict=False):
            shown[row] |= prediction
        return {"total": len(rows), "images": list(shown.values())}

    def review(self, selection: Selection, limit: int) -> dict[str, Any]:
        snapshot, selected = self._snapshot, self._snapshot.mask(selection)
        if not self._can_classify():
            return {"accuracy": None, "tested": 0, "unlabelled": None, "images": []}
        labels = np.asarray((model := self._labelled.model).index.labels)
        # In one order, so that the same photos stay under review as labels are given.
        order = np.random.default_rng(0).permutation(np.sort(snapshot.rows.newest_first))
        selected = selected & ~snapshot.rows.mask(PREDICTIONS)
        unlabelled = order[selected[order] & (labels[order] < 0)]
        sample = unlabelled[:REVIEWED_IMAGES].tolist()
        predicted = zip(sample, self._predictions(sample), strict=True)
        ranked = sorted(predicted, key=lambda pair: pair[1]["lead"])
        tested, accuracy = left_out_examples(model), None
        if len(tested):
            first = classify_stored(model, tested, snapshot.descriptors).ids[:, 0]
            accuracy = float(np.mean(first == labels[tested]))
        images = [self._details(row) | prediction for row, prediction in ranked[:limit]]
        counts = {"tested": len(tested), "unlabelled": len(unlabelled)}
        return {"accuracy": accuracy, **counts, "images": images}

    def labels_and_predictions(self, selection: Selection) -> Iterator[tuple[Any, ...]]:
        entries = dict(sorted(self._snapshot.entries(selection).items(), key=lambda own: own[1]))
        unlabelled = [row for row, entry in entries.items() if not entry.label]
        predictions = dict(zip(unlabelled, self._predictions(unlabelled), strict=False))
        for row, entry in entries.items():
            own = predictions.get(row, {})
            known = own and not own["unknown"]
            guess = (own["classes"][0], own["confidence"]) if known else (None, None)
            file = str(self._snapshot.roots.file(entry.path))
            yield (
                file,
                entry.label,
                *guess,
                own.get("unknown"),
                entry.label and (entry.origin or SOURCE),
            )

    def _can_classify(self) -> bool:
        return len(self._snapshot.catalog.classes(EXAMPLES)) > 1 and len(self._labelled.names) > 1

    def _predictions(self, rows: Sequence[int]) -> Iterator[dict[str, Any]]:
        """None at all, until there are two classes."""
        if not rows or not self._can_classify():
            return
        (model, names), descriptors = self._labelled, self._snapshot.descriptors
        for start in range(0, len(rows), REVIEWED_IMAGES):
            some = np.array(rows[start : start + REVIEWED_IMAGES])
            found = classify_stored(model, some, descriptors, top_k=_OFFERED_CLASSES)
            for number, (ids, distances) in enumerate(zip(found.ids, found.distances, strict=True)):
                sure = (
                    None if found.confidence is None else round(float(found.confidence[number]), 4)
                )
                lead = float(distances[1] - distances[0])
                unknown = None if found.unknown is None else bool(found.unknown[number])
                classes = [names[label] for label in ids]
                yield {"classes": classes, "lead": lead, "confidence": sure, "unknown": unknown}

    def _details(self, row: int) -> dict[str, Any]:
        return self.details(self._snapshot.rows.entry(row))

    def details(self, entry: Entry) -> dict[str, Any]:
        snapshot = self._snapshot
        taken = entry.taken or (snapshot.date_in(entry.path) if entry.reading == 1 else None)
        return {
            "id": entry.id,
            "path": snapshot.roots.printed(entry.path),
            "label": entry.label,
            "predicted": entry.origin == PREDICTED,
            "size": entry.size,
            "bytes": entry.stamp.size,
            "date": taken or entry.dated or _local_time(entry.stamp.modified_ns),
            "offline": snapshot.is_offline(entry),
        }


def _local_time(nanoseconds: int) -> str:
    try:
        moment = EPOCH + datetime.timedelta(seconds=nanoseconds // 10**9)
    except OverflowError:
        return "9999" if nanoseconds > 0 else "0000"
    with suppress(OSError, OverflowError):  # Windows has no local time before 1970.
        moment = moment.astimezone()
    return str(moment.replace(tzinfo=None))
