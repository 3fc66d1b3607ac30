"""A run's result as text, beside the paper's figure and what differs from it."""

from pathlib import Path
from typing import Any

import numpy as np

from experiments.harness.costs import STAGES
from experiments.harness.datasets import Benchmark, LabelledImages, RetrievalSet
from experiments.harness.options import PAPER_SPLITS
from one_jax.io.images import is_path, read_image
from one_jax.model.recipes import recipe_regions
from one_jax.settings import PRESETS

_ROWS = {
    "global": "global descriptor alone",
    "regions": "pooled regions alone",
    "one": "ONE",
    "class_slem": "class SLEM",
    "nearest": "plain nearest neighbour",
    "svm": "linear SVM",
    "bovw": "bag of visual words",
    "fused": "fused with ONE",
    "verified": "ONE, windows, verified",
    "reranked": "ONE, re-ranked by SLEM",
}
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
    elif "bovw" not in report["scores"]:
        lines.append(f"{config['backbone']}, global descriptor")
    if config["pq"] and "class_slem" in report["scores"]:
        lines.append("PQ changes ONE's rows only: class SLEM does not read the codes")
    for name, change in report["shrunk"].items():
        lines.append(f"{name} shrank from {change['from']} to {change['to']} to fit the data")
    lines += ["", *_score_lines(benchmark, report["scores"]), ""]
    if benchmark.paper and report["paper"]["differences"]:
        lines += ["This differs from the paper's run in:"]
        lines += [*(f"  {item}" for item in report["paper"]["differences"]), ""]
    return "\n".join([*lines, *_cost_lines(report)])


def _split_text(config: dict[str, Any]) -> str:
    count, kind = config["splits"], config["split"]
    return f"{count} {kind} splits" if count > 1 else f"one {kind} split"


def _recipe_text(config: dict[str, Any]) -> str:
    search = f"PQ {config['segments']} x {config['codewords']}" if config["pq"] else "exact search"
    text = f"{config['backbone']}, {config['regions']} {config['mode']} regions"
    return f"{text}, {config['dim']} dimensions, {search}"


def _score_lines(benchmark: Benchmark, scores: dict[str, dict[str, Any]]) -> list[str]:
    classifies = benchmark.metric == "accuracy"
    style = "{:.2%}" if classifies else "{:.3f}"
    title = {"accuracy": "accuracy", "map": "mAP", "ns_score": "N-S score"}[benchmark.metric]
    table = [["", title, "95% margin", "class mean", "source first", "paper"]]
    for row, measures in scores.items():
        values = (
            measures[benchmark.metric],
            measures["margin"] or None,
            measures.get("mean_class_accuracy"),
            measures.get("source_first"),
            None if "source_first" in measures else benchmark.paper.get(row),
        )
        table.append([_ROWS[row], *("" if v is None else style.format(v) for v in values)])
    columns = [n for n in range(1, len(table[0])) if any(row[n] for row in table[1:])]
    return [(f"{row[0]:24}" + "".join(f"{row[n]:>14}" for n in columns)).rstrip() for row in table]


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


def markdown_table(rows: list[list[str]]) -> str:
    """The first row is the header."""
    rows = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)
