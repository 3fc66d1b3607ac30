"""The SLEM slides' table: eleven rows for each base feature.

    python -m experiments.slem --data DIR --negatives DIR [--features global spoc vlad FILE.npz]

Each row's lambda and gamma are chosen on images that are not test queries.
"""

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from experiments.harness.catalogue import FOLDER, RETRIEVAL, find_benchmark
from experiments.harness.datasets import LabelledImages, Query, RetrievalSet, with_distractors
from experiments.harness.features import BUILT_IN, FeatureFile, Named, base_features
from experiments.harness.negatives import MAX_NEGATIVES, read_negatives
from experiments.harness.options import load_data, make_workspace, shared_parser
from experiments.harness.report import data_reductions, markdown_table
from experiments.harness.scoring import margin, query_scores, ranking_depth
from experiments.harness.slides import Table
from experiments.harness.splits import as_retrieval, query_images, query_names, validation_set
from one_jax.cli.options import positive_int
from one_jax.cli.running import run_command
from one_jax.engine.kernel_slem import LowRank
from one_jax.progress import track

_ROW_COUNT = 11
# The slides' Holidays and Oxford5k columns for SPoC, the feature that is nearest to ours.
_SLIDES_SPOC = {
    "holidays": (76.5, 81.7, 82.2, 84.0, 82.3, 80.3, 81.7, 86.2, 82.3, 82.4, 86.3),
    "oxford5k": (54.4, 63.7, 62.2, 62.1, 64.1, 63.0, 63.1, 64.9, 63.6, 63.6, 64.8),
}


def main(argv: list[str] | None = None) -> int:
    parser = shared_parser("slem", __doc__)
    add = parser.add_argument_group("table").add_argument
    add("--dataset", choices=(*RETRIEVAL, FOLDER), help="default: by the files in DIR")
    add("--features", nargs="+", default=["global"], help=f"{', '.join(BUILT_IN)} or FILE.npz")
    add("--distractors", type=Path, metavar="DIR", help="more images for the database")
    add("--low-rank", choices=get_args(LowRank), default="kpca", help="for ranks 16 and 32")
    add("--max-negatives", type=positive_int, default=MAX_NEGATIVES, metavar="N")
    arguments = parser.parse_args(argv)

    def command() -> None:
        report = run(arguments)
        print(json.dumps(report) if arguments.json else _as_text(report))

    return run_command(command)


def run(arguments: argparse.Namespace) -> dict[str, Any]:
    benchmark = find_benchmark(arguments.dataset or _recognise(arguments.data))
    workspace, loaded = make_workspace(arguments), load_data(benchmark, arguments)
    workspace.check()
    for kind in set(arguments.features) - set(BUILT_IN):
        FeatureFile(Path(kind))  # A bad file is refused now, not after the other columns.
    genuine = as_retrieval(loaded) if isinstance(loaded, LabelledImages) else loaded
    data = with_distractors(genuine, arguments.distractors)
    metric = "map" if benchmark.metric == "accuracy" else benchmark.metric
    negatives = Named(*read_negatives(arguments.negatives, genuine.images, arguments.max_negatives))
    cut = Named(query_images(data, data.queries), query_names(data, data.queries))
    columns = {}
    for kind in arguments.features:
        outside, database, queries = base_features(
            kind, workspace, negatives, Named(data.images, data.names), cut
        )
        table = Table(outside, database, arguments.low_rank)
        columns[kind] = _column(table, data, database, queries, metric)
    return {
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
    }


def _column(
    table: Table, data: RetrievalSet, database: np.ndarray, queries: np.ndarray, metric: str
) -> dict[str, Any]:
    def scorer(vectors: np.ndarray, asked: Sequence[Query]) -> Callable[[Any], np.ndarray]:
        rank, depth = table.ranker(vectors), ranking_depth(metric)
        return lambda stages: query_scores(metric, rank(stages).ids[:, :depth], asked)

    validation, test, column = validation_set(data).queries, scorer(queries, data.queries), {}
    validate = scorer(database[[q.image for q in validation]], validation) if validation else None
    for name, settings, stages in track(table, _ROW_COUNT, "solving", show=True, unit="row"):
        setting = settings[0]
        if validate and len(settings) > 1:
            setting = settings[int(np.argmax([validate(stages(s)).mean() for s in settings]))]
        found = test(stages(setting))
        column[name] = {metric: float(found.mean()), "margin": margin(found), **setting}
    return column


def _recognise(folder: Path | None) -> str:
    marks = {"oxford5k": "*_query.txt", "ukbench": "ukbench00000.*"}
    found = (name for name, glob in marks.items() if folder and any(folder.rglob(glob)))
    return next(found, "holidays")


def _as_text(report: dict[str, Any]) -> str:
    metric, columns, config = report["metric"], report["features"], report["config"]
    style = "{:.3f}" if metric == "ns_score" else "{:.1%}"
    table = [["", *columns]]
    for name in next(iter(columns.values())):
        cells = (style.format(column[name][metric]).rstrip("%") for column in columns.values())
        table.append([name, *cells])
    if slides := _SLIDES_SPOC.get(report["dataset"]):
        for row, cell in zip(table, ("slides, SPoC", *slides), strict=True):
            row.append(str(cell))
    tuning = f"settings chosen on {config['validation_queries']} images that are not test queries"
    notes = [
        f"{report['dataset']} {metric}: {config['queries']} queries, {config['images']} images, "
        f"{config['negatives']} negatives, backbone {config['backbone']}",
        tuning if config["validation_queries"] else "default settings: no images to choose them on",
        *(f"reduced copy: {reduction}" for reduction in report["reduced_data"]),
    ]
    return "\n".join([*notes, "", markdown_table(table)])


if __name__ == "__main__":
    raise SystemExit(main())
