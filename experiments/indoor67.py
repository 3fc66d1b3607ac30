"""MIT Indoor-67 (Quattoni and Torralba, 2009).

    python -m experiments.indoor67 [--data DIR] [--method one|svm|bovw|fused] [--json]

No score has been measured. DIR holds Images/<class>/, TrainImages.txt and TestImages.txt.
"""

import dataclasses
from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import (
    Benchmark,
    LabelledImages,
    locate,
    read_class_folders,
    read_lines,
    split_by_name,
)
from experiments.harness.download import Download

_LISTS = "TrainImages.txt", "TestImages.txt"


def read(folder: Path) -> LabelledImages:
    data = read_class_folders(locate(folder, "Images"))
    train, test = (read_lines(locate(folder, name)) for name in _LISTS)
    return dataclasses.replace(data, official=[split_by_name(data.names, train, test)])


BENCHMARK = Benchmark(
    name="indoor67",
    title="Indoor-67",
    read=read,
    images=15620,
    short_side=200,
    paper={"one": 0.6961, "svm": 0.6846, "fused": 0.7013},
    train_per_class=80,
    downloads=[
        *(Download(f"https://web.mit.edu/torralba/www/{name}") for name in _LISTS),
        Download("http://groups.csail.mit.edu/vision/LabelMe/NewImages/indoorCVPR_09.tar"),
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
