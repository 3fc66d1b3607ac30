"""A folder of pictures with boxes, and the scores of detections in it."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from one_jax.errors import InputError
from one_jax.io.coco import fitted_box, read_coco
from one_jax.io.folders import find_images
from one_jax.io.images import read_image
from one_jax.pixels.heat import overlaps

# By the number of each picture that shows a thing, its boxes in pixels. It may have none.
Truth: TypeAlias = Mapping[int, np.ndarray]

MATCHING_OVERLAP = 0.5


class BoxedImages(NamedTuple):
    files: list[Path]
    sizes: list[tuple[int, int]]
    things: dict[str, Truth]


def read_boxed(folder: Path) -> BoxedImages:
    """COCO's one JSON file, there or in `annotations/`; or `truth.json`, by thing and file."""
    found = [*folder.glob("*.json"), *folder.glob("annotations/*.json")]
    found = [file for file in found if file.name.startswith("instances_val")] or found
    if len(found) != 1:
        raise InputError(
            f"{folder} has {len(found)} JSON files; leave it one, or name one instances_val.json"
        )
    paths = list(find_images(folder).images)
    places = {Path(path).name: folder / path for path in paths} | {p: folder / p for p in paths}
    things: dict[str, dict[int, list]] = defaultdict(lambda: defaultdict(list))
    if found[0].name == "truth.json":
        files = [folder / path for path in paths]
        sizes, numbers = _sizes(files), {file.name: number for number, file in enumerate(files)}
        for name, shown in json.loads(found[0].read_bytes()).items():
            things[name] |= {numbers[file]: boxes for file, boxes in shown.items()}
    else:
        coco = read_coco(found[0])
        if missing := [own.name for own in coco.images.values() if own.name not in places]:
            raise InputError(f"{folder} lacks {missing[0]}, which {found[0].name} lists; add it")
        files = [places[own.name] for own in coco.images.values()]
        sizes, numbers = _sizes(files), {id: number for number, id in enumerate(coco.images)}
        for id, category, box in coco.annotations:
            own = things[coco.categories[category]][numbers[id]]
            own += [fitted_box(box, coco.images[id], sizes[numbers[id]])] if box else []
    arrays = {
        name: {number: np.reshape(boxes, (-1, 4)) for number, boxes in shown.items()}
        for name, shown in things.items()
    }
    return BoxedImages(files, sizes, dict(arrays))


def detection_precision(detections: Iterable[tuple[int, np.ndarray, float]], truth: Truth) -> float:
    """COCO's average precision at an IoU of 0.5, of one thing's (picture, box, score)."""
    free, hits = {number: np.ones(len(boxes), bool) for number, boxes in truth.items()}, []
    for number, box, _ in sorted(detections, key=lambda own: (-own[2], own[0])):
        shared = overlaps(box, truth[number]) * free[number] if number in truth else np.zeros(0)
        hits.append(is_hit := shared.max(initial=0) >= MATCHING_OVERLAP)
        if is_hit:
            free[number][shared.argmax()] = False
    found = np.cumsum(hits)
    precisions = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    places = np.searchsorted(found / sum(map(len, truth.values())), np.linspace(0, 1, 101))
    return float(np.r_[precisions, 0][places].mean())


def _sizes(files: list[Path]) -> list[tuple[int, int]]:
    return [read_image(file, at_least=1).full_size for file in files]
