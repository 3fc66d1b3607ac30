"""The rows of the paper's Table 2, with class SLEM and the plain nearest neighbour."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from experiments.harness.datasets import LabelledImages, Split
from experiments.harness.scoring import margin
from experiments.harness.splits import place_in_class
from experiments.harness.words import vocabulary_of, word_counts
from experiments.harness.workspace import Workspace
from one_jax.baselines.bovw import Idf, build_inverted_file, tf_idf
from one_jax.baselines.fusion import FUSION_WEIGHTS, fuse
from one_jax.baselines.svm import fit_svm, svm_scores
from one_jax.core.regions import GLOBAL_LAYER
from one_jax.engine.metrics import mean_class_accuracy
from one_jax.lazy import select
from one_jax.model.ask import classify_model
from one_jax.model.fit import fit_labels, plain_model
from one_jax.model.model import Model
from one_jax.progress import track
from one_jax.settings import adjusted

log = logging.getLogger(__name__)

_QUERIES_PER_STEP = 256
_HELD_OUT_SHARE = 0.25

# Distances from each test image to each class, for each row of the report.
Rows = dict[str, np.ndarray]


class Outcome(NamedTuple):
    """Each row's measures, the method's own last, and the settings chosen on held-out data."""

    scores: dict[str, dict[str, Any]]
    chosen: dict[str, Any]


@dataclass
class Classifier:
    """Runs one method on each split of a data set."""

    workspace: Workspace
    data: LabelledImages
    words: int
    idf: Idf

    def run(self, method: str, splits: Sequence[Split]) -> Outcome:
        used = np.unique(np.concatenate([part for split in splits for part in split]))
        images, names = select(self.data.images, used), select(self.data.names, used)
        self._labels, self._chosen = self.data.labels[used], dict[str, Any]()
        self._fitted: tuple[np.ndarray, Model] | None = None
        if method == "bovw":
            self._sifts = self.workspace.sift(images)
        else:
            self._described = self.workspace.describe(images, names)
        wanted = [method.replace("-", "_")]
        if method == "one" and self.workspace.recipe.class_slem:
            wanted.append("class_slem")
        if method == "class-slem":
            self.workspace.recipe = adjusted(self.workspace.recipe, class_slem=True)
        results = []
        for number, split in enumerate(splits, start=1):
            if len(splits) > 1:
                log.info("split %d of %d", number, len(splits))
            local = Split(*(np.searchsorted(used, part) for part in split))
            rows: Rows = {}
            for row in wanted:
                rows |= getattr(self, f"_{row}")(local)
            results.append({row: self._measures(rows[row], local.test) for row in rows})
        scores = {row: _averaged([result[row] for result in results]) for row in results[0]}
        return Outcome(scores, self._chosen)

    def _model(self, train: np.ndarray) -> Model:
        """The rows of one split share a model."""
        if self._fitted is None or not np.array_equal(self._fitted[0], train):
            self._fitted = None  # Its memory is free before the next is made.
            gallery = self._described.subset(train)
            model = self.workspace.model(gallery, gallery)
            with self.workspace.costs.stage("fit"):
                self._fitted = train, fit_labels(model, self._labels[train], calibrate=False)
        return self._fitted[1]

    def _distances(self, model: Model, queries: Any, **options: Any) -> np.ndarray:
        found = classify_model(model, queries, top_k=self.data.classes, exhaustive=True, **options)
        table = np.full((len(found.ids), self.data.classes), np.inf, np.float32)
        np.put_along_axis(table, np.asarray(found.ids), np.asarray(found.distances), 1)
        return table

    def _one(self, split: Split) -> Rows:
        model = dataclasses.replace(self._model(split.train), classifier=None)
        test = self._described.subset(split.test)
        pooled = (test.regions.layers == GLOBAL_LAYER).any()
        kinds = [test.weights(share) for share in ((1, 0) if pooled else (0,))]
        steps = [
            slice(n, n + _QUERIES_PER_STEP) for n in range(0, len(split.test), _QUERIES_PER_STEP)
        ]
        with self.workspace.costs.stage("query"):
            parts = [
                [self._distances(model, queries, regions=own, weights=w[step]) for w in kinds]
                for step in track(steps, len(steps), "classifying", show=True, unit="batch")
                for queries, own in [(test.descriptors[step], test.regions.of_images(step))]
            ]
        tables = np.concatenate(parts, axis=1)
        if not pooled:
            return {"one": tables[0]}
        # The distance is linear in the weights, so one scan of each kind gives all three rows.
        share = self.workspace.recipe.classify_global_weight
        blend = sum(w * table for w, table in zip((share, 1 - share), tables, strict=True) if w)
        return {"global": tables[0], "regions": tables[1], "one": np.asarray(blend)}

    @functools.cached_property
    def _embeddings(self) -> np.ndarray:
        return self._described.global_vectors()

    def _class_slem(self, split: Split) -> Rows:
        model, test = self._model(split.train), self._described.subset(split.test)
        with self.workspace.costs.stage("query"):
            return {"class_slem": self._distances(model, test.descriptors, regions=test.regions)}

    def _nearest(self, split: Split) -> Rows:
        model = plain_model(self._embeddings[split.train], self._labels[split.train])
        with self.workspace.costs.stage("query"):
            return {"nearest": self._distances(model, self._embeddings[split.test][:, None])}

    def _svm(self, split: Split) -> Rows:
        train, test = (self._embeddings[part] for part in split)
        return {"svm": self._svm_distances(train, test, split)}

    def _bovw(self, split: Split) -> Rows:
        train, test = (select(self._sifts, part) for part in split)
        vocabulary = vocabulary_of(self.workspace, train, self.words)
        self._chosen["words"] = len(vocabulary)
        counts = [word_counts(self.workspace, vocabulary, part) for part in (train, test)]
        idf = build_inverted_file(counts[0], idf=self.idf).idf
        vectors = [_narrow_indices(tf_idf(part, idf)) for part in counts]
        return {"bovw": self._svm_distances(vectors[0], vectors[1], split)}

    def _svm_distances(self, train: Any, test: Any, split: Split) -> np.ndarray:
        with self.workspace.costs.stage("fit"):
            model = fit_svm(train, self._labels[split.train])
        with self.workspace.costs.stage("query"):
            return -svm_scores(model, test, self.data.classes)

    def _fused(self, split: Split) -> Rows:
        weight = self._fusion_weight(split.train)
        self._chosen.setdefault("fusion_weights", []).append(weight)
        rows = self._one(split) | self._svm(split)
        return rows | {"fused": fuse(rows["one"], -rows["svm"], weight)}

    def _fusion_weight(self, train: np.ndarray) -> float:
        """Chosen on a quarter of the training images, held out from the rest."""
        labels = self._labels[train]
        place = place_in_class(labels, np.random.default_rng(self.workspace.seed))
        held_out = place < (np.bincount(labels)[labels] * _HELD_OUT_SHARE).astype(int)
        if not held_out.any():
            return FUSION_WEIGHTS[0]
        inner = Split(train[~held_out], train[held_out])
        one, svm = self._one(inner)["one"], self._svm(inner)["svm"]
        return max(
            FUSION_WEIGHTS,
            key=lambda weight: self._measures(fuse(one, -svm, weight), inner.test)["accuracy"],
        )

    def _measures(self, distances: np.ndarray, images: np.ndarray) -> dict[str, float]:
        predicted, labels = distances.argmin(axis=1), self._labels[images]
        by_class = mean_class_accuracy(predicted, labels, classes=self.data.classes)
        right = predicted == labels
        return {
            "accuracy": right.mean(),
            "mean_class_accuracy": float(by_class),
            "margin": margin(right * 1.0),
        }


def _averaged(splits: list[dict[str, float]]) -> dict[str, Any]:
    means = {name: float(np.mean([split[name] for split in splits])) for name in splits[0]}
    by_split = [float(split["accuracy"]) for split in splits]
    # The interval is over the splits or, with only one, over its test images.
    return means | {"margin": margin(by_split) or means["margin"], "accuracy_by_split": by_split}


def _narrow_indices(matrix: Any) -> Any:
    """LIBLINEAR takes only 32-bit indices."""
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return matrix
