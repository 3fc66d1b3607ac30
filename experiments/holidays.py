"""INRIA Holidays (Jegou, Douze and Schmid, 2008): mAP, with the query left out of its ranking.

    python -m experiments.holidays [--data DIR] [--method one|bovw|fused] [--detail-queries]

Expect an mAP above 0.91 on the first 150 scenes. DIR holds jpg/100000.jpg and so on. Photos are
turned as their EXIF orientation says, and never by hand.
"""

from pathlib import Path

import numpy as np

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, Query, RetrievalSet, numbered_images
from experiments.harness.download import Download
from one_jax.errors import InputError


def read(folder: Path) -> RetrievalSet:
    names, numbers = numbered_images(folder, r"(\d{6})", "100000.jpg")
    queries = []
    for scene in np.unique(numbers // 100):
        members = np.flatnonzero(numbers // 100 == scene)
        first = members[numbers[members] % 100 == 0]
        if not len(first) or len(members) < 2:
            raise InputError(
                f"the data set is incomplete: {folder} needs {scene}00.jpg and another photo of "
                "that scene; unpack both archives again"
            )
        queries.append(Query(int(first[0]), np.setdiff1d(members, first), ignored=first))
    return RetrievalSet([folder / name for name in names], names, queries)


BENCHMARK = Benchmark(
    name="holidays",
    title="Holidays",
    read=read,
    images=1491,
    short_side=1000,
    metric="map",
    paper={"one": 0.887, "bovw": 0.518, "fused": 0.899},
    downloads=[
        Download(f"ftp://ftp.inrialpes.fr/pub/lear/douze/data/jpg{part}.tar.gz") for part in (1, 2)
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
