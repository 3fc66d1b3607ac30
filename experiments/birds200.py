"""Caltech-UCSD Birds-200-2011 (Wah et al., 2011), without its boxes or parts.

    python -m experiments.birds200 [--data DIR] [--method one|svm|bovw|fused] [--json]

DIR holds images/, images.txt and train_test_split.txt.
"""

from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import (
    Benchmark,
    LabelledImages,
    listed_images,
    locate,
    read_pairs,
    split_by_name,
)
from experiments.harness.download import Download


def read(folder: Path) -> LabelledImages:
    listing = locate(folder, "images.txt")
    files = read_pairs(listing)
    sides = read_pairs(locate(listing.parent, "train_test_split.txt"))
    train, test = ([key for key in sides if sides[key] == side] for side in ("1", "0"))
    names = list(files.values())
    classes = [name.partition("/")[0] for name in names]
    split = split_by_name(list(files), train, test)
    return listed_images(locate(listing.parent, "images"), names, classes, [split])


BENCHMARK = Benchmark(
    name="birds200",
    title="Birds-200",
    read=read,
    images=11788,
    short_side=300,
    paper={"one": 0.6154, "svm": 0.5966, "fused": 0.6202},
    train_per_class=30,
    tfds="caltech_birds2011",
    downloads=[
        Download(
            "https://data.caltech.edu/records/65de6-vp158/files/CUB_200_2011.tgz?download=1",
            "0c685df5597a8b24909f6a7c9db6d11e008733779a671760afef78feb49bf081",
        )
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
