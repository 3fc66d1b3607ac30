"""What int8 costs in accuracy, beside the floats that this processor would otherwise use.

    python -m benchmarks.precision --data DIR [--no-words] [--json]

Each score is followed by the differences from it, with the 95% margins of the paired differences.
Two of them stand for an index that is shared by processors of which only one runs int8. `mixed`
takes each image's descriptors from either at random. `moved` asks a gallery in int8 with floats.
"""

import argparse
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import one_jax as oj
from benchmarks import timing
from benchmarks.photographs import add_data_flag, required_data
from experiments.harness.catalogue import find_benchmark
from experiments.harness.datasets import LabelledImages, RetrievalSet
from experiments.harness.intervals import margin, query_groups
from experiments.harness.scoring import query_scores
from experiments.harness.splits import fewer_images, query_images, random_splits
from one_jax.model.ask import classify_stored
from one_jax.settings import checkpoint_folder

# Each set's reader, and how many images of each class are used: without words, and with them.
_RETRIEVED = {"holidays": "holidays", "ukbench": "ukbench", "smvs": "folder"}
_CLASSIFIED = {
    "birds200": ("birds200", 36, 16),
    "landuse21": ("landuse21", 36, 16),
    "flowers102": ("flower102", 10, 4),
    "neu": ("folder", 50, 80),
}
_PRECISIONS, _EXAMPLES, _DRAWS = ("auto", "int8"), 5, 6


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, found = required_data(options), {}
    for name, reader in _RETRIEVED.items():
        own: Any = find_benchmark(reader).read(data / name)
        found[f"{name}, mAP by ONE"] = _retrieval(own)
    for name, (reader, plainly, with_words) in _CLASSIFIED.items():
        own = find_benchmark(reader).read(data / name)
        found[f"{name}, by class SLEM"] = _classification(fewer_images(own, None, plainly))
        if options.words:
            found[f"{name}, by names alone"] = _naming(fewer_images(own, None, with_words))
    return found


def _retrieval(data: RetrievalSet) -> dict[str, Any]:
    def scores(described: np.ndarray) -> np.ndarray:
        gallery, queries = np.split(described, [len(data.images)])
        ranking = oj.search_model(oj.fit_model(gallery), queries, top_k=len(gallery))
        return query_scores("map", ranking.ids, data.queries)

    images = [*data.images, *query_images(data, data.queries)]
    floats, rounded = described = _described(images)
    moved = np.concatenate([rounded[: len(data.images)], floats[len(data.images) :]])
    return _compared(scores, described, query_groups(data.queries), moved=moved)


def _classification(data: LabelledImages) -> dict[str, Any]:
    splits = random_splits(data.labels, train=_EXAMPLES, test=None, count=_DRAWS, seed=1)

    def scores(described: np.ndarray) -> np.ndarray:
        model, right = oj.fit_model(described), []
        for train, test in splits:
            labels = np.where(np.isin(np.arange(len(model)), train), data.labels, -1)
            found = classify_stored(oj.fit_labels(model, labels, calibrate=False), test)
            right.append(found.ids[:, 0] == data.labels[test])
        return np.concatenate(right)

    return _compared(scores, _described(data.images), np.concatenate([own for _, own in splits]))


def _naming(data: LabelledImages) -> dict[str, Any]:
    names = _words("auto").names(data.class_names)
    kept: Any = {"checkpoints": checkpoint_folder(), "progress": True}
    return _compared(
        lambda meanings: oj.classify_by_names(names, meanings).ids[:, 0] == data.labels,
        [_words(precision).pictures(data.images, **kept) for precision in _PRECISIONS],
    )


def _described(images: Sequence[Any]) -> list[np.ndarray]:
    regions = oj.recipe_regions(oj.preset())
    return [
        oj.describe_cached(_backbone(p), images, regions, progress=True)[:] for p in _PRECISIONS
    ]


def _compared(
    scores: Callable[[np.ndarray], Any],
    described: list[np.ndarray],
    groups: Any = None,
    **others: np.ndarray,
) -> dict[str, Any]:
    floats, rounded = described
    mixed, some = floats.copy(), np.random.default_rng(0).random(len(floats)) < 0.5
    mixed[some] = rounded[some]
    plain = 100.0 * scores(floats)
    others = {"int8": rounded, "mixed": mixed} | others
    found = {"floats": plain} | {name: 100.0 * scores(own) - plain for name, own in others.items()}
    result = {name: f"{own.mean():.2f} ± {margin(own, groups):.2f}" for name, own in found.items()}
    timing.note(str(result))
    return result


@functools.cache
def _backbone(precision: str) -> Any:
    return oj.recipe_backbone(oj.preset(precision=precision))


@functools.cache
def _words(precision: Any) -> Any:
    return oj.WordEncoder(precision=precision)


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--words", action=argparse.BooleanOptionalAction, default=True)
    timing.run_benchmark(measure, parser.parse_args())
