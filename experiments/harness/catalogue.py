"""The benchmarks by name, for the commands that take any of them."""

import importlib

from experiments.harness.datasets import Benchmark
from one_jax.settings import check_choice

RETRIEVAL = ("holidays", "ukbench", "oxford5k", "roxford5k", "rparis6k")
CLASSIFICATION = ("flower102", "landuse21", "indoor67", "sun397", "pets37", "birds200")
FOLDER = "folder"
NAMES = (*CLASSIFICATION, *RETRIEVAL, FOLDER)


def find_benchmark(name: str) -> Benchmark:
    check_choice("dataset", name, NAMES)
    return importlib.import_module(f"experiments.{name}").BENCHMARK
