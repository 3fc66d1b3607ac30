"""Ablations: score every combination of some settings, with the images described once.

    python -m experiments.sweep table1 --dataset holidays --data DIR
    python -m experiments.sweep --data MY_CLASSES --vary layers 1 2 3 --vary dim 64 128

The named sweeps are the paper's Table 1 and Figures 3 to 6. An interrupted sweep resumes.
From Python:

    from experiments.sweep import sweep
    sweep("MY_CLASSES", {"layers": [1, 2, 3], "dim": [64, 128]}, splits=3)
"""

import argparse
import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.ablation.axes import NAMED, PARSERS, list_cells
from experiments.ablation.cells import Scorer
from experiments.ablation.results import SweepResult
from experiments.harness.catalogue import FOLDER, NAMES, find_benchmark
from experiments.harness.datasets import LabelledImages
from experiments.harness.options import choose_splits, load_data, make_workspace, shared_parser
from experiments.harness.report import data_reductions
from experiments.harness.scoring import margin
from experiments.harness.splits import as_retrieval
from one_jax.cli.running import run_command
from one_jax.errors import InputError, import_extra
from one_jax.progress import track
from one_jax.settings import check_choice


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
            Files are written only if `out` is given.
    """
    arguments = _parser().parse_args([])
    arguments.out, arguments.data = None, None if data is None else Path(data)
    for name, value in options.items():
        check_choice("option", name, vars(arguments))
        setattr(arguments, name, Path(value) if name in ("negatives", "out") else value)
    if isinstance(axes, str):
        arguments.name = axes
    return _run(arguments, {} if isinstance(axes, str) else axes)


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)

    def command() -> None:
        axes = {name.replace("-", "_"): values for name, *values in arguments.vary}
        result = _run(arguments, axes)
        print(json.dumps(dataclasses.asdict(result)) if arguments.json else result.markdown())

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
        help=f"an axis and its values; one of: {', '.join(PARSERS)}",
    )
    add("--dataset", choices=NAMES, default=FOLDER, help="default: one subfolder of DIR a class")
    add("--retrieval", action="store_true", help="let one image of each class seek the others")
    add("--out", type=Path, default=Path("sweeps"), metavar="DIR", help="default: ./sweeps")
    return parser


def _run(arguments: argparse.Namespace, axes: Mapping[str, Sequence[Any]]) -> SweepResult:
    if arguments.out:
        import_extra("matplotlib", extra="plots")  # Now, not after the work.
    if arguments.name:
        check_choice("sweep", arguments.name, NAMED)
        axes = {**NAMED[arguments.name].axes, **axes}
    workspace = make_workspace(arguments, NAMED[arguments.name].settings if arguments.name else {})
    cells, benchmark = list_cells(axes, workspace.recipe.layers), find_benchmark(arguments.dataset)
    data = load_data(benchmark, arguments)
    reductions, metric, splits = data_reductions(benchmark, data), benchmark.metric, []
    if isinstance(data, LabelledImages) and arguments.retrieval:
        data, metric = as_retrieval(data), "map"
    if isinstance(data, LabelledImages):
        splits = choose_splits(benchmark, data, arguments)[1]
    scored = Scorer(workspace, data, splits, metric, arguments.negatives).scores(cells)
    found = list(track(scored, len(cells), "sweeping", show=True, unit="cell"))
    found.sort(key=lambda pair: cells.index(pair[0]))
    rows = [
        cell | {"score": float(values.mean()), "margin": margin(values)}
        for cell, values in found
        if values is not None
    ]
    if not rows:
        raise InputError("the data is too small for every cell; use smaller sizes or more images")
    recipe = workspace.recipe
    held = [getattr(recipe, name) for name in ("backbone", "mode") if name not in axes]
    over = f"{len(splits)} splits" if len(splits) > 1 else "queries"
    caption = f"{benchmark.title}: {', '.join([metric, *held])}; 95% intervals over {over}"
    reduced = f"; reduced copy ({'; '.join(reductions)})" if reductions else ""
    result = SweepResult(list(axes), rows, metric, caption + reduced)
    if arguments.out:
        result.write(arguments.out, f"{benchmark.name}-{arguments.name or '-'.join(axes)}")
    return result


if __name__ == "__main__":
    raise SystemExit(main())
