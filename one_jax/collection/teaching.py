"""What a collection's labels teach: how to rank its classes, and how sure to be."""

import logging
from typing import Any

import numpy as np

from one_jax.collection.columns import GISTS
from one_jax.collection.snapshot import Snapshot
from one_jax.evaluate import calibration
from one_jax.nearest.rank import classify
from one_jax.nearest.scan import Ranking, best
from one_jax.pipeline.build import query_weights
from one_jax.pipeline.gists import (
    MAX_CLASSES,
    fit_gist_classifier,
    gist_distances,
    left_out_distances,
    make_gists,
)
from one_jax.progress import track

log = logging.getLogger(__name__)

_IMAGES_PER_STEP = 128


class Teacher:
    """Uses the stored fit to the labels. Where an interrupted update left none, it makes one."""

    def __init__(self, snapshot: Snapshot, progress: bool) -> None:
        self.snapshot, self.progress = snapshot, progress
        self.index, self.names = snapshot.labelled
        self.labels, recipe = np.asarray(self.index.labels), snapshot.recipe
        self._weights = query_weights(
            recipe, snapshot.models.regions, recipe.classify_global_weight
        )
        self.model: dict[str, Any] = snapshot.label_model or {}
        if not self.model:
            self.model["classifier"] = None
            if recipe.class_slem and len(self.names) <= MAX_CLASSES:
                gists = snapshot.column(GISTS)
                self.model["classifier"] = fit_gist_classifier(recipe, gists, self.labels)
            self.model["calibration"] = self._calibrate()

    def judge(
        self, descriptors: np.ndarray, leave_out: np.ndarray, top_k: int, exhaustive: bool
    ) -> tuple[Ranking, list[Any], list[Any]]:
        """Each query's classes, its confidence and whether it is unknown; None if uncalibrated."""
        ranking = self._rank(descriptors, leave_out, max(top_k, calibration.RIVALS), exhaustive)
        ids, distances = map(np.asarray, ranking)
        shown = Ranking(ids[:, :top_k], distances[:, :top_k].clip(0))
        if (fitted := self.model["calibration"]) is None:
            return shown, [None] * len(ids), [None] * len(ids)
        chances = calibration.confidences(fitted, distances).tolist()
        return shown, chances, calibration.unknowns(fitted, distances).tolist()

    def warn_if_uncalibrated(self) -> None:
        if self.model["calibration"] is None:
            log.warning(
                "there are too few examples to calibrate confidence and unknown: that takes two "
                "classes, and %d photos in classes of two or more",
                calibration.MIN_EXAMPLES,
            )

    def testable(self, count: int) -> np.ndarray:
        """A sample of the photos whose class has another."""
        labelled = np.flatnonzero(self.labels >= 0)
        paired = labelled[np.bincount(self.labels[labelled])[self.labels[labelled]] > 1]
        return np.sort(np.random.default_rng(0).permutation(paired)[:count])

    def rank_by_the_others(self, images: np.ndarray, action: str) -> Ranking:
        """The nearest classes to some indexed photos, each left out in turn."""

        def rank(some: np.ndarray) -> Ranking:
            if self.model["classifier"]:
                return best(self._left_out(some), calibration.RIVALS)
            index, queries = self.snapshot.as_queries(self.index)
            options: dict[str, Any] = {"weights": self._weights, "leave_out": some}
            return classify(index, queries[some], top_k=calibration.RIVALS, **options)

        steps = np.split(images, range(_IMAGES_PER_STEP, len(images), _IMAGES_PER_STEP))
        show = self.progress and len(steps) > 1 and not self.model["classifier"]
        parts = track(map(rank, steps), len(steps), action, show=show, unit="batch")
        return Ranking(*map(np.concatenate, zip(*parts, strict=True)))

    def _rank(
        self, descriptors: np.ndarray, leave_out: np.ndarray, top_k: int, exhaustive: bool
    ) -> Ranking:
        if not self.model["classifier"]:
            options: dict[str, Any] = {"weights": self._weights, "leave_out": leave_out}
            return classify(self.index, descriptors, top_k=top_k, exhaustive=exhaustive, **options)
        gists = make_gists(self.snapshot.recipe, self.snapshot.models.regions, descriptors)
        distances = gist_distances(self.model["classifier"], gists)
        if (indexed := leave_out >= 0).any():
            distances[indexed] = self._left_out(leave_out[indexed])
        return best(distances, top_k)

    def _left_out(self, images: np.ndarray) -> np.ndarray:
        gists = self.snapshot.column(GISTS)
        return left_out_distances(self.model["classifier"], gists, self.labels, images)

    def _calibrate(self) -> calibration.Calibration | None:
        images = self.testable(calibration.MAX_EXAMPLES)
        if len(images) < calibration.MIN_EXAMPLES or len(self.names) < 2:
            return None
        ids, distances = map(np.asarray, self.rank_by_the_others(images, "calibrating"))
        return calibration.fit_calibration(distances, ids[:, 0] == self.labels[images])
