"""Oxford Buildings (Philbin et al., 2007): mAP, with each query cut to its box.

    python -m experiments.oxford5k [--data DIR] [--method one|bovw|fused] [--distractors DIR]

No score has been measured. DIR holds the images and the files NAME_query.txt, NAME_good.txt,
NAME_ok.txt and NAME_junk.txt, in subfolders or not. With 100,000 distractors this is Oxford105k.
"""

from pathlib import Path

import numpy as np

from experiments.harness.command import main
from experiments.harness.datasets import (
    Benchmark,
    Query,
    RetrievalSet,
    list_images,
    locate,
    read_lines,
)
from experiments.harness.download import Download
from one_jax.errors import InputError
from one_jax.io.images import read_image

_SITE = "https://www.robots.ox.ac.uk/~vgg/data/oxbuildings"


def read(folder: Path) -> RetrievalSet:
    names = list_images(folder)
    ids = {Path(name).stem: number for number, name in enumerate(names)}

    def find(stems: list[str]) -> np.ndarray:
        if missing := [stem for stem in stems if stem not in ids]:
            raise InputError(
                f"the data set is incomplete: {folder} lacks {missing[0]}.jpg; unpack it again"
            )
        return np.array([ids[stem] for stem in stems], int)

    def read_query(path: Path) -> Query:
        lists = (path.name.replace("_query.", f"_{kind}.") for kind in ("good", "ok", "junk"))
        good, ok, junk = (read_lines(locate(path.parent, n), may_be_empty=True) for n in lists)
        stem, *corners = read_lines(path)[0].split()
        try:
            x0, y0, x1, y1 = map(float, corners)
        except ValueError as error:
            raise InputError(f"{path} must hold NAME X0 Y0 X1 Y1; download it again") from error
        (image,) = find([stem.removeprefix("oxc1_")])
        width, height = read_image(folder / names[image], at_least=1).full_size
        box = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        return Query(int(image), find(good + ok), find(junk), box)

    if not (queries := [read_query(path) for path in sorted(folder.rglob("[!.]*_query.txt"))]):
        raise InputError(f"{folder} has no *_query.txt; unpack gt_files_170407.tgz into it")
    return RetrievalSet([folder / name for name in names], names, queries)


BENCHMARK = Benchmark(
    name="oxford5k",
    title="Oxford5k",
    read=read,
    images=5062,
    short_side=600,
    metric="map",
    downloads=[
        Download(f"{_SITE}/{name}.tgz") for name in ("gt_files_170407", "oxbuild_images-v1")
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
