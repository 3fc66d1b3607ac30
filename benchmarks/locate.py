"""Time `locate` in a large collection, and check its shortlist and `classify`'s evidence.

    python -m benchmarks.locate --data DIR --index DIR [--json]

It indexes the data sets in DIR, and keeps that index. A time is that of a warm `Collection.locate`
with a new example, and is given in backbone passes of the same run.
"""

import argparse
import functools
from pathlib import Path
from typing import Any

import numpy as np

import one_jax as oj
from benchmarks import timing
from benchmarks.photographs import add_data_flag, required_data
from experiments.harness.detections import MATCHING_OVERLAP, read_boxed
from experiments.objects import queries
from one_jax.pixels.heat import overlaps

_SETS = "objects", "logos", "birds200", "flowers102", "landuse21", "holidays", "ukbench"
_TOP, _BIRDS = 100, 8


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data = required_data(options).resolve()
    oj.index_folder([data / name for name in _SETS], options.index, details=False)
    photos, backbone = oj.Collection(options.index), oj.recipe_backbone(oj.preset())
    regions, found = oj.recipe_regions(oj.preset()), dict[str, Any](images=len(photos))
    times: dict[str, list[float]] = {"pass": [], "query": [], "feedback": []}
    for name in _SETS[:2]:
        boxed, runs = read_boxed(data / name), []
        for truth, [(number, box)] in queries(boxed, 1):
            example, wanted = (boxed.files[number], tuple(box)), {boxed.files[n] for n in truth}
            times["pass"].append(
                timing.seconds(functools.partial(oj.describe, backbone, example[:1], regions))
            )
            times["query"].append(
                timing.seconds(functools.partial(photos.locate, example, top_k=50))
            )
            both = [photos.locate(example, top_k=_TOP, exhaustive=own)[0] for own in (False, True)]
            hits = [
                np.array([Path(m.path).resolve() in wanted for m in own.matches]) for own in both
            ]
            precisions = [
                (own.cumsum() / np.arange(1, _TOP + 1))[own].sum() / (len(wanted) - 1)
                for own in hits
            ]
            false = sum(
                match.likely for match, hit in zip(both[0].matches, hits[0], strict=True) if not hit
            )
            likely = sum(match.likely for match in both[0].matches) - false
            runs.append([*precisions, likely / (len(wanted) - 1), false > 0])
            last = both[0].matches[-1]
            again = functools.partial(
                photos.locate, example, unwanted=(last.path, last.boxes[0].box), top_k=50
            )
            times["feedback"].append(timing.seconds(again))
        names = "map_at_100", "exhaustive_map_at_100", "likely", "any_false"
        found[name] = dict(zip(names, (100 * np.mean(runs, axis=0)).tolist(), strict=True))
    seconds = {name: float(np.median(own)) for name, own in times.items()}
    found |= {"ratios": {}, "seconds": seconds, "passes": seconds["query"] / seconds["pass"]}
    return found | {"birds": _evidence(photos, options.index, data / "birds200" / "CUB_200_2011")}


def _evidence(photos: oj.Collection, index: Path, folder: Path) -> dict[str, float]:
    """With five examples of each species, against the birds' boxes."""
    names, boxes = (
        (folder / f"{own}.txt").read_text().splitlines() for own in ("images", "bounding_boxes")
    )
    truth = {
        folder / "images" / name.split()[1]: np.array(box.split()[1:], float)
        for name, box in zip(names, boxes, strict=True)
    }
    species = [sorted(own.iterdir()) for own in sorted((folder / "images").iterdir())]
    oj.label_photos(index, {file: file.parent.name for own in species for file in own[:5]})
    tested = [file for own in species for file in own[5 : 5 + _BIRDS]]
    results = photos.refresh().classify(tested, top_k=1, boxes=True, unknown_rate=0)
    oj.undo_step(index)
    runs = []
    for file, result in zip(tested, results, strict=True):
        assert result.boxes
        assert result.classes[0].example
        bird = np.r_[truth[file][:2], truth[file][:2] + truth[file][2:]]
        for own in map(np.array, (result.boxes[0].box, result.classes[0].example.query_box)):
            inside = (np.minimum(own[2:], bird[2:]) - np.maximum(own[:2], bird[:2])).clip(0).prod()
            runs.append(
                [
                    inside / np.prod(own[2:] - own[:2]),
                    overlaps(own, bird[None])[0] >= MATCHING_OVERLAP,
                ]
            )
    names = ["share_on_the_bird", "overlap_of_half", "region_share", "region_overlap"]
    return dict(zip(names, (100 * np.reshape(runs, (-1, 4)).mean(axis=0)).tolist(), strict=True))


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--index", type=Path, required=True, metavar="DIR")
    timing.run_benchmark(measure, parser.parse_args())
