"""UKBench (Nister and Stewenius, 2006): how many of an object's four photos are in the top four.

    python -m experiments.ukbench [--data DIR] [--method one|bovw|fused] [--json]

DIR holds full/ukbench00000.jpg and so on. Every image is a query,
and counts among its own results. So the PCA is fitted to the queries, unless --fit-on gives others.
"""

from pathlib import Path

import numpy as np

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, Query, RetrievalSet, numbered_images
from experiments.harness.download import Download
from one_jax.errors import InputError

_VIEWS = 4


def read(folder: Path) -> RetrievalSet:
    # The archive also holds thumbnails under the same names.
    root = folder / "full" if (folder / "full").is_dir() else folder
    names, numbers = numbered_images(root, r"ukbench(\d{5})", "ukbench00000.jpg")
    objects, nothing = numbers // _VIEWS, np.zeros(0, int)
    queries = [Query(n, np.flatnonzero(objects == own), nothing) for n, own in enumerate(objects)]
    if short := [names[query.image] for query in queries if len(query.positives) < _VIEWS]:
        raise InputError(
            f"the data set is incomplete: {short[0]} lacks some of its object's {_VIEWS} photos; "
            "unpack the archive again"
        )
    return RetrievalSet([root / name for name in names], names, queries)


BENCHMARK = Benchmark(
    name="ukbench",
    title="UKBench",
    read=read,
    images=10200,
    short_side=480,
    metric="ns_score",
    paper={"one": 3.873, "bovw": 3.134, "fused": 3.887},
    downloads=[Download("https://archive.org/download/ukbench/ukbench.zip")],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
