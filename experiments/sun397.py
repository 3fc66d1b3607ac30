"""SUN-397 (Xiao et al., 2010): ten partitions with 50 training and 50 test images a class.

    python -m experiments.sun397 --data DIR [--method one|svm|bovw|fused] [--json]

No score has been measured. DIR holds SUN397/<letter>/<class>/ and, from Partitions.zip,
Training_NN.txt and Testing_NN.txt. The official addresses no longer serve them.
"""

from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import (
    Benchmark,
    LabelledImages,
    listed_images,
    locate,
    read_lines,
    split_by_name,
)
from experiments.harness.download import Download

_SITE = "https://vision.princeton.edu/projects/2010/SUN"
# tensorflow-datasets leaves these out as undecodable.
_BROKEN = "c/church/outdoor/sun_bhenjvsvrtumjuri.jpg", "t/track/outdoor/sun_aophkoiosslinihb.jpg"


def read(folder: Path) -> LabelledImages:
    lists = locate(folder, "Training_01.txt").parent
    partitions = [
        (_names(train), _names(locate(lists, train.name.replace("Training", "Testing"))))
        for train in sorted(lists.glob("Training_??.txt"))
    ]
    names = sorted({name for partition in partitions for part in partition for name in part})
    classes = [name.rpartition("/")[0] for name in names]
    splits = [split_by_name(names, *partition) for partition in partitions]
    return listed_images(locate(folder, names[0].partition("/")[0]).parent, names, classes, splits)


def _names(path: Path) -> list[str]:
    names = (line.lstrip("/") for line in read_lines(path))
    return [name for name in names if name not in _BROKEN]


BENCHMARK = Benchmark(
    name="sun397",
    title="SUN-397",
    read=read,
    # One partition. The ten overlap, and leave some of the 108,754 images unused.
    images=39700,
    short_side=200,
    paper={"one": 0.5447, "svm": 0.5300, "fused": 0.5487},
    train_per_class=50,
    test_per_class=50,
    # The default configuration is a random split.
    tfds="sun397/standard-part1-120k",
    downloads=[
        Download(
            f"{_SITE}/download/Partitions.zip",
            "e3311ea5f812d4cc6faef194688343d1111f6cd6f70f2c62f393c2b8d6ba1ec9",
            gone=True,
        ),
        Download(
            f"{_SITE}/SUN397.tar.gz",
            "f404130965a7ad77bed5ececc71e720ab50f3cc1e1bb257257610d38f3b928ec",
            gone=True,
        ),
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
