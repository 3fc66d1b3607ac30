"""Show what an index holds, and check it for damage."""

import argparse
import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from one_jax.cli.options import add_index_argument
from one_jax.engine.native.build import native_build
from one_jax.errors import InputError, counted, index_command
from one_jax.report.tables import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--verify", action="store_true", help="check every stored file")


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.summary import summarise
    from one_jax.store.catalog import CATALOG

    summary = summarise(Path(arguments.index).expanduser(), verify=arguments.verify)
    print(json.dumps(summary) if arguments.json else "\n".join(map(printable, _lines(summary))))
    if damaged := summary.get("damaged"):
        remedy = f"repair it with: {index_command(arguments.index, summary['folder'], 'rehash')}"
        if CATALOG in damaged:
            remedy = "restore it from a copy, or index the photos into a new folder"
        raise InputError(f"the index is damaged ({', '.join(damaged)}); {remedy}")


def _lines(summary: dict[str, Any]) -> Iterator[str]:
    native = native_build()
    recipe, classes = summary["recipe"], counted(len(summary["classes"]), "class")
    for root in summary["roots"]:
        offline = "" if root["online"] else " (offline)"
        yield f"{'images':9} {root['images']:,} from {root['folder']}{offline}"
    counts = {"by hand": summary["typed_labels"], "predicted": summary["predicted_labels"]}
    sources = summary["labels"], *(f"{count:,} {how}" for how, count in counts.items() if count)
    kinds = {name: f"{n:,} left out, without --{name}" for name, n in summary["left_out"].items()}
    kinds |= {name: f"{summary[name]:,} of those" for name in summary["takes"]}
    fields = {
        **kinds,
        "pictures": summary["takes"] and f"{summary['pictures']:,} photos, frames and pages",
        "labels": summary["labelled"]
        and f"{summary['labelled']:,} in {classes} ({', '.join(filter(None, sources))})",
        "excluded": shlex.join(summary["exclude"]),
        "preset": f"{summary['preset']} ({recipe['backbone']}, {recipe['mode']} regions)",
        "weights": summary["weights"],
        "search": "PQ codes" if summary["quantized"] else "exact",
        "kernels": "native" if native.library else f"JAX alone, since {native.reason}",
        "details": f"of {summary['details']:,} of the {summary['images']:,} images",
        "patches": f"of {summary['patches']:,} of the {summary['images']:,} images",
        "words": summary["text"] and "can be searched for",
        "updated": summary["updated"] and summary["updated"][:16].replace("T", " "),
        "on disk": f"{summary['disk_bytes'] / 1e6:,.1f} MB, format {summary['format_version']}",
        "verified": summary.get("damaged") == [] and "every file is whole",
    }
    yield from (f"{name:9} {value}" for name, value in fields.items() if value)
    yield from (f"{'skipped':9} {path}: {reason}" for path, reason in summary["skipped"].items())
    for own in summary["waiting_labels"]:
        yield f"{'waiting':9} the label {own['label']!r} of {own['path']}, whose picture is lost"
