"""Your own images: a folder of classes, or of groups that show one thing.

    python -m experiments.folder --data DIR [--retrieval] [--method one|svm|bovw|fused] [--json]

DIR has one of these layouts:

    CLASS/*                           classified, over random splits
    train/CLASS/*, test/CLASS/*       classified, on that split; val/ joins train/
    GROUP/*, with --retrieval         the first image of each group seeks the others
    [KIND/]query/NAME, [KIND/]*/NAME  each query seeks the images of its name in the folders beside
"""

from pathlib import Path, PurePosixPath

import numpy as np

from experiments.harness.command import main
from experiments.harness.datasets import (
    Benchmark,
    LabelledImages,
    Query,
    RetrievalSet,
    Split,
    list_images,
    listed_images,
    read_class_folders,
)
from one_jax.errors import InputError

_QUERIES = {"query", "queries"}
_TRAINING, _HELD_OUT, _TESTING = {"train", "training"}, {"val", "valid", "validation"}, {"test"}


def read(folder: Path) -> LabelledImages | RetrievalSet:
    paths = list(map(PurePosixPath, list_images(folder)))
    if any(path.parent.name.lower() in _QUERIES for path in paths):
        return _pairs(folder, paths)
    nested = [path for path in paths if len(path.parts) > 2]
    tops = {path.parts[0].lower() for path in nested}
    if tops & _TRAINING and tops - _TRAINING and tops <= _TRAINING | _HELD_OUT | _TESTING:
        return _split(folder, nested, _TESTING if tops & _TESTING else _HELD_OUT)
    return read_class_folders(folder)


def _split(folder: Path, paths: list[PurePosixPath], testing: set[str]) -> LabelledImages:
    tested = np.array([path.parts[0].lower() in testing for path in paths])
    classes = np.array(["/".join(path.parts[1:-1]) for path in paths])
    if strangers := sorted(set(classes[tested]) - set(classes[~tested])):
        raise InputError(f"{folder} has no training images of {strangers[0]}; check its name")
    split = Split(np.flatnonzero(~tested), np.flatnonzero(tested))
    return listed_images(folder, list(map(str, paths)), classes.tolist(), [split])


def _pairs(folder: Path, paths: list[PurePosixPath]) -> RetrievalSet:
    asked = [path for path in paths if path.parent.name.lower() in _QUERIES]
    gallery = [path for path in paths if path.parent.name.lower() not in _QUERIES]
    answers: dict[tuple[PurePosixPath, str], list[int]] = {}
    for number, path in enumerate(gallery):
        answers.setdefault((path.parent.parent, path.stem), []).append(number)
    queries = []
    for path in asked:
        if not (right := answers.get((path.parent.parent, path.stem))):
            raise InputError(
                f"the query {folder / path} has no answer; put an image named {path.stem} in a "
                f"folder beside {path.parent.name}, or take the query out"
            )
        queries.append(Query(-1, np.array(right), np.zeros(0, int), picture=folder / path))
    return RetrievalSet([folder / path for path in gallery], list(map(str, gallery)), queries)


BENCHMARK = Benchmark(name="folder", title="a folder of images", read=read)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
