"""The benchmarks by name, for the commands that take any of them."""

import importlib

from experiments.harness.datasets import Benchmark, read_class_folders
from one_jax.settings import check_choice

RETRIEVAL = ("holidays", "ukbench", "oxford5k")
CLASSIFICATION = ("flower102", "landuse21", "indoor67", "sun397", "pets37", "birds200")
# A user's own images, with one subfolder a class.
FOLDER = "folder"
NAMES = (*CLASSIFICATION, *RETRIEVAL, FOLDER)


def find_benchmark(name: str) -> Benchmark:
    check_choice("dataset", name, NAMES)
    if name == FOLDER:
        return Benchmark(name=FOLDER, title="a folder of classes", read=read_class_folders)
    return importlib.import_module(f"experiments.{name}").BENCHMARK
