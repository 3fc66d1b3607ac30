"""Revisited Paris (Radenovic et al., 2018): mAP on Medium and on Hard, with cropped queries.

    python -m experiments.rparis6k [--data DIR] [--method one|bovw|fused] [--distractors DIR]

No score has been measured. DIR holds gnd_rparis6k.pkl and the images, in subfolders or not.
"""

from pathlib import Path

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, RetrievalSet
from experiments.harness.download import Download
from experiments.harness.revisited import ground_truth, read_revisited

_SITE = "https://www.robots.ox.ac.uk/~vgg/data/parisbuildings"


def read(folder: Path) -> RetrievalSet:
    return read_revisited(folder, "rparis6k")


BENCHMARK = Benchmark(
    name="rparis6k",
    title="Revisited Paris",
    read=read,
    images=6322,
    short_side=600,
    metric="map",
    downloads=[ground_truth("rparis6k"), *(Download(f"{_SITE}/paris_{n}-v1.tgz") for n in (1, 2))],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
