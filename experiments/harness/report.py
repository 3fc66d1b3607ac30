"""A run's result as text, beside the paper's figure and what differs from it."""

from pathlib import Path
from typing import Any

import numpy as np

from experiments.harness.costs import STAGES
from experiments.harness.datasets import Benchmark, LabelledImages, RetrievalSet
from experiments.harness.options import PAPER_SPLITS
from experiments.harness.retrieval import QUERIES
from one_jax.io.images import is_path, read_image
from one_jax.model.recipes import recipe_regions
from one_jax.settings import PRESETS

ROW_TITLES = {
    "global": "global descriptor alone",
    "regions": "pooled regions alone",
    "one": "ONE",
    "class_slem": "class SLEM",
    "nearest": "plain nearest neighbour",
    "names": "names alone",
    "knn": "k nearest neighbours",
    "class_mean": "nearest class mean",
    "linear_probe": "linear probe",
    "gem": "GeM",
    "query_expansion": "query expansion",
    "fisher": "Fisher vector",
    "svm": "linear SVM",
    "bovw": "bag of visual words",
    "fused": "fused with ONE",
    "verified": "ONE, windows, verified",
    "reranked": "ONE, re-ranked by SLEM",
}
_MEASURES = {
    "map_hard": "mAP, Hard",
    "top1": "first right",
    "mean_class_accuracy": "class mean",
    "source_first": "source first",
}
METRIC_TITLES = {"accuracy": "accuracy", "map": "mAP", "ns_score": "N-S score"}
_SAMPLED_IMAGES = 9


def data_reductions(benchmark: Benchmark, data: LabelledImages | RetrievalSet) -> list[str]:
    """The signs that this is not the whole official set, so that its score is not comparable."""
    count, found = len(data.images), []
    if benchmark.images and count < benchmark.images:
        found.append(f"{count:,} of {benchmark.images:,} images")
    sample = [data.images[n] for n in np.linspace(0, count - 1, _SAMPLED_IMAGES).astype(int)]
    side = int(np.median([min(read_image(image, at_least=1).full_size) for image in sample]))
    if side < 0.9 * benchmark.short_side:
        found.append(f"short side {side} px, not {benchmark.short_side} or more")
    suffix = Path(sample[0]).suffix.lower() if is_path(sample[0]) else benchmark.suffix
    if benchmark.images and suffix != benchmark.suffix:
        found.append(f"{suffix} files, not {benchmark.suffix}")
    return found


def differences_from_paper(
    benchmark: Benchmark, config: dict[str, Any], reductions: list[str]
) -> list[str]:
    paper, found = PRESETS["paper"], []
    if config["regions"] is not None:
        if config["backbone"] != paper.backbone:
            found.append(f"backbone {config['backbone']}, not {paper.backbone}")
        else:
            found.append("the given weights" if config["weights"] else "retrained VGG-19 weights")
        ours = f"{config['regions']} {config['mode']} {config['proposals']} regions"
        if ours != (theirs := f"{len(recipe_regions(paper))} {paper.mode} grid regions"):
            found.append(f"{ours}, not {theirs}")
        changed = [
            key for key in ("dim", "whitening", "root") if config[key] != getattr(paper, key)
        ]
        found += [f"{key} {config[key]}, not {getattr(paper, key)}" for key in changed]
    if "split" in config:
        per_class = config["train_images"] / config["classes"]
        protocol = config["split"], config["splits"], per_class
        if protocol != ("random", PAPER_SPLITS, benchmark.train_per_class):
            found.append(
                f"{_split_text(config)} with {per_class:.3g} training images a class, "
                f"not {PAPER_SPLITS} random with {benchmark.train_per_class}"
            )
    if config.get("detail_queries"):
        found.append("queries cut to a ninth")
    if config.get("distractors"):
        found.append(f"{config['distractors']:,} distractors")
    return found + (["reduced data"] if reductions else [])


def format_report(benchmark: Benchmark, report: dict[str, Any]) -> str:
    lines = [*heading(benchmark, report), "", *_score_lines(benchmark, report), ""]
    if benchmark.paper and report["paper"]["differences"]:
        lines += ["This differs from the paper's run in:"]
        lines += [*(f"  {item}" for item in report["paper"]["differences"]), ""]
    return "\n".join([*lines, *_cost_lines(report)])


def heading(benchmark: Benchmark, report: dict[str, Any]) -> list[str]:
    """What was run, and on what."""
    config = report["config"]
    asked = "detail queries" if config.get("detail_queries") else "queries"
    protocol = f"{config['queries']:,} {asked} among {config['images']:,} images"
    if "split" in config:
        sizes = f"{config['train_images']:,} training and {config['queries']:,} test images"
        protocol = f"{_split_text(config)}, {sizes}"
    lines = [f"{benchmark.title}: {protocol}"]
    if report["reduced_data"]:
        lines.append(f"reduced copy: {'; '.join(report['reduced_data'])}")
    if "one" in report["scores"]:
        lines.append(_recipe_text(config))
    elif "class_slem" in report["scores"]:
        lines.append(f"{config['backbone']}, {config['regions']} {config['mode']} regions")
    elif config["regions"]:
        lines.append(f"{config['backbone']}, global descriptor")
    if config.get("text"):
        lines.append("class SLEM also has SigLIP 2, and the classes' names")
    if config["pq"] and "class_slem" in report["scores"]:
        lines.append("PQ changes ONE's rows only: class SLEM does not read the codes")
    if config.get("fitted_on") == QUERIES and report["method"] != "nearest":
        lines.append(f"every image is a query, so models are fitted to {QUERIES}; see --fit-on")
    for name, change in report["shrunk"].items():
        lines.append(f"{name} shrank from {change['from']} to {change['to']} to fit the data")
    return lines


def _split_text(config: dict[str, Any]) -> str:
    count, kind = config["splits"], config["split"]
    return f"{count} {kind} splits" if count > 1 else f"one {kind} split"


def _recipe_text(config: dict[str, Any]) -> str:
    search = f"PQ {config['segments']} x {config['codewords']}" if config["pq"] else "exact search"
    text = f"{config['backbone']}, {config['regions']} {config['mode']} regions"
    return f"{text}, {config['dim']} dimensions, {search}"


def score_table(benchmark: Benchmark, report: dict[str, Any]) -> list[list[str]]:
    """Without the columns that are empty."""
    metric, style = report["metric"], _style(report)
    title = "mAP, Medium" if "map_hard" in report else METRIC_TITLES[metric]
    table = [["", title, "95% margin", *_MEASURES.values(), "paper"]]
    for row, measures in report["scores"].items():
        values = (
            measures[metric],
            measures["margin"] or None,
            *map(measures.get, _MEASURES),
            None if "source_first" in measures else benchmark.paper.get(row),
        )
        table.append([ROW_TITLES[row], *("" if v is None else style.format(v) for v in values)])
    columns = [n for n in range(len(table[0])) if any(row[n] for row in table[1:])]
    return [[row[n] for n in columns] for row in table]


def score_numbers(report: dict[str, Any]) -> list[list[Any]]:
    names = [name for name, v in report["scores"][report["scored_by"]].items() if np.isscalar(v)]
    rows = report["scores"].items()
    return [["method", *names], *([row, *map(measures.get, names)] for row, measures in rows)]


def _style(report: dict[str, Any]) -> str:
    return "{:.2%}" if report["metric"] == "accuracy" else "{:.3f}"


def _score_lines(benchmark: Benchmark, report: dict[str, Any]) -> list[str]:
    table, signed = score_table(benchmark, report), _style(report).replace(":", ":+").format
    lines = [(f"{name:24}" + "".join(f"{c:>14}" for c in cells)).rstrip() for name, *cells in table]
    if report["comparisons"]:
        lines += [
            "",
            f"The lead of {ROW_TITLES[report['scored_by']]}, by a 95% paired bootstrap, over:",
        ]
    for row, lead in report["comparisons"].items():
        interval = f"{signed(lead['low'])} to {signed(lead['high'])}"
        lines.append(f"  {ROW_TITLES[row]:26}{signed(lead['difference']):>10}  ({interval})")
    return lines


def _cost_lines(report: dict[str, Any]) -> list[str]:
    config, seconds, memory = report["config"], report["timings"], report["memory"]
    splits = config.get("splits", 1)
    indexed = config.get("train_images", config["images"]) * splits
    units = {
        "describe": (config["images"], "an image"),
        "fit": (splits, "a fit"),
        "quantise": (indexed, "an image"),
        "query": (config["queries"] * splits, "a query"),
    }
    lines = []
    for stage in STAGES:
        count, unit = units[stage]
        each = f"{seconds[stage] / count:.4f} s {unit}"
        lines.append(
            f"{stage:9}{seconds[stage]:9.1f} s  {each:22}peak {memory[stage] / 1e9:.2f} GB"
        )
    return [*lines, f"index    {memory['index'] / 1e6:9.1f} MB"]
