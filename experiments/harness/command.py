"""`python -m experiments.NAME`: one method on one benchmark."""

import argparse
import dataclasses
import json
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from experiments.harness import classification, retrieval
from experiments.harness.classification import Classifier
from experiments.harness.datasets import Benchmark, LabelledImages, RetrievalSet, with_distractors
from experiments.harness.options import (
    METHODS,
    check_method,
    choose_splits,
    load_data,
    make_workspace,
    print_images,
    refuse_flags,
    shared_parser,
)
from experiments.harness.outcome import Outcome
from experiments.harness.provenance import provenance
from experiments.harness.report import (
    data_reductions,
    differences_from_paper,
    format_report,
    heading,
    score_numbers,
    score_table,
)
from experiments.harness.retrieval import Retriever
from experiments.harness.saving import TABLES, check_targets, save_result
from experiments.harness.splits import detail_queries
from experiments.harness.words import DEFAULT_WORDS
from experiments.harness.workspace import GRID, Workspace
from one_jax.baselines.bovw import Idf
from one_jax.cli.options import positive_int
from one_jax.cli.running import run_command
from one_jax.errors import InputError, import_extra
from one_jax.settings import DEFAULT_PRESET, SLEM_KINDS, check_choice


def main(benchmark: Benchmark, argv: list[str] | None = None) -> int:
    arguments = parser(benchmark).parse_args(argv)

    def command() -> None:
        if arguments.list_images:
            return print_images(benchmark, arguments)
        report = run(benchmark, arguments)
        return print(json.dumps(report) if arguments.json else format_report(benchmark, report))

    return run_command(command)


def parser(benchmark: Benchmark) -> argparse.ArgumentParser:
    parser = shared_parser(benchmark.name, sys.modules[benchmark.read.__module__].__doc__)
    add = parser.add_argument_group("method").add_argument
    add("--method", choices=METHODS, default="one", help="nearest uses one vector an image")
    add(
        "--baselines",
        nargs="*",
        choices=tuple(dict.fromkeys(classification.BASELINES + retrieval.BASELINES)),
        help="more rows, on one vector an image; without names, all that apply",
    )
    add("--text", action="store_true", help="give class SLEM SigLIP 2, and the classes' names")
    add("--detail-queries", action="store_true", help="search with a ninth of each query")
    add(
        "--verify",
        action=argparse.BooleanOptionalAction,
        help="also search by query windows and verify; the default, but for the paper's preset",
    )
    add("--rerank", choices=SLEM_KINDS, help="re-rank by SLEM; needs --negatives")
    add("--distractors", type=Path, metavar="DIR", help="more images for the database")
    add("--fit-on", type=Path, metavar="DIR", help="other images to fit PCA and codes to")
    add("--words", type=positive_int, default=DEFAULT_WORDS, help="most visual words for bovw")
    add("--idf", choices=get_args(Idf), default="lp", help="the words' weights")
    return parser


def run(benchmark: Benchmark, arguments: argparse.Namespace) -> dict[str, Any]:
    started = time.perf_counter()
    workspace = make_workspace(arguments)
    workspace.check()
    check_targets(arguments.save, TABLES)
    if arguments.baselines is not None:
        import_extra("sklearn", extra="baselines")  # Now, not after describing for an hour.
    data = load_data(benchmark, arguments, workspace)
    check_method(arguments.method, data)
    if isinstance(data, LabelledImages):
        outcome, protocol = _classify(benchmark, data, workspace, arguments)
    else:
        outcome, protocol = _retrieve(benchmark, data, workspace, arguments)
    config = {
        "preset": arguments.preset or DEFAULT_PRESET,
        **dataclasses.asdict(workspace.fitted or workspace.recipe),
        "regions": workspace.region_count,
        "proposals": workspace.proposals,
        "weights": workspace.weights,
        "pq": workspace.quantized,
        "seed": workspace.seed,
        **protocol,
        **outcome.chosen,
    }
    reductions = data_reductions(benchmark, data)
    costs = workspace.costs
    report = {
        "dataset": benchmark.name,
        "metric": benchmark.metric_of(data),
        "method": arguments.method,
        "scored_by": (own := list(outcome.scores)[-1]),
        **outcome.scores[own],
        "scores": outcome.scores,
        "comparisons": outcome.comparisons(workspace.seed),
        "config": config,
        "shrunk": {name: {"from": a, "to": b} for name, (a, b) in workspace.shrunk().items()},
        "reduced_data": reductions,
        "paper": {
            "scores": dict(benchmark.paper),
            "differences": differences_from_paper(benchmark, config, reductions),
        },
        "timings": costs.seconds | {"total": time.perf_counter() - started},
        "memory": costs.peak_bytes | {"index": costs.index_bytes},
        "provenance": provenance(arguments, workspace, data),
    }
    for file in arguments.save:
        caption = "; ".join(heading(benchmark, report))
        save_result(file, report, score_table(benchmark, report), score_numbers(report), caption)
    return report


def _baselines(arguments: argparse.Namespace, known: Sequence[str]) -> Sequence[str]:
    if arguments.baselines is None:
        return ()
    for name in arguments.baselines:
        check_choice("baselines", name, known)
    # GeM pools a backbone's map, which descriptors from elsewhere do not have.
    return arguments.baselines or [n for n in known if n != "gem" or not arguments.descriptors]


def _classify(
    benchmark: Benchmark, data: LabelledImages, workspace: Workspace, arguments: argparse.Namespace
) -> tuple[Outcome, dict[str, Any]]:
    searching = "rerank", "distractors", "negatives", "detail_queries", "verify", "fit_on"
    refuse_flags(arguments, "retrieval", *searching)
    baselines = _baselines(arguments, classification.BASELINES)
    kind, splits = choose_splits(benchmark, data, arguments)
    classifier = Classifier(workspace, data, arguments.words, arguments.idf, arguments.text)
    return classifier.run(arguments.method, splits, baselines), {
        "text": arguments.text,
        "split": kind,
        "splits": len(splits),
        "classes": data.classes,
        "images": len(np.unique(np.concatenate([part for split in splits for part in split]))),
        "train_images": len(splits[0].train),
        "queries": len(splits[0].test),
    }


def _retrieve(
    benchmark: Benchmark, data: RetrievalSet, workspace: Workspace, arguments: argparse.Namespace
) -> tuple[Outcome, dict[str, Any]]:
    refuse_flags(arguments, "classification", "text")
    if arguments.method != "one":
        refuse_flags(arguments, "--method one", "rerank")
    if bool(arguments.rerank) != bool(arguments.negatives):
        raise InputError("SLEM re-ranking needs both --rerank KIND and --negatives DIR; give both")
    plain = arguments.method == "one" and not arguments.rerank and arguments.proposals == GRID
    if not (plain := plain and not arguments.descriptors):
        refuse_flags(arguments, "--method one on the grid, without --rerank", "verify")
    baselines = _baselines(arguments, retrieval.BASELINES)
    verify = plain and (
        arguments.preset != "paper" if arguments.verify is None else arguments.verify
    )
    genuine = len(data.images)
    if details := arguments.detail_queries:
        data = detail_queries(data, arguments.seed)
    mixed = with_distractors(data, arguments.distractors)
    retriever = Retriever(
        workspace,
        mixed,
        genuine,
        benchmark.metric_of(data),
        arguments.words,
        arguments.idf,
        details,
        arguments.fit_on,
    )
    rerank = arguments.rerank, arguments.negatives
    return retriever.run(arguments.method, *rerank, verify, baselines), {
        "fitted_on": retriever.fitted_on,
        "images": len(mixed.images),
        "distractors": len(mixed.images) - genuine,
        "queries": len(data.queries),
        "detail_queries": details,
        "rerank": arguments.rerank,
        "verify": verify,
    }
