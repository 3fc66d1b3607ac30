"""The SLEM slides' table: eleven rows for each base feature.

    python -m experiments.slem --data DIR --negatives DIR [--features vlad spoc netvlad FILE.npz]

alexnet=FILE and netvlad=FILE take weights in safetensors; netvlad alone is untrained.
Each row's lambda and gamma are chosen on images that are not test queries.
"""

import argparse
import json
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from experiments.harness.catalogue import FOLDER, RETRIEVAL, find_benchmark
from experiments.harness.datasets import (
    Benchmark,
    LabelledImages,
    Query,
    RetrievalSet,
    with_distractors,
)
from experiments.harness.features import (
    BUILT_IN,
    WITH_WEIGHTS,
    Named,
    base_features,
    check_feature,
    compacted,
    feature_title,
)
from experiments.harness.intervals import margin, paired_bootstrap, query_groups
from experiments.harness.negatives import MAX_NEGATIVES, read_negatives
from experiments.harness.options import load_data, make_workspace, print_images, shared_parser
from experiments.harness.provenance import provenance
from experiments.harness.report import data_reductions
from experiments.harness.saving import TABLES, check_targets, markdown_table, save_result
from experiments.harness.scoring import query_scores, ranking_depth
from experiments.harness.slides import SLIDES, Setting, Table
from experiments.harness.splits import as_retrieval, query_images, query_names, validation_set
from one_jax.cli.options import positive_int
from one_jax.cli.running import run_command
from one_jax.engine.kernel_slem import LowRank
from one_jax.progress import track

_MARKS = {
    "roxford5k": "gnd_roxford5k.pkl",
    "rparis6k": "gnd_rparis6k.pkl",
    "oxford5k": "*_query.txt",
    "ukbench": "ukbench00000.*",
}


class _Choice(NamedTuple):
    """A row's best setting so far by `merit`, its score on the images that are not queries."""

    merit: float
    setting: Setting
    scores: np.ndarray
    seconds: float


def main(argv: list[str] | None = None) -> int:
    parser = shared_parser("slem", __doc__)
    add = parser.add_argument_group("table").add_argument
    add("--dataset", choices=(*RETRIEVAL, FOLDER), help="default: by the files in DIR")
    add(
        "--features",
        nargs="+",
        default=["global"],
        help=f"{', '.join(BUILT_IN + WITH_WEIGHTS)} or FILE.npz",
    )
    add("--distractors", type=Path, metavar="DIR", help="more images for the database")
    add("--low-rank", choices=get_args(LowRank), default="kpca", help="for ranks 16 and 32")
    add("--max-negatives", type=positive_int, default=MAX_NEGATIVES, metavar="N")
    arguments = parser.parse_args(argv)

    def command() -> None:
        if arguments.list_images:
            return print_images(_benchmark(arguments), arguments)
        report = run(arguments)
        return print(json.dumps(report) if arguments.json else _as_text(report))

    return run_command(command)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    benchmark, workspace = _benchmark(arguments), make_workspace(arguments)
    loaded = load_data(benchmark, arguments, workspace)
    workspace.check()
    check_targets(arguments.save, TABLES)
    for kind in arguments.features:
        check_feature(kind)
    genuine = as_retrieval(loaded) if isinstance(loaded, LabelledImages) else loaded
    data = with_distractors(genuine, arguments.distractors)
    metric = benchmark.metric_of(data)
    negatives = Named(*read_negatives(arguments.negatives, genuine.images, arguments.max_negatives))
    cut = Named(query_images(data, data.queries), query_names(data, data.queries))
    columns = {}
    for kind in arguments.features:
        outside, database, queries = compacted(
            *base_features(kind, workspace, negatives, Named(data.images, data.names), cut)
        )
        table = Table(outside, database, arguments.low_rank)
        columns[feature_title(kind)] = _column(table, data, database, queries, metric)
    report = {
        "dataset": benchmark.name,
        "metric": metric,
        "features": columns,
        "reduced_data": data_reductions(benchmark, genuine),
        "config": {
            "backbone": workspace.recipe.backbone,
            "images": len(data.images),
            "queries": len(data.queries),
            "validation_queries": len(validation_set(data).queries),
            "negatives": len(negatives.names),
            "low_rank": arguments.low_rank,
        },
        "provenance": provenance(arguments, workspace, data),
    }
    numbers = [["feature", "method", metric, "margin", "seconds"]] + [
        [kind, name, row[metric], row["margin"], row["seconds"]]
        for kind, column in columns.items()
        for name, row in column.items()
    ]
    for file in arguments.save:
        save_result(file, report, _table(report), numbers, "; ".join(_notes(report)))
    return report


def _column(
    table: Table, data: RetrievalSet, database: np.ndarray, queries: np.ndarray, metric: str
) -> dict[str, Any]:
    def scorer(vectors: np.ndarray, asked: Sequence[Query]) -> Callable[[Any], np.ndarray]:
        rank, depth = table.ranker(vectors), ranking_depth(metric)
        return lambda stages: query_scores(metric, rank(stages).ids[:, :depth], asked)

    validation, test = validation_set(data).queries, scorer(queries, data.queries)
    validate = scorer(database[[q.image for q in validation]], validation) if validation else None
    chosen: dict[str, _Choice] = {}
    trials = [
        (name, stages, setting, len(settings) > 1)
        for settings, rows in table
        for setting in (settings if validate else settings[:1])
        for name, stages in rows.items()
    ]
    for name, stages, setting, is_chosen in track(
        trials, len(trials), "solving", show=True, unit="setting"
    ):
        rerankers = stages(setting)
        merit = validate(rerankers).mean() if validate and is_chosen else 0
        # The test is run now, while the fit is at hand. Its score has no say in the choice.
        if name not in chosen or merit > chosen[name].merit:
            started, found = time.perf_counter(), test(rerankers)
            seconds = time.perf_counter() - started + table.fit_seconds
            chosen[name] = _Choice(merit, setting, found, seconds)
    groups = query_groups(data.queries)
    return {
        name: {
            metric: float(found.mean()),
            "margin": margin(found, groups),
            **setting,
            "seconds": seconds,
            "lead": paired_bootstrap(found, chosen["Baseline"].scores, groups, 0),
        }
        for name, (_, setting, found, seconds) in chosen.items()
    }


def _benchmark(arguments: argparse.Namespace) -> Benchmark:
    folder = arguments.data
    found = (name for name, glob in _MARKS.items() if folder and any(folder.rglob(glob)))
    return find_benchmark(arguments.dataset or next(found, "holidays"))


def _as_text(report: dict[str, Any]) -> str:
    return "\n".join([*_notes(report), "", markdown_table(_table(report))])


def _table(report: dict[str, Any]) -> list[list[str]]:
    """With the slides' column beside each feature that they have, or else their SPoC."""
    metric, columns = report["metric"], report["features"]
    style = "{:.3f}" if metric == "ns_score" else "{:.1%}"
    table = [["", *columns]]
    for name in next(iter(columns.values())):
        cells = (style.format(column[name][metric]).rstrip("%") for column in columns.values())
        table.append([name, *cells])
    slides, ours = SLIDES.get(report["dataset"], {}), {re.split("[ =]", c)[0] for c in columns}
    for feature in [name for name in slides if name.lower() in ours] or slides.keys() & {"SPoC"}:
        for row, cell in zip(table, (f"slides, {feature}", *slides[feature]), strict=True):
            row.append(str(cell))
    return table


def _notes(report: dict[str, Any]) -> list[str]:
    config = report["config"]
    tuning = f"settings chosen on {config['validation_queries']} images that are not test queries"
    return [
        f"{report['dataset']} {report['metric']}: {config['queries']} queries, {config['images']} "
        f"images, {config['negatives']} negatives, backbone {config['backbone']}",
        tuning if config["validation_queries"] else "default settings: no images to choose them on",
        *(f"reduced copy: {reduction}" for reduction in report["reduced_data"]),
    ]


if __name__ == "__main__":
    raise SystemExit(main())
