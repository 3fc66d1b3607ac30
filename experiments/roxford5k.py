"""Revisited Oxford (Radenovic et al., 2018): mAP on Medium and on Hard, with cropped queries.

    python -m experiments.roxford5k [--data DIR] [--method one|bovw|fused] [--distractors DIR]

No score has been measured. DIR holds gnd_roxford5k.pkl and the images, in subfolders or not.
"""

from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, RetrievalSet
from experiments.harness.download import Download
from experiments.harness.revisited import ground_truth, read_revisited

_SITE = "https://www.robots.ox.ac.uk/~vgg/data/oxbuildings"


def read(folder: Path) -> RetrievalSet:
    return read_revisited(folder, "roxford5k")


BENCHMARK = Benchmark(
    name="roxford5k",
    title="Revisited Oxford",
    read=read,
    images=4993,
    short_side=600,
    metric="map",
    downloads=[ground_truth("roxford5k"), Download(f"{_SITE}/oxbuild_images-v1.tgz")],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
