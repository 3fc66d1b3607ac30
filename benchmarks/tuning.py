"""Score the presets' parts on tuning data, which holds no test query.

    python -m benchmarks.tuning --data DIR [--json]

Retrieval uses the Holidays photos that are not queries: they seek each other, and two details of
each seek their source. Classification uses every second LandUse image, and the training and
validation images of Flowers.
"""

import argparse
import dataclasses
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.photographs import add_data_flag, details, required_data
from experiments import flower102, holidays, landuse21
from experiments.harness.classification import Classifier
from experiments.harness.datasets import LabelledImages, RetrievalSet
from experiments.harness.scoring import query_scores
from experiments.harness.splits import non_queries, random_splits, validation_set
from experiments.harness.workspace import Workspace
from one_jax.lazy import select
from one_jax.model.ask import search_model
from one_jax.model.recipes import search_recipe
from one_jax.settings import Recipe, preset

_LADDER = {
    "last block": preset("fast", taps=(), standardize=False),
    "+ two earlier blocks": preset("fast", standardize=False),
    "+ standardising (fast)": preset("fast"),
    "+ turns and tiles (accurate)": preset("accurate"),
    "+ fine tiles (best)": preset("best"),
}
_SPLITS = 3


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data = required_data(options)
    scenes, aerial = holidays.read(data / "holidays"), landuse21.read(data / "landuse21")
    flowers = flower102.read(data / "flowers102")
    tuning = {
        "landuse": (_part(aerial, np.arange(0, len(aerial.labels), 2)), (40, 5)),
        "flowers": (_part(flowers, flowers.official[0].train), (10, 1)),
    }
    return {
        "ratios": {},
        "retrieval": {name: _retrieval(scenes, recipe) for name, recipe in _LADDER.items()},
        "classification": {
            f"{name}, {count} a class": _classification(part, count)
            for name, (part, counts) in tuning.items()
            for count in counts
        },
    }


def _retrieval(data: RetrievalSet, recipe: Recipe) -> dict[str, float]:
    workspace, ids = Workspace(recipe), non_queries(data)
    images, names = select(data.images, ids), select(data.names, ids)
    gallery = workspace.describe(images, names)
    model, queries = workspace.model(gallery, gallery), validation_set(data).queries
    asked = gallery.descriptors[np.searchsorted(ids, [query.image for query in queries])]
    ranked = ids[search_model(model, asked, top_k=len(ids)).ids]
    one_pass, firsts = dataclasses.replace(workspace, recipe=search_recipe(recipe)), []
    for seed in (1, 2):
        cut = one_pass.describe(details(images, seed), names).descriptors
        firsts.append(search_model(model, cut, top_k=1).ids[:, 0] == np.arange(len(ids)))
    return {"map": query_scores("map", ranked, queries).mean(), "source_first": np.mean(firsts)}


def _classification(data: LabelledImages, count: int) -> dict[str, float]:
    splits = random_splits(data.labels, train=count, test=10, count=_SPLITS, seed=0)
    classifier = Classifier(Workspace(preset("fast")), data, words=0, idf="lp")
    scores = classifier.run("nearest", splits).scores | classifier.run("one", splits).scores
    return {row: scores[row]["accuracy"] for row in ("nearest", "one", "class_slem")}


def _part(data: LabelledImages, ids: np.ndarray) -> LabelledImages:
    return LabelledImages(select(data.images, ids), select(data.names, ids), data.labels[ids])


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    timing.run_benchmark(measure, parser.parse_args())
