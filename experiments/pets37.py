"""Oxford-IIIT Pets-37 (Parkhi et al., 2012).

    python -m experiments.pets37 [--data DIR] [--method one|svm|bovw|fused] [--json]

No score has been measured. DIR holds images/ and annotations/ with trainval.txt and test.txt.
"""

import dataclasses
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

_SITE = "https://thor.robots.ox.ac.uk/~vgg/data/pets"


def read(folder: Path) -> LabelledImages:
    train, test = (read_pairs(locate(folder, name)) for name in ("trainval.txt", "test.txt"))
    classes = train | test
    split = split_by_name(list(classes), list(train), list(test))
    names = [f"{stem}.jpg" for stem in classes]
    data = listed_images(locate(folder, "images"), names, list(classes.values()), [split])
    breeds = {number: stem.rpartition("_")[0] for stem, number in classes.items()}
    return dataclasses.replace(data, class_names=[breeds[number] for number in data.class_names])


BENCHMARK = Benchmark(
    name="pets37",
    title="Pets-37",
    read=read,
    images=7349,
    short_side=250,
    paper={"one": 0.8950, "svm": 0.8805, "fused": 0.9003},
    train_per_class=100,
    tfds="oxford_iiit_pet",
    downloads=[
        Download(
            f"{_SITE}/annotations.tar.gz",
            "52425fb6de5c424942b7626b428656fcbd798db970a937df61750c0f1d358e91",
        ),
        Download(
            f"{_SITE}/images.tar.gz",
            "67195c5e1c01f1ab5f9b6a5d22b8c27a580d896ece458917e61d459337fa318d",
        ),
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
