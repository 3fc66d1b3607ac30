"""Count how often a rounded scan, once rescored, ranks otherwise than a scan in float32.

    python -m benchmarks.rounding --data DIR [--queries N] [--json]

The gallery is Holidays and UKBench, whose views of one scene lie close together. Each query is one
of them, left out. Every image is scanned, so that the shortlist plays no part.
"""

import argparse
import functools
from typing import Any

import numpy as np

import one_jax as oj
from benchmarks import timing
from benchmarks.large_gallery import TOP
from benchmarks.photographs import add_data_flag, required_data

_EXACT = {"adc": "decode", "precision": "float32"}
_ROUNDED: dict[str, tuple[bool, Any]] = {
    "int8": (False, {}),
    "bfloat16": (False, {"precision": "bfloat16"}),
    "tables of bytes": (True, {"adc": "bytes"}),
}


def measure(options: argparse.Namespace) -> dict[str, Any]:
    data, recipe = required_data(options), oj.preset()
    files = sorted([*data.glob("holidays/jpg/*"), *data.glob("ukbench/full/*")])
    backbone, regions = oj.recipe_backbone(recipe), oj.recipe_regions(recipe)
    gallery = oj.describe_cached(backbone, files, regions, progress=True)[:]
    asked = np.random.default_rng(0).permutation(len(files))[: options.queries]
    indexes = {coded: oj.fit_model(gallery, quantize=coded).index for coded in (False, True)}

    def ranked(coded: bool, **how: Any) -> np.ndarray:
        # One at a time, since a batch rescores what any of its queries needs.
        ask: Any = functools.partial(oj.search, top_k=TOP, exhaustive=True, **how)
        return np.array([ask(indexes[coded], gallery[own], leave_out=own).ids for own in asked])

    exact = {coded: ranked(coded, **_EXACT) for coded in indexes}
    changed = {
        name: int((ranked(coded, **how) != exact[coded]).any(axis=1).sum())
        for name, (coded, how) in _ROUNDED.items()
    }
    return {"images": len(files), "queries": len(asked), "with another top ten": changed}


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--queries", type=timing.positive, default=500)
    timing.run_benchmark(measure, parser.parse_args())
