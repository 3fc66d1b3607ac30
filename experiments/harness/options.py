"""The flags that every experiment takes, and the data and recipe that they select."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from experiments.harness.datasets import Benchmark, LabelledImages, RetrievalSet, Split
from experiments.harness.download import fetch_all
from experiments.harness.feature_file import FeatureFile
from experiments.harness.own_backbone import adopted, import_backbone, names_a_function
from experiments.harness.saving import FIGURES, TABLES
from experiments.harness.splits import (
    as_retrieval,
    every_picture,
    fewer_images,
    fewer_queries,
    random_splits,
    thinned,
)
from experiments.harness.tfds import read_tfds
from experiments.harness.workspace import GRID, SELECTIVE_SEARCH, Workspace
from one_jax.backbone_specs import has_taps
from one_jax.cli.options import add_recipe_flags, positive_int, recipe_overrides
from one_jax.errors import InputError, import_extra, option
from one_jax.io.images import is_path
from one_jax.report.tables import printable
from one_jax.settings import DEFAULT_PRESET, adjusted, check_choice, checkpoint_folder, preset

PAPER_SPLITS = 10
METHODS = "one", "svm", "bovw", "fisher", "fused", "class-slem", "nearest", "names"
_DESCRIBING = (
    "backbone",
    "weights",
    "mode",
    "image_size",
    "precision",
    "layers",
    "rotated_layers",
    "proposals",
)
_PATHS = "data", "negatives", "distractors", "descriptors", "fit_on", "out"


def shared_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        f"python -m experiments.{program}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="the official files; downloaded if not given")
    add("--tfds", action="store_true", help="read DIR, or TFDS's own folder, through TFDS")
    add("--negatives", type=Path, metavar="DIR", help="unrelated images, for SLEM")
    add("--checkpoints", metavar="DIR", help="for caches and models; default: ./checkpoints")
    add("--seed", type=int, default=0, help="of random splits and of training")
    add("--json", action="store_true", help="print one JSON object")
    about = f"also as files: {', '.join(TABLES)}; for a sweep, also {', '.join(FIGURES)}"
    add("--save", type=Path, nargs="+", default=[], metavar="FILE", help=about)

    add_recipe_flags(parser)
    add = parser.add_argument_group("more of the recipe").add_argument
    add("--pq", action="store_true", help="search product-quantised codes")
    add("--global-weight", type=float, help="the global descriptor's share, from 0 to 1")
    add(
        "--proposals",
        default=GRID,
        help=f"{GRID}, {SELECTIVE_SEARCH}, or a JSON file with boxes in pixels for every image, by "
        'its relative path: {"class/name.jpg": [[x0, y0, x1, y1], ...]}',
    )

    own = "--backbone also takes FILE.py:NAME or MODULE:NAME, a function that returns a Backbone."
    add = parser.add_argument_group("your own network", own).add_argument
    add("--descriptors", type=Path, metavar="FILE", help="a .npy, or a .npz of names and vectors")
    add("--list-images", action="store_true", help="only print the images, in a .npy's order")

    add = parser.add_argument_group("protocol").add_argument
    add("--split", choices=("official", "random"), help="random is the paper's")
    add("--splits", type=positive_int, metavar="N", help=f"how many; default: {PAPER_SPLITS}")
    add("--train-per-class", type=positive_int, metavar="N")
    add("--test-per-class", type=positive_int, metavar="N")
    add("--classes", type=positive_int, metavar="N", help="only the first N classes")
    add("--images-per-class", type=positive_int, metavar="N", help="only N images of each class")
    add("--retrieval", action="store_true", help="let one image of each class seek the others")
    add("--queries", type=positive_int, metavar="N", help="only the first N queries' images")
    return parser


def as_arguments(parser: argparse.ArgumentParser, **options: Any) -> argparse.Namespace:
    """Python's keyword arguments, as if they had been given as flags."""
    arguments = parser.parse_args([])
    for name, value in options.items():
        check_choice("option", name, vars(arguments))
        if name == "save":
            value = list(map(Path, [value] if isinstance(value, str | Path) else value))
        setattr(arguments, name, Path(value) if value is not None and name in _PATHS else value)
    return arguments


def make_workspace(
    arguments: argparse.Namespace, defaults: Mapping[str, Any] | None = None
) -> Workspace:
    """`defaults` come between the preset and the flags, and may still shrink to fit the data."""
    overrides = recipe_overrides(arguments)
    if arguments.global_weight is not None:
        shares = "classify_global_weight", "search_global_weight"
        overrides |= dict.fromkeys(shares, arguments.global_weight)
    fixed, network, own = set(overrides), overrides.get("backbone", ""), None
    if arguments.descriptors:
        refuse_flags(arguments, "images that are described here", *_DESCRIBING)
        overrides |= {"backbone": arguments.descriptors.name, "layers": 1}
    elif not isinstance(network, str) or names_a_function(network):
        refuse_flags(arguments, "the published backbones", "weights")
        own = import_backbone(network) if isinstance(network, str) else adopted(network)
        name = network if isinstance(network, str) else own.name
        taps = own.taps if has_taps(name) else ()
        overrides = {"image_size": own.size, **overrides, "backbone": name, "taps": taps}
    if arguments.seed < 0:
        raise InputError(f"{option('seed', arguments.seed)} is negative; use 0 or more")
    return Workspace(
        adjusted(preset(arguments.preset or DEFAULT_PRESET, **(defaults or {})), **overrides),
        fixed=fixed,
        quantized=arguments.pq,
        proposals=arguments.proposals,
        weights=arguments.weights,
        checkpoints=checkpoint_folder(arguments.checkpoints),
        seed=arguments.seed,
        own_backbone=own,
    )


def read_data(benchmark: Benchmark, arguments: argparse.Namespace) -> LabelledImages | RetrievalSet:
    if arguments.tfds:
        return read_tfds(benchmark, arguments.data)
    return benchmark.read(arguments.data or _downloaded(benchmark, arguments.checkpoints))


def print_images(benchmark: Benchmark, arguments: argparse.Namespace) -> None:
    """One a line. A query that is cut has its box after a tab."""
    for name, source, box in every_picture(read_data(benchmark, arguments)):
        corners = "\t" + ",".join(map(str, box)) if box else ""
        print(printable(str(source) if is_path(source) else name) + corners)


def load_data(
    benchmark: Benchmark, arguments: argparse.Namespace, workspace: Workspace
) -> LabelledImages | RetrievalSet:
    """The part of the data that is asked for. The workspace gets any descriptors of it."""
    data = read_data(benchmark, arguments)
    if arguments.descriptors:
        order = [name for name, *_ in every_picture(data)]
        workspace.descriptors = FeatureFile(arguments.descriptors, order)
    if isinstance(data, RetrievalSet):
        by_class = "split", "splits", "train_per_class", "test_per_class", "images_per_class"
        refuse_flags(arguments, "classification", "classes", *by_class)
        return fewer_queries(data, arguments.queries) if arguments.queries else data
    refuse_flags(arguments, "retrieval", "queries")
    data = fewer_images(data, arguments.classes, arguments.images_per_class)
    return as_retrieval(data) if arguments.retrieval else data


def refuse_flags(arguments: argparse.Namespace, purpose: str, *names: str) -> None:
    for name in names:
        if getattr(arguments, name) not in (None, False, GRID):
            raise InputError(f"{option(name)} is only for {purpose}; leave it out")


def check_method(method: str, data: LabelledImages | RetrievalSet) -> None:
    check_choice("method", method, METHODS)
    if method in ("svm", "class-slem", "names") and isinstance(data, RetrievalSet):
        raise InputError(f"{method} needs classes; for retrieval use --method one, bovw or fused")
    if method in ("svm", "bovw", "fisher", "fused"):
        import_extra("sklearn", extra="baselines")  # Now, not after describing for an hour.


def choose_splits(
    benchmark: Benchmark, data: LabelledImages, arguments: argparse.Namespace
) -> tuple[str, list[Split]]:
    """The kind of split, and the splits."""
    prefers_official = data.official and arguments.preset != "paper"
    kind = arguments.split or ("official" if prefers_official else "random")
    train, test, seed = arguments.train_per_class, arguments.test_per_class, arguments.seed
    if kind == "random":
        half = max(1, int(np.bincount(data.labels).min()) // 2)
        return kind, random_splits(
            data.labels,
            train=train or benchmark.train_per_class or half,
            test=test or benchmark.test_per_class,
            count=arguments.splits or PAPER_SPLITS,
            seed=seed,
        )
    if not data.official:
        raise InputError(
            f"this copy of {benchmark.title} has no official split; use {option('split', 'random')}"
        )
    official = data.official[: arguments.splits]
    return kind, [thinned(s, data.labels, train=train, test=test, seed=seed) for s in official]


def _downloaded(benchmark: Benchmark, checkpoints: str | None) -> Path:
    if not benchmark.downloads:
        raise InputError(
            f"no address is known for {benchmark.title}; give its folder with {option('data')}"
        )
    return fetch_all(benchmark.downloads, checkpoint_folder(checkpoints) / "data" / benchmark.name)
