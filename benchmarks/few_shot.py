"""Classify from a few examples and from names, beside the simple methods and Tip-Adapter.

    python -m benchmarks.few_shot --data DIR [--sets NAME ...] [--no-words] [--json]

Every method sees the same seeded draws, and each figure is a mean over them with its 95% margin.
The images to classify lie unlabelled in class SLEM's gallery, as they do in an index.
Our settings were chosen on Birds and LandUse; Flowers and NEU had no part in that. The probe and
Tip-Adapter are given more: each takes the setting that is the best on the test images themselves.
"""

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.photographs import add_data_flag, add_preset_flag, required_data
from experiments.harness.catalogue import find_benchmark
from experiments.harness.datasets import LabelledImages, Split
from experiments.harness.intervals import margin
from experiments.harness.splits import fewer_images, random_splits
from experiments.harness.workspace import Workspace
from one_jax.baselines.global_vectors import class_means, linear_probe
from one_jax.model.ask import Prediction, classify_model, classify_stored
from one_jax.model.ask_words import classify_by_names, search_words
from one_jax.model.fit import fit_labels
from one_jax.model.model import Model
from one_jax.model.words import WordEncoder
from one_jax.settings import Recipe, preset

# Each set's reader, and how many images of each class are used: without words, and with them.
_SETS = {
    "birds200": ("birds200", 36, 36),
    "landuse21": ("landuse21", 36, 36),
    "flowers102": ("flower102", 20, 8),
    "neu": ("folder", 50, 50),
}
_SHOTS, _WORD_SHOTS = (1, 2, 5, 16), (1, 5)
_PENALTIES = 10.0, 100.0, 1000.0
# Tip-Adapter's weight of its cache, and its sharpness.
_TIP_SETTINGS = list(itertools.product((0.3, 1, 2, 4, 8, 16), (1, 2.5, 5.5, 10, 20)))
# Fewer draws of a set with many classes give as narrow an interval.
_CLASS_DRAWS, _MIN_DRAWS, _MAX_DRAWS = 300, 3, 30


class Trial:
    """One model of some images. A draw labels a few of them, and the rest are classified."""

    def __init__(self, data: LabelledImages, recipe: Recipe) -> None:
        self.data, self.workspace = data, Workspace(recipe)
        self.described = described = self.workspace.describe(data.images, data.names)
        # Class SLEM does not read the projection.
        self.model = self.workspace.model(described, described.subset(np.arange(32)))
        self.plain, self.labels = described.global_vectors(), data.labels

    def draws(self, shots: int) -> list[Split]:
        count = int(np.clip(_CLASS_DRAWS // self.data.classes, _MIN_DRAWS, _MAX_DRAWS))
        return random_splits(self.labels, train=shots, test=None, count=count, seed=1)

    def classified(self, model: Model, split: Split, **options: Any) -> Prediction:
        labels = np.where(np.isin(np.arange(len(model)), split.train), self.labels, -1)
        return classify_stored(fit_labels(model, labels, **options), split.test)

    def accuracy(self, predicted: Any, split: Split) -> float:
        return 100 * float(np.mean(predicted == self.labels[split.test]))

    def examples_alone(self, shots: int) -> dict[str, Any]:
        runs = [self._simple(split) for split in self.draws(shots)]
        for run, split in zip(runs, self.draws(shots), strict=True):
            found = self.classified(self.model, split, calibrate=False)
            run["class_slem"] = self.accuracy(found.ids[:, 0], split)
            own = self.described.subset(split.train)
            alone = fit_labels(
                self.workspace.model(own, own), self.labels[split.train], calibrate=False
            )
            queries = self.described.subset(split.test).descriptors
            run["without_unlabelled"] = self.accuracy(
                classify_model(alone, queries).ids[:, 0], split
            )
        runs = _with_best(runs, "linear_probe", [f"probe {c}" for c in _PENALTIES])
        rival = max(("nearest", "class_mean", "linear_probe"), key=lambda n: _mean(runs, n))
        return _summary([run | {"lead": run["class_slem"] - run[rival]} for run in runs])

    def with_words(self, encoder: WordEncoder) -> dict[str, Any]:
        folder, classes = self.workspace.checkpoints, self.data.classes
        meanings = encoder.pictures(self.data.images, checkpoints=folder, progress=True)
        names = encoder.names(self.data.class_names)
        numbers = encoder.names([f"class_{number:02d}" for number in range(classes)])
        model = dataclasses.replace(self.model, meanings=meanings)
        right = 100.0 * (classify_by_names(names, meanings).ids[:, 0] == self.labels)
        best = [search_words(model, name, top_k=5).ids for name in names]
        precisions = 100 * (self.labels[best] == np.arange(classes)[:, None]).mean(axis=1)
        found: dict[str, Any] = {
            "names_alone": [right.mean(), margin(right)],
            "search_precision_at_5": [precisions.mean(), margin(precisions)],
        }
        ways = {
            "no_words": (self.model, None),
            "both_backbones": (model, None),
            "with_names": (model, names),
            "meaningless_names": (model, numbers),
        }
        for shots in _WORD_SHOTS:
            runs = []
            for split in self.draws(shots):
                ask = functools.partial(self.classified, split=split, calibrate=False)
                ours = {way: ask(own, names=given).ids[:, 0] for way, (own, given) in ways.items()}
                ours |= dict(self._tip_adapter(meanings, names, split))
                runs.append({way: self.accuracy(ids, split) for way, ids in ours.items()})
            tips = [f"tip {setting}" for setting in _TIP_SETTINGS]
            found[f"{shots}_examples"] = _summary(_with_best(runs, "tip_adapter", tips))
        return found

    def _simple(self, split: Split) -> dict[str, float]:
        (train, test), labels = (self.plain[part] for part in split), self.labels[split.train]
        predicted = {
            "nearest": labels[(test @ train.T).argmax(axis=1)],
            "class_mean": (test @ class_means(train, labels)[0].T).argmax(axis=1),
        }
        for penalty in _PENALTIES:
            distances = linear_probe(train, labels, test, self.data.classes, penalty)
            predicted[f"probe {penalty}"] = distances.argmin(axis=1)
        return {name: self.accuracy(ids, split) for name, ids in predicted.items()}

    def _tip_adapter(
        self, meanings: np.ndarray, names: np.ndarray, split: Split
    ) -> Iterator[tuple[str, np.ndarray]]:
        """Its training-free form (Zhang et al., 2022), on the same SigLIP vectors."""
        train, test = (meanings[part] for part in split)
        values = np.eye(len(names), dtype=np.float32)[self.labels[split.train]]
        logits, affinities = 100 * test @ names.T, test @ train.T
        for weight, sharpness in _TIP_SETTINGS:
            cached = np.exp(sharpness * (affinities - 1)) @ values
            yield f"tip {weight, sharpness}", (logits + weight * cached).argmax(axis=1)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    found: dict[str, Any] = {"ratios": {}}
    encoder, recipe = WordEncoder(), preset(options.preset, backbone=options.backbone)
    for name in options.sets:
        timing.note(name)
        reader, plainly, with_words = _SETS[name]
        data = find_benchmark(reader).read(required_data(options) / name)
        assert isinstance(data, LabelledImages)
        trial = Trial(fewer_images(data, None, plainly), recipe)
        found[name] = {f"{shots}_examples": trial.examples_alone(shots) for shots in options.shots}
        if options.words:
            trial = Trial(fewer_images(data, None, with_words), recipe)
            found[name]["words"] = trial.with_words(encoder)
    return found


def _mean(runs: list[dict[str, float]], name: str) -> float:
    return float(np.mean([run[name] for run in runs]))


def _with_best(
    runs: list[dict[str, float]], title: str, names: Sequence[str]
) -> list[dict[str, float]]:
    """Of the columns `names`, only the best on average stays, under `title`."""
    best = max(names, key=lambda name: _mean(runs, name))
    return [{k: v for k, v in run.items() if k not in names} | {title: run[best]} for run in runs]


def _summary(runs: list[dict[str, float]]) -> dict[str, list[float]]:
    return {name: [_mean(runs, name), margin([run[name] for run in runs])] for name in runs[0]}


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    add_preset_flag(parser)
    parser.add_argument("--sets", nargs="+", choices=_SETS, default=list(_SETS))
    parser.add_argument("--shots", nargs="+", type=timing.positive, default=_SHOTS)
    parser.add_argument("--words", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--backbone", default=preset().backbone)
    timing.run_benchmark(measure, parser.parse_args())
