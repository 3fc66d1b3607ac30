"""UC Merced LandUse-21 (Yang and Newsam, 2010): ten random splits with 80 images a class.

    python -m experiments.landuse21 [--data DIR] [--method one|svm|bovw|fused] [--json]

Expect above 97% with the defaults. DIR holds Images/<class>/.
"""

from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, LabelledImages, locate, read_class_folders
from experiments.harness.download import Download


def read(folder: Path) -> LabelledImages:
    return read_class_folders(locate(folder, "Images"))


BENCHMARK = Benchmark(
    name="landuse21",
    title="LandUse-21",
    read=read,
    images=2100,
    short_side=256,
    suffix=".tif",
    paper={"one": 0.9398, "svm": 0.9452, "fused": 0.9471},
    train_per_class=80,
    tfds="uc_merced",
    downloads=[
        Download(
            "http://weegee.vision.ucmerced.edu/datasets/UCMerced_LandUse.zip",
            "06c539ef28703a58fb07bd2837991ac7c48b813b00bb12ac197efd813a18daeb",
        )
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
