"""Measure how many members and how many strangers are called `unknown`, with five examples a class.

    python -m benchmarks.unknown --data DIR [--rate SHARE] [--no-words] [--json]

Examples are drawn at random, or are consecutive files. Strangers are photos of Holidays, UKBench,
SMVS and the logos, or a fifth of the set's own classes. `indexed` photos lie unlabelled in the
gallery. `asked` ones are queries from outside it, while half of the set's other photos are inside.
"""

import argparse
import itertools
from typing import Any

import numpy as np

from benchmarks import timing
from benchmarks.photographs import add_data_flag, add_preset_flag, required_data
from experiments.harness.catalogue import find_benchmark
from experiments.harness.datasets import LabelledImages
from experiments.harness.workspace import Workspace
from one_jax.io.folders import find_images
from one_jax.lazy import select
from one_jax.model.ask import classify_model, classify_stored
from one_jax.model.ask_words import classify_by_names
from one_jax.model.fit import fit_labels
from one_jax.model.words import WordEncoder
from one_jax.settings import UNKNOWN_RATE, preset

# Each set's reader, and how many of the first images of each class are used.
_SETS = {
    "birds200": ("birds200", 60),
    "landuse21": ("landuse21", 60),
    "flowers102": ("flower102", 20),
    "neu": ("folder", 80),
}
_OTHER_SETS, _STRANGERS_A_SET = ("holidays", "ukbench", "smvs", "logos"), 40
_SHOTS, _DRAWS, _NAMED_IMAGES = 5, 6, 200


def measure(options: argparse.Namespace) -> dict[str, Any]:
    folder, workspace = required_data(options), Workspace(preset(options.preset))
    strangers = []
    for name in _OTHER_SETS:
        files = [folder / name / path for path in find_images(folder / name).images]
        strangers += files[1 :: len(files) // _STRANGERS_A_SET][:_STRANGERS_A_SET]
    found: dict[str, Any] = {"ratios": {}}
    encoder = WordEncoder()
    meant = encoder.pictures(strangers) if options.words else None
    for name, (reader, count) in _SETS.items():
        timing.note(name)
        data = find_benchmark(reader).read(folder / name)
        assert isinstance(data, LabelledImages)
        used = np.hstack(
            [np.flatnonzero(data.labels == own)[:count] for own in range(data.classes)]
        )
        images = [*select(data.images, used), *strangers]
        described = workspace.describe(images, list(map(str, range(len(images)))))
        labels = np.r_[data.labels[used], np.full(len(strangers), -1)]
        found[name] = {
            f"{way}_{place}": _trial(workspace, described, labels, way, place, options.rate)
            for way, place in itertools.product(("random", "consecutive"), ("indexed", "asked"))
        }
        if meant is not None:
            members = encoder.pictures(images[: len(used) : len(used) // _NAMED_IMAGES])
            names = encoder.names(data.class_names)
            shares = [
                np.asarray(classify_by_names(names, own).unknown).mean() for own in (members, meant)
            ]
            found[name]["names_alone"] = {"members": 100 * shares[0], "other_sets": 100 * shares[1]}
    if meant is not None:
        unknown = classify_by_names(encoder.names(["screenshot", "document"]), meant).unknown
        found["holidays_as_screenshot_or_document"] = (
            100 * np.asarray(unknown)[:_STRANGERS_A_SET].mean()
        )
    return found


def _trial(
    workspace: Workspace, described: Any, labels: np.ndarray, way: str, place: str, rate: float
) -> dict[str, float]:
    """Members are counted with and without the strangers there, and the worse counts."""
    runs: dict[str, list[float]] = {}
    for draw, with_strangers in itertools.product(range(_DRAWS), (True, False)):
        rng, classes = np.random.default_rng(100 + draw), labels.max() + 1
        unseen = np.isin(labels, rng.permutation(classes)[: classes // 5 * with_strangers])
        examples = np.zeros(len(labels), bool)
        for label in np.unique(labels[(labels >= 0) & ~unseen]):
            own = np.flatnonzero(labels == label)
            start = rng.integers(len(own) - _SHOTS) * (draw > 0)
            examples[rng.permutation(own)[:_SHOTS] if way == "random" else own[start:][:_SHOTS]] = (
                True
            )
        asked = ~examples & ((labels >= 0) | with_strangers)
        inside = examples | asked
        if place == "asked":
            inside = examples | ((labels >= 0) & (rng.random(len(labels)) < 0.5))
            asked &= ~inside
        gallery = described.subset(np.flatnonzero(inside))
        model = workspace.model(gallery, gallery.subset(np.arange(32)))
        model = fit_labels(model, np.where(examples, labels, -1)[inside])
        if place == "asked":
            queries = described.subset(np.flatnonzero(asked)).descriptors
            unknown = classify_model(model, queries, unknown_rate=rate).unknown
        else:
            unknown = classify_stored(
                model, np.flatnonzero(asked[inside]), unknown_rate=rate
            ).unknown
        kinds = {f"members {with_strangers}": (labels >= 0) & ~unseen}
        kinds |= {"other_sets": labels < 0, "unseen_classes": unseen} if with_strangers else {}
        for kind, some in kinds.items():
            runs.setdefault(kind, []).append(100 * float(np.asarray(unknown)[some[asked]].mean()))
    means = {kind: float(np.mean(values)) for kind, values in runs.items()}
    return {"members": max(means.pop("members True"), means.pop("members False")), **means}


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    add_preset_flag(parser)
    parser.add_argument("--rate", type=float, default=UNKNOWN_RATE)
    parser.add_argument("--words", action=argparse.BooleanOptionalAction, default=True)
    timing.run_benchmark(measure, parser.parse_args())
