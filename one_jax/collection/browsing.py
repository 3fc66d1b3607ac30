"""A collection as a page shows it: photos by id and by date, and predictions to review."""

import functools
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from one_jax.collection.filters import date_of, passing
from one_jax.collection.photos import Collection
from one_jax.errors import NoSuchPhotoError
from one_jax.model.ask import classify_stored
from one_jax.model.fit import MAX_CALIBRATED, testable_images
from one_jax.store.catalog import Entry
from one_jax.store.thumbnails import Thumbnails

# A review looks for the least certain among this many unlabelled photos.
REVIEWED_IMAGES = 2000
_MAX_FOLDERS, _KEPT_ORDERS, _OFFERED_CLASSES = 1000, 8, 3


class BrowsedCollection(Collection):
    def refresh(self) -> Self:
        vars(self).pop("_in_order", None)
        return super().refresh()

    def warm_up(self) -> None:
        """Load and compile what a first search would wait for."""
        for verify in False, True:
            self.search(Image.effect_noise((96, 64), 50), verify=verify)

    @property
    def max_pixels(self) -> int:
        return self._snapshot.state.max_pixels

    @property
    def changes(self) -> int:
        """How many photos have ever come or gone."""
        return self._snapshot.state.changes

    def sweep(self, thumbnails: Thumbnails) -> None:
        thumbnails.sweep(self._snapshot.catalog)

    def folders(self) -> list[Path]:
        return list(self._snapshot.roots.folders.values())

    def subfolders(self) -> list[dict[str, Any]]:
        """Those nearest to the top, each with the number of photos in it and below it."""
        own, counts = (
            Counter(map(posixpath.dirname, self._snapshot.catalog.paths())),
            Counter[str](),
        )
        for folder, count in own.items():
            parts = folder.split("/")
            counts.update({"/".join(parts[: n + 1]): count for n in range(len(parts))})
        kept = sorted(sorted(counts, key=lambda folder: folder.count("/"))[:_MAX_FOLDERS])
        files = {folder: self._snapshot.roots.file(f"{folder}/") for folder in kept}
        return [
            {"path": str(file), "name": file.name, "depth": key.count("/"), "images": counts[key]}
            for key, file in files.items()
        ]

    def locate(self, id: int) -> tuple[Path, Entry]:
        entry = self._snapshot.entry(self._row(id))
        return self._snapshot.roots.file(entry.path), entry

    def details(self, id: int) -> dict[str, Any]:
        return self._details(self._row(id))

    def page(self, offset: int, limit: int, predict: bool, **filters: Any) -> dict[str, Any]:
        images = self._in_order(**filters)
        shown = {image: self._details(image) for image in images[offset : offset + limit].tolist()}
        unlabelled = [image for image, own in shown.items() if predict and own["label"] is None]
        for image, prediction in zip(unlabelled, self._predictions(unlabelled), strict=False):
            shown[image] |= prediction
        return {"total": len(images), "images": list(shown.values())}

    def review(self, limit: int) -> dict[str, Any]:
        if not self._can_classify():
            return {"accuracy": None, "tested": 0, "unlabelled": None, "images": []}
        model, snapshot = self._labelled[0], self._snapshot
        labels = np.asarray(model.index.labels)
        # In one order, so that the same photos stay under review as labels are given.
        order = np.random.default_rng(0).permutation(len(labels))
        unlabelled = order[snapshot.live[order] & (labels[order] < 0)]
        sample = unlabelled[:REVIEWED_IMAGES].tolist()
        ranked = sorted(
            zip(sample, self._predictions(sample), strict=True), key=lambda p: p[1]["lead"]
        )
        # A second file of one picture is no example, and would be answered by the first.
        examples = (
            np.where(model.classifier.slem.leverages > 0, labels, -1)
            if model.classifier
            else labels
        )
        tested, accuracy = testable_images(examples, MAX_CALIBRATED), None
        if len(tested):
            first = classify_stored(model, tested, snapshot.descriptors).ids[:, 0]
            accuracy = float(np.mean(first == labels[tested]))
        images = [self._details(image) | prediction for image, prediction in ranked[:limit]]
        return {
            "accuracy": accuracy,
            "tested": len(tested),
            "unlabelled": len(unlabelled),
            "images": images,
        }

    def labels_and_predictions(self) -> Iterator[tuple[Any, ...]]:
        entries = dict(sorted(self._snapshot.entries().items(), key=lambda item: item[1].path))
        unlabelled = [image for image, entry in entries.items() if not entry.label]
        predictions = dict(zip(unlabelled, self._predictions(unlabelled), strict=False))
        for image, entry in entries.items():
            own = predictions.get(image, {})
            guess = own["classes"][0] if own else None, own.get("confidence")
            yield str(self._snapshot.roots.file(entry.path)), entry.label, *guess

    def _can_classify(self) -> bool:
        return bool(self._snapshot.catalog.value("SELECT min(label) < max(label) FROM images"))

    def _predictions(self, images: Sequence[int]) -> Iterator[dict[str, Any]]:
        """None at all, until there are two classes."""
        if not images or not self._can_classify():
            return
        (model, names), descriptors = self._labelled, self._snapshot.descriptors
        for start in range(0, len(images), REVIEWED_IMAGES):
            some = np.array(images[start : start + REVIEWED_IMAGES])
            found = classify_stored(model, some, descriptors, top_k=_OFFERED_CLASSES)
            for row, (ids, distances) in enumerate(zip(found.ids, found.distances, strict=True)):
                yield {
                    "classes": [names[label] for label in ids],
                    "lead": float(distances[1] - distances[0]),
                    "confidence": None
                    if found.confidence is None
                    else round(float(found.confidence[row]), 4),
                }

    @functools.cached_property
    def _in_order(self) -> Any:
        snapshot = self._snapshot

        @functools.lru_cache(_KEPT_ORDERS)
        def newest_first(**filters: Any) -> np.ndarray:
            images, chosen = snapshot.newest_first(), passing(snapshot, **filters)
            return images if chosen is None else images[np.isin(images, list(chosen))]

        return newest_first

    def _row(self, id: int) -> int:
        if (image := self._snapshot.row_of(id)) is None:
            raise NoSuchPhotoError(id)
        return image

    def _details(self, image: int) -> dict[str, Any]:
        snapshot, entry = self._snapshot, self._snapshot.entry(image)
        return {
            "id": snapshot.id_of(image),
            "path": snapshot.printed(entry.path),
            "label": entry.label,
            "size": entry.size,
            "bytes": entry.stamp.size,
            "date": date_of(snapshot, entry),
            "offline": snapshot.is_offline(entry),
        }
