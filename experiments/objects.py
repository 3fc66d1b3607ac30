"""Locates the things of a folder with boxes, from a few of those boxes.

    python -m experiments.objects --data DIR [--examples N] [--vary examples 1 5] [--json]

DIR holds pictures and COCO's JSON. A thing's examples are its largest boxes, in different pictures,
and all the other pictures are ranked. With one example, each of the three largest asks in turn.
`map` is the ranking's mean average precision. `first_box` is how often the first box in a picture
of the thing has an IoU of 0.5 with a true one, and `ap50` is COCO's average precision at that IoU.
The baseline is `search --box`: ONE over regions, with the example cut out.
"""

import argparse
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import one_jax as oj
from experiments.harness.detections import (
    MATCHING_OVERLAP,
    BoxedImages,
    Truth,
    detection_precision,
    read_boxed,
)
from experiments.harness.variations import Scores, folder_parser, run_variations
from one_jax.cli.options import positive_int
from one_jax.errors import InputError
from one_jax.io.images import cut_box, read_image
from one_jax.model.ask import closest_regions
from one_jax.pixels.heat import overlaps

_AXES = {"examples": positive_int, "tiles": int}
_TURNS_OF_ONE = 3

Boxed = list[tuple[int, Any]]


def queries(data: BoxedImages, count: int) -> Iterator[tuple[Truth, Boxed]]:
    """Each thing's truth, with some examples of it."""
    for truth in data.things.values():
        largest = [(number, max(boxes, key=_area)) for number, boxes in truth.items() if len(boxes)]
        largest.sort(key=lambda pair: -_area(pair[1]))
        if len(largest) > count:
            for start in range(_TURNS_OF_ONE if count == 1 else 1):
                if examples := largest[start : start + count]:
                    yield truth, examples


def scored(
    data: BoxedImages, truth: Truth, ids: Any, boxes: Sequence[Any], scores: Sequence[Any]
) -> dict[str, float]:
    """Of a ranking of all the other pictures, with their boxes as fractions."""
    pixels = {int(id): own * (data.sizes[id] * 2) for id, own in zip(ids, boxes, strict=True)}
    boxed = {number: own for number, own in truth.items() if number in pixels and len(own)}
    right = [overlaps(pixels[n][0], own).max() >= MATCHING_OVERLAP for n, own in boxed.items()]
    # A picture that shows the thing, but has no box of it, can be neither right nor wrong.
    detections = [
        (id, box, float(score))
        for (id, own), own_scores in zip(pixels.items(), scores, strict=True)
        for box, score in zip(own, own_scores, strict=True)
        if id in boxed or id not in truth
    ]
    return {
        "map": float(oj.average_precision(np.isin(ids, list(truth))[None])[0]),
        "first_box": float(np.mean(right)),
        "ap50": detection_precision(detections, boxed),
    }


def score(folder: Path, recipe: oj.Recipe, arguments: argparse.Namespace) -> Scores:
    data, backbone, model = _described(folder, recipe, arguments.weights)
    closer, runs = oj.closer_looks(backbone, data.files), dict[str, list]()
    for truth, examples in queries(data, arguments.examples):
        others = np.setdiff1d(np.arange(len(data.files)), [number for number, _ in examples])
        options: Any = {"top_k": len(others), "candidates": others, "exhaustive": True}
        cuts = [cut_box(read_image(data.files[number]), box) for number, box in examples]
        asked = oj.describe(backbone, cuts, model.regions)
        ids, distances = oj.search_model(model, asked, **options)
        totals = np.take_along_axis(np.asarray(distances), np.argsort(ids), 1).sum(axis=0)
        ranked = others[np.argsort(totals, kind="stable")]
        regions = closest_regions(model, asked[0], ranked)[0][:, None]
        plain = scored(data, truth, ranked, list(regions), list(-np.sort(totals)[:, None]))
        runs.setdefault("search", []).append(plain)
        things = [oj.describe_example(backbone, data.files[n], tuple(box)) for n, box in examples]
        found = oj.locate_model(model, things, closer=closer, tiles=arguments.tiles, **options)
        shows = np.isin(found.ids, list(truth))
        verdicts = {"likely": found.likely[shows].mean(), "any_false": found.likely[~shows].any()}
        own = scored(data, truth, found.ids, found.boxes, found.box_scores)
        runs.setdefault("locate", []).append(own | verdicts)
    if not runs:
        raise InputError(
            f"no thing is boxed in more than {arguments.examples} pictures; use fewer examples"
        )
    return {
        method: {name: 100 * float(np.mean([run[name] for run in own])) for name in own[0]}
        for method, own in runs.items()
    }


@functools.lru_cache(1)
def _described(
    folder: Path, recipe: oj.Recipe, weights: str | None
) -> tuple[BoxedImages, Any, oj.Model]:
    data, backbone = read_boxed(folder), oj.recipe_backbone(recipe, weights)
    descriptors = oj.describe(backbone, data.files, oj.recipe_regions(recipe), progress=True)
    patches = oj.describe_patches(backbone, data.files, progress=True)
    return data, backbone, oj.fit_model(descriptors, recipe=recipe, patches=patches)


def _area(box: np.ndarray) -> float:
    return float(np.prod(box[2:] - box[:2]))


def main(argv: list[str] | None = None) -> int:
    parser = folder_parser(__doc__, _AXES)
    parser.add_argument("--examples", type=positive_int, default=1, metavar="N")
    parser.add_argument("--tiles", type=int, default=0, metavar="N", help="as for locate")
    return run_variations(parser.parse_args(argv), _AXES, score)


if __name__ == "__main__":
    raise SystemExit(main())
