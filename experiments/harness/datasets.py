"""What a data set's reader returns, and what is known of a benchmark beforehand."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from experiments.harness.download import Download
from one_jax.errors import InputError, option
from one_jax.io.folders import find_images
from one_jax.io.images import Box, ImageSource


class Split(NamedTuple):
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True)
class LabelledImages:
    """A classification set.

    Attributes:
        images: files or pictures.
        names: their relative paths.
        labels: their classes' numbers.
        official: any published splits.
        class_names: what each class is called, if that is known.
    """

    images: Sequence[ImageSource]
    names: Sequence[str]
    labels: np.ndarray
    official: Sequence[Split] = ()
    class_names: Sequence[str] = ()

    @property
    def classes(self) -> int:
        return int(self.labels.max()) + 1


class Query(NamedTuple):
    """A picture to search with.

    Attributes:
        image: its number in the set, or -1 if it is not in the database.
        positives: its right answers.
        ignored: images that are taken out of its ranking.
        box: the part that it is cut to.
        picture: its file, if it is not in the database.
        hard: the right answers that alone count in a Hard protocol, if there is one.
    """

    image: int
    positives: np.ndarray
    ignored: np.ndarray
    box: Box | None = None
    picture: Path | None = None
    hard: np.ndarray | None = None

    @property
    def apart(self) -> bool:
        """Whether it differs from every image of the set, and so has to be described."""
        return bool(self.box or self.picture)


@dataclass(frozen=True)
class RetrievalSet:
    images: Sequence[ImageSource]
    names: Sequence[str]
    queries: Sequence[Query]


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A published data set and the paper's protocol for it.

    Attributes:
        name: of its module.
        title: as the literature writes it.
        read: reads a folder in the official layout.
        images: how many the official set has; with `short_side` and `suffix`, it shows up a
            reduced copy.
        short_side: in pixels, which no official image is much below.
        suffix: of the official files.
        paper: the ONE paper's score for each method, from 0 to 1, or as an N-S score.
        train_per_class: in the paper's random splits; None for a retrieval set.
        test_per_class: likewise; None means all the other images.
        metric: `accuracy`, `map` or `ns_score`.
        downloads: the official files, where their addresses are known.
        tfds: its name in tensorflow-datasets, with any configuration after a slash.
    """

    name: str
    title: str
    read: Callable[[Path], LabelledImages | RetrievalSet]
    images: int | None = None
    short_side: int = 0
    suffix: str = ".jpg"
    paper: Mapping[str, float] = field(default_factory=dict)
    train_per_class: int | None = None
    test_per_class: int | None = None
    metric: str = "accuracy"
    downloads: Sequence[Download] = ()
    tfds: str | None = None

    def metric_of(self, data: LabelledImages | RetrievalSet) -> str:
        """Classes that are searched, and not classified, are scored by mAP."""
        return (
            "map" if self.metric == "accuracy" and isinstance(data, RetrievalSet) else self.metric
        )


def locate(folder: Path, name: str) -> Path:
    """A file or folder of the official layout, in `folder` or where an archive unpacks it."""
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; give the data set's with {option('data')}")
    for found in (folder / name, *sorted(folder.glob(f"*/{name}"))):
        if found.exists():
            return found
    raise InputError(
        f"{folder} has no {name}; give {option('data')} a folder with the data set's official "
        "files, unpacked"
    )


def read_lines(path: Path, *, may_be_empty: bool = False) -> list[str]:
    """The lines of a list file, without blank ones and comments."""
    try:
        lines = map(str.strip, path.read_text("utf-8-sig").splitlines())
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not text; download it again") from error
    kept = [line for line in lines if line and not line.startswith("#")]
    if not kept and not may_be_empty:
        raise InputError(f"{path} is empty; download it again")
    return kept


def read_pairs(path: Path) -> dict[str, str]:
    """The first two columns of a list file."""
    rows = [line.split() for line in read_lines(path)]
    if min(map(len, rows)) < 2:
        raise InputError(f"{path} must have two columns on every line; download it again")
    return {row[0]: row[1] for row in rows}


def existing(root: Path, names: Sequence[str]) -> list[Path]:
    paths = [root / name for name in names]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(
            f"the data set is incomplete: {len(missing)} of its {len(paths)} images are missing, "
            f"such as {missing[0]}; unpack the archive again"
        )
    return paths


def list_images(folder: Path) -> list[str]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}; check the path")
    if not (names := list(find_images(folder).images)):
        raise InputError(f"{folder} has no images; check the path")
    return names


def listed_images(
    root: Path, names: Sequence[str], classes: Sequence[object], official: Sequence[Split] = ()
) -> LabelledImages:
    """Images that a list names, each with its class under any name."""
    titles, labels = np.unique(np.array(classes), return_inverse=True)
    return LabelledImages(existing(root, names), names, labels, official, list(map(str, titles)))


def split_by_name(names: Sequence[str], train: Sequence[str], test: Sequence[str]) -> Split:
    position = {name: number for number, name in enumerate(names)}
    if unknown := [name for name in (*train, *test) if name not in position]:
        raise InputError(
            f"the data set is incomplete: {len(unknown)} images of its split are missing, "
            f"such as {unknown[0]}; unpack the archive again"
        )
    return Split(*(np.array([position[name] for name in part], int) for part in (train, test)))


def read_class_folders(root: Path) -> LabelledImages:
    """One subfolder a class."""
    names = [name for name in list_images(root) if "/" in name]
    classes = [name.rpartition("/")[0] for name in names]
    if len(set(classes)) < 2:
        raise InputError(f"{root} needs a subfolder of images for each of two or more classes")
    return listed_images(root, names, classes)


def numbered_images(folder: Path, pattern: str, example: str) -> tuple[list[str], np.ndarray]:
    """The images whose names match `pattern`, and the number that it captures in each."""
    matches = {name: re.fullmatch(pattern, Path(name).stem) for name in list_images(folder)}
    numbers = {name: int(match[1]) for name, match in matches.items() if match}
    if not numbers:
        raise InputError(f"{folder} has no images named like {example}; check {option('data')}")
    if len(set(numbers.values())) < len(numbers):
        raise InputError(f"{folder} holds some images twice; give the folder of one copy")
    return list(numbers), np.array(list(numbers.values()))


def with_distractors(data: RetrievalSet, folder: Path | None) -> RetrievalSet:
    """The set followed by the images in `folder`, which are right for no query."""
    if folder is None:
        return data
    names = list_images(folder)
    images = [*data.images, *(folder / name for name in names)]
    return RetrievalSet(images, [*data.names, *names], data.queries)
