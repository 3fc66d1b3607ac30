"""The rows of the paper's Table 2, with class SLEM and the usual baselines."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from experiments.harness.datasets import LabelledImages, Split
from experiments.harness.features import Named, base_features
from experiments.harness.intervals import margin
from experiments.harness.outcome import Outcome
from experiments.harness.splits import held_out_split
from experiments.harness.words import fisher_vectors, vocabulary_of, word_counts
from experiments.harness.workspace import Described, Workspace
from one_jax.baselines import global_vectors
from one_jax.baselines.bovw import Idf, build_inverted_file, tf_idf
from one_jax.baselines.fusion import FUSION_WEIGHTS, fuse
from one_jax.baselines.svm import fit_svm, svm_scores
from one_jax.core.regions import GLOBAL_LAYER
from one_jax.engine.metrics import mean_class_accuracy
from one_jax.lazy import select
from one_jax.model.ask import classify_model, search_model
from one_jax.model.fit import fit_labels, plain_model
from one_jax.model.model import Model
from one_jax.model.words import WordEncoder
from one_jax.progress import track
from one_jax.settings import adjusted

log = logging.getLogger(__name__)

_QUERIES_PER_STEP = 256
BASELINES = "nearest", "knn", "class-mean", "linear-probe", "gem"

Setting = TypeVar("Setting")
# Distances from each test image to each class, for each row of the report.
Rows = dict[str, np.ndarray]


@dataclass
class Classifier:
    """Runs one method on each split of a data set."""

    workspace: Workspace
    data: LabelledImages
    words: int
    idf: Idf
    text: bool = False

    def run(self, method: str, splits: Sequence[Split], baselines: Sequence[str] = ()) -> Outcome:
        used = np.unique(np.concatenate([part for split in splits for part in split]))
        self._images = Named(select(self.data.images, used), select(self.data.names, used))
        self._labels, self._chosen = self.data.labels[used], dict[str, Any]()
        self._fitted: tuple[np.ndarray, Model] | None = None
        wanted = [*(name for name in baselines if name != method), method]
        wanted = ["names"] * (self.text and method != "names") + wanted
        if method == "one" and self.workspace.recipe.class_slem:
            wanted.append("class-slem")
        if method == "class-slem":
            self.workspace.recipe = adjusted(self.workspace.recipe, class_slem=True)
        results, right, tested = [], [], []
        for number, split in enumerate(splits, start=1):
            if len(splits) > 1:
                log.info("split %d of %d", number, len(splits))
            local = Split(*(np.searchsorted(used, part) for part in split))
            rows: Rows = {}
            for row in wanted:
                rows |= getattr(self, "_" + row.replace("-", "_"))(local)
            results.append({row: self._measures(rows[row], local.test) for row in rows})
            right.append({row: self._right(rows[row], local.test) for row in rows})
            tested.append(local.test)
        scores = {row: _averaged([result[row] for result in results]) for row in results[0]}
        answers = {row: np.concatenate([own[row] for own in right]) for row in scores}
        return Outcome(scores, self._chosen, answers, np.concatenate(tested))

    @functools.cached_property
    def _described(self) -> Described:
        return self.workspace.describe(*self._images)

    @functools.cached_property
    def _sifts(self) -> Sequence[np.ndarray]:
        return self.workspace.sift(self._images.images)

    def _model(self, train: np.ndarray) -> Model:
        """The rows of one split share a model."""
        if self._fitted is None or not np.array_equal(self._fitted[0], train):
            self._fitted = None  # Its memory is free before the next is made.
            gallery = self._described.subset(train)
            model = self.workspace.model(gallery, gallery)
            with self.workspace.costs.stage("fit"):
                names = self._words[1][: self._labels[train].max() + 1] if self.text else None
                model = dataclasses.replace(model, meanings=self._meanings(train))
                labelled = fit_labels(model, self._labels[train], names=names, calibrate=False)
                self._fitted = train, labelled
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
            options = {"regions": test.regions, "meanings": self._meanings(split.test)}
            return {"class_slem": self._distances(model, test.descriptors, **options)}

    @functools.cached_property
    def _words(self) -> tuple[np.ndarray, np.ndarray]:
        """The vectors of the images, and of the classes' names."""
        workspace = self.workspace
        encoder = WordEncoder(precision=workspace.recipe.precision)
        workspace.fingerprints[encoder.backbone.name] = encoder.backbone.fingerprint
        with workspace.costs.stage("describe"):
            options: dict[str, Any] = {"checkpoints": workspace.checkpoints, "progress": True}
            meanings = encoder.pictures(self._images.images, **options)
            return meanings, encoder.names(self.data.class_names)

    def _meanings(self, images: np.ndarray) -> np.ndarray | None:
        return self._words[0][images] if self.text else None

    def _names(self, split: Split) -> Rows:
        meanings, names = self._words
        return {"names": self._to_nearest(names, np.arange(len(names)), meanings[split.test])}

    @functools.cached_property
    def _gems(self) -> np.ndarray:
        return base_features("gem", self.workspace, self._images)[0]

    def _nearest(self, split: Split) -> Rows:
        train, test = (self._embeddings[part] for part in split)
        return {"nearest": self._to_nearest(train, self._labels[split.train], test)}

    def _gem(self, split: Split) -> Rows:
        train, test = (self._gems[part] for part in split)
        return {"gem": self._to_nearest(train, self._labels[split.train], test)}

    def _class_mean(self, split: Split) -> Rows:
        train, test = (self._embeddings[part] for part in split)
        means = global_vectors.class_means(train, self._labels[split.train])
        return {"class_mean": self._to_nearest(*means, test)}

    def _to_nearest(self, train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
        with self.workspace.costs.stage("query"):
            return self._distances(plain_model(train, labels), test[:, None])

    def _knn(self, split: Split) -> Rows:
        def votes(split: Split, count: int) -> np.ndarray:
            train, test = (self._embeddings[part] for part in split)
            found = search_model(plain_model(train), test[:, None], top_k=count)
            labels = self._labels[split.train]
            return global_vectors.neighbour_votes(found, labels, self.data.classes)

        count = self._choose("neighbours", global_vectors.NEIGHBOURS, votes, split.train)
        return {"knn": votes(split, count)}

    def _linear_probe(self, split: Split) -> Rows:
        def probe(split: Split, penalty: float) -> np.ndarray:
            train, test = (self._embeddings[part] for part in split)
            labels = self._labels[split.train]
            return global_vectors.linear_probe(train, labels, test, self.data.classes, penalty)

        penalty = self._choose("probe_c", global_vectors.PROBE_PENALTIES, probe, split.train)
        return {"linear_probe": probe(split, penalty)}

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

    def _fisher(self, split: Split) -> Rows:
        sifts = [select(self._sifts, part) for part in split]
        train, test = fisher_vectors(self.workspace, sifts[0], *sifts)
        return {"fisher": self._svm_distances(train, test, split)}

    def _svm_distances(self, train: Any, test: Any, split: Split) -> np.ndarray:
        with self.workspace.costs.stage("fit"):
            model = fit_svm(train, self._labels[split.train])
        with self.workspace.costs.stage("query"):
            return -svm_scores(model, test, self.data.classes)

    def _fused(self, split: Split) -> Rows:
        parts: dict[int, Rows] = {}

        def fused(split: Split, weight: float) -> np.ndarray:
            if (size := len(split.train)) not in parts:
                parts[size] = self._one(split) | self._svm(split)
            return fuse(parts[size]["one"], -parts[size]["svm"], weight)

        own = fused(split, self._choose("fusion_weights", FUSION_WEIGHTS, fused, split.train))
        return parts[len(split.train)] | {"fused": own}

    def _choose(
        self,
        name: str,
        settings: Sequence[Setting],
        distances: Callable[[Split, Setting], np.ndarray],
        train: np.ndarray,
    ) -> Setting:
        """The best on some training images that are held out, or the first if there are too few."""
        inner, best = held_out_split(self._labels, train, self.workspace.seed), settings[0]
        if len(inner.test):
            best = max(settings, key=lambda s: self._right(distances(inner, s), inner.test).sum())
        self._chosen.setdefault(name, []).append(best)
        return best

    def _right(self, distances: np.ndarray, images: np.ndarray) -> np.ndarray:
        return (distances.argmin(axis=1) == self._labels[images]) * 1.0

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
