"""Measure how a preset copes with few examples and unequal classes.

    python -m benchmarks.calibration --data DIR [--preset NAME] [--sets NAME ...] [--json]

It fits and calibrates as `one-jax index` does, on cached descriptors. DIR holds flowers102/ and
landuse21/. Each figure is a mean over seeded draws, with the margin of its 95% interval.
`nearest_accuracy` is that of one plain vector an image and its nearest neighbour.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from benchmarks import timing
from benchmarks.photographs import add_data_flag, required_data
from experiments import flower102, landuse21
from experiments.harness.datasets import LabelledImages, Split
from experiments.harness.intervals import margin
from experiments.harness.splits import place_in_class, thinned
from experiments.harness.workspace import Workspace
from one_jax.arrays import Tensor
from one_jax.engine.metrics import mean_class_accuracy
from one_jax.lazy import select
from one_jax.model.ask import classify_model
from one_jax.model.fit import fit_labels, plain_model
from one_jax.settings import Recipe, preset

_DRAWS, _FEW, _MANY = 10, 5, 80
_SETS = "landuse21", "flowers102"


def calibration_error(
    chances: Float[Tensor, " queries"], right: Bool[Tensor, " queries"], *, bins: int = 10
) -> Float[Array, ""]:
    """The expected gap between confidence and accuracy, over bins of equal width."""
    places = jnp.minimum(chances * bins, bins - 1).astype(jnp.int32)
    return jnp.abs(jnp.bincount(places, chances - right, length=bins)).sum() / len(chances)


class Trial:
    """One model of a data set's images. A run labels some of them, and asks about others."""

    def __init__(self, recipe: Recipe, data: LabelledImages, used: np.ndarray) -> None:
        workspace = Workspace(recipe)
        self.described = workspace.describe(select(data.images, used), select(data.names, used))
        # Class SLEM does not read the projection, so it is harmless that this sees every image.
        self.model = workspace.model(self.described, self.described)
        self.plain = self.described.global_vectors()
        self.labels, self.classes = data.labels[used], data.classes

    def run(self, train: np.ndarray, test: np.ndarray) -> dict[str, Any]:
        truth, queries = self.labels[test], self.described.subset(np.flatnonzero(test)).descriptors
        found = classify_model(fit_labels(self.model, np.where(train, self.labels, -1)), queries)
        plain = plain_model(self.plain[train], self.labels[train])
        nearest = classify_model(plain, self.plain[test][:, None]).ids[:, 0]
        known, right = np.isin(truth, self.labels[train]), found.ids[:, 0] == truth
        by_class = mean_class_accuracy(found.ids[known, 0], truth[known], classes=self.classes)
        scores: dict[str, Any] = {
            "mean_class_accuracy": float(by_class),
            "accuracy": right[known].mean(),
            "nearest_accuracy": (nearest == truth)[known].mean(),
        }
        if found.confidence is None:
            return scores
        scores["ece"] = float(calibration_error(found.confidence[known], right[known]))
        return scores

    def averaged(self, pool: np.ndarray, sizes: Callable[[np.ndarray], Any]) -> dict[str, Any]:
        """`sizes` says how many of each class train, given a random order of the classes."""
        runs = []
        for draw in range(_DRAWS):
            rng = np.random.default_rng(draw)
            counts = np.broadcast_to(sizes(rng.permutation(self.classes)), self.classes)
            if pool.all():
                place = place_in_class(self.labels, rng)
                train, test = place < counts[self.labels], place >= _MANY
            else:
                train, test, own = pool.copy(), ~pool, self.labels[pool]
                train[pool] = place_in_class(own, rng) < counts[own]
            runs.append(self.run(train, test))
        columns = {name: [run[name] for run in runs] for name in runs[0]}
        return {name: [float(np.mean(values)), margin(values)] for name, values in columns.items()}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    recipe, data = preset(options.preset), required_data(options)
    found: dict[str, Any] = {"ratios": {}}
    if "landuse21" in options.sets:
        found |= _landuse(recipe, data / "landuse21")
    if "flowers102" in options.sets:
        found |= _flowers(recipe, data / "flowers102", options.test_per_class)
    return found


def _landuse(recipe: Recipe, folder: Path) -> dict[str, Any]:
    aerial = landuse21.read(folder)
    land, every = Trial(recipe, aerial, np.arange(len(aerial.labels))), aerial.labels >= 0
    return {
        "landuse_5_each": land.averaged(every, lambda _: _FEW),
        "landuse_5_or_80": land.averaged(every, lambda order: np.where(order % 2, _MANY, _FEW)),
    }


def _flowers(recipe: Recipe, folder: Path, tested: int | None) -> dict[str, Any]:
    flowers = flower102.read(folder)
    split: Split = thinned(flowers.official[0], flowers.labels, train=None, test=tested, seed=0)
    plants = Trial(recipe, flowers, used := np.hstack(split))
    training = np.isin(used, split.train)
    return {
        "flowers_1_each": plants.averaged(training, lambda _: 1),
        "flowers_5_each": plants.averaged(training, lambda _: _FEW),
        "flowers_20_each": plants.run(training, ~training),
        "flowers_5_or_20": plants.averaged(training, lambda order: np.where(order % 2, 20, _FEW)),
    }


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--preset", choices=("fast", "accurate", "best"), default="fast")
    parser.add_argument("--sets", nargs="+", choices=_SETS, default=_SETS)
    parser.add_argument("--test-per-class", type=timing.positive, metavar="N", help="of Flowers")
    timing.run_benchmark(measure, parser.parse_args())
