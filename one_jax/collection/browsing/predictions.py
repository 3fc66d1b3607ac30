"""The predicted classes of indexed photos, each worked out once for a state of the labels."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Int

from one_jax.collection.labels.fits import Labelled
from one_jax.collection.snapshot import Snapshot
from one_jax.model.ask import classify_stored
from one_jax.model.calibration import left_out_examples

_OFFERED_CLASSES, _IMAGES_PER_STEP = 3, 2000


class Predictions:
    """Its arrays are by row, and hold only for the rows that it has been made to `cover`.

    Attributes:
        lead: of the first class over the second.
        confidence: NaN where the examples are too few, and then nothing is `unknown`.
    """

    def __init__(self, snapshot: Snapshot, labelled: Labelled) -> None:
        (self._model, self.names), self._descriptors = labelled, snapshot.descriptors
        count = len(snapshot.rows)
        self.classes = np.zeros((count, min(_OFFERED_CLASSES, len(self.names))), np.int32)
        self.lead, self.confidence = np.full((2, count), np.nan, np.float32)
        self.unknown = np.zeros(count, bool)

    def cover(self, rows: Int[np.ndarray, " rows"]) -> None:
        rows = rows[np.isnan(self.lead[rows])]
        for start in range(0, len(rows), _IMAGES_PER_STEP):
            some = rows[start : start + _IMAGES_PER_STEP]
            found = classify_stored(self._model, some, self._descriptors, top_k=_OFFERED_CLASSES)
            self.classes[some] = found.ids
            if found.confidence is not None:
                self.confidence[some], self.unknown[some] = found.confidence, found.unknown
            self.lead[some] = found.distances[:, 1] - found.distances[:, 0]

    def records(self, rows: Int[np.ndarray, " rows"]) -> Iterator[dict[str, Any]]:
        self.cover(rows)
        for row in rows:
            is_calibrated = not math.isnan(confidence := float(self.confidence[row]))
            yield {
                "classes": [self.names[own] for own in self.classes[row]],
                "lead": float(self.lead[row]),
                "confidence": round(confidence, 4) if is_calibrated else None,
                "unknown": bool(self.unknown[row]) if is_calibrated else None,
            }

    def accuracy(self) -> tuple[float | None, int]:
        """Of the examples, each left out in its turn, and how many were tested."""
        if not len(tested := left_out_examples(self._model)):
            return None, 0
        first = classify_stored(self._model, tested, self._descriptors).ids[:, 0]
        return float(np.mean(first == np.asarray(self._model.index.labels)[tested])), len(tested)
