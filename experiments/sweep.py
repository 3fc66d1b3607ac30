"""Ablations: score every combination of some settings, with the images described once.

    python -m experiments.sweep table1 --dataset holidays --data DIR
    python -m experiments.sweep --data MY_CLASSES --vary layers 1 2 3 --vary dim 64 128
    python -m experiments.sweep --data MY_CLASSES --vary train-per-class 1 2 5 10

The named sweeps are the paper's Table 1 and Figures 3 to 6. An interrupted sweep resumes.
From Python:

    from experiments.sweep import sweep
    sweep("MY_CLASSES", {"layers": [1, 2, 3], "dim": [64, 128]}, splits=3)
"""

import argparse
import dataclasses
import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.ablation.axes import NAMED, PARSERS, Cell, list_cells
from experiments.ablation.cells import Scorer
from experiments.ablation.results import SweepResult, score_title
from experiments.harness.catalogue import FOLDER, NAMES, find_benchmark
from experiments.harness.datasets import LabelledImages, Split
from experiments.harness.intervals import margin, paired_bootstrap, query_groups, unpaired_bootstrap
from experiments.harness.options import (
    METHODS,
    as_arguments,
    choose_splits,
    load_data,
    make_workspace,
    print_images,
    shared_parser,
)
from experiments.harness.provenance import provenance
from experiments.harness.report import ROW_TITLES, data_reductions
from experiments.harness.saving import FIGURES, TABLES, check_targets
from experiments.harness.splits import fits_on_queries
from one_jax.cli.running import run_command
from one_jax.errors import InputError, import_extra, option
from one_jax.progress import track
from one_jax.settings import check_choice

log = logging.getLogger("experiments.sweep")


def sweep(
    data: str | os.PathLike[str] | None,
    axes: str | Mapping[str, Sequence[Any]],
    **options: Any,
) -> SweepResult:
    """Run a sweep.

    Args:
        data: a folder with one subfolder a class or, with `dataset=`, a benchmark's folder.
        axes: the name of one of the paper's sweeps, or the values that each setting takes.
        options: the command's flags, as in `dataset="holidays"`, `pq=True` or `out="sweeps"`.
            Files are written only if `out` or `save` is given. `backbone` may also be a `Backbone`,
            or a pair of a function `(params, pixels)` and its parameters.
    """
    arguments = as_arguments(_parser(), **{"out": None, "data": data, **options})
    if isinstance(axes, str):
        arguments.name = axes
    return _run(arguments, {} if isinstance(axes, str) else axes)


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)

    def command() -> None:
        if arguments.list_images:
            return print_images(find_benchmark(arguments.dataset), arguments)
        axes = {name.replace("-", "_"): values for name, *values in arguments.vary}
        result = _run(arguments, axes)
        return print(
            json.dumps(dataclasses.asdict(result)) if arguments.json else result.markdown()
        )

    return run_command(command)


def _parser() -> argparse.ArgumentParser:
    parser = shared_parser("sweep", __doc__)
    add = parser.add_argument_group("sweep").add_argument
    add("name", nargs="?", choices=NAMED, help="one of the paper's sweeps")
    add(
        "--vary",
        nargs="+",
        action="append",
        default=[],
        metavar=("AXIS", "VALUE"),
        help=f"an axis and its values; one of: {', '.join(PARSERS)}. "
        "A value of taps is none, or shares with commas, as in 0.5,0.67",
    )
    add("--method", choices=METHODS, help="what scores the cells; the caption names it")
    add("--dataset", choices=NAMES, default=FOLDER, help="default: one subfolder of DIR a class")
    add("--out", type=Path, default=Path("sweeps"), metavar="DIR", help="default: ./sweeps")
    return parser


def _run(arguments: argparse.Namespace, axes: Mapping[str, Sequence[Any]]) -> SweepResult:
    if arguments.out:
        import_extra("matplotlib", extra="plots")  # Now, not after the work.
    check_targets(arguments.save, TABLES + FIGURES)
    if arguments.name:
        check_choice("sweep", arguments.name, NAMED)
        axes = {**NAMED[arguments.name].axes, **axes}
    workspace = make_workspace(arguments, NAMED[arguments.name].settings if arguments.name else {})
    cells, benchmark = list_cells(axes, workspace.recipe.layers), find_benchmark(arguments.dataset)
    data = load_data(benchmark, arguments, workspace)
    reductions, metric = data_reductions(benchmark, data), benchmark.metric_of(data)
    groups = None if isinstance(data, LabelledImages) else query_groups(data.queries)

    def splits_of(cell: Cell) -> list[Split]:
        if not isinstance(data, LabelledImages):
            return []
        train = cell.get("train_per_class", arguments.train_per_class)
        flags = argparse.Namespace(**vars(arguments) | {"train_per_class": train})
        return choose_splits(benchmark, data, flags)[1]

    scorer = Scorer(workspace, data, splits_of, metric, arguments.negatives, arguments.method)
    if arguments.class_slem and "class-slem" not in map(scorer.method_of, cells):
        log.warning("to score by class SLEM, use %s", option("method", "class-slem"))
    scored = scorer.scores(cells)
    found = list(track(scored, len(cells), "sweeping", show=True, unit="cell"))
    found.sort(key=lambda pair: cells.index(pair[0]))
    if not (kept := [(cell, values) for cell, values in found if values is not None]):
        raise InputError("the data is too small for every cell; use smaller sizes or more images")
    rows = [c | {"score": float(v.mean()), "margin": margin(v, groups)} for c, v in kept]
    splits, first = splits_of(kept[0][0]), kept[0][1]
    # More training images of one random split leave other images to test on.
    leads = [
        unpaired_bootstrap(values, first, workspace.seed)
        if len(splits) == 1 and not np.array_equal(splits_of(cell)[0].test, splits[0].test)
        else paired_bootstrap(values, first, groups, workspace.seed)
        for cell, values in kept
    ]
    methods = dict.fromkeys(ROW_TITLES[scorer.method_of(c).replace("-", "_")] for c, _ in kept)
    score = f"{score_title(metric)} by {' or '.join(methods)}"
    recipe = workspace.recipe
    held = [getattr(recipe, name) for name in ("backbone", "mode") if name not in axes]
    over = f"{len(splits)} splits" if len(splits) > 1 else "queries"
    caption = f"{benchmark.title}: {', '.join([score, *held])}; 95% intervals over {over}"
    reduced = f"; reduced copy ({'; '.join(reductions)})" if reductions else ""
    fitted = "; fitted to the queries" if fits_on_queries(data) else ""
    result = SweepResult(
        list(axes),
        rows,
        metric,
        caption + reduced + fitted,
        leads,
        provenance(arguments, workspace, data),
    )
    for file in arguments.save:
        result.save(file)
    if arguments.out:
        files = result.write(arguments.out, f"{benchmark.name}-{arguments.name or '-'.join(axes)}")
        log.info("wrote %s", files[0].with_suffix(".*"))
    return result


if __name__ == "__main__":
    raise SystemExit(main())
