"""Index a folder of photos, or bring its index up to date.

Run it again after any change: only new and changed photos are described, and an interrupted run
resumes. The index remembers its preset, labels, exclusions and weights.
"""

import argparse
import dataclasses
import json
import logging

from one_jax.cli.options import add_recipe_flags, recipe_overrides
from one_jax.cli.output import counted

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="FOLDER", help="the photos, which are only read")
    add("--index", required=True, metavar="DIR", help="the folder to keep the index in")
    add("--labels", metavar="folders|FILE.csv|none", help="a CSV has the columns path and label")
    add(
        "--exclude", action="append", metavar="GLOB", help="names or paths to leave out; repeatable"
    )
    add("--prune", action="store_true", help="allow dropping many images that have gone")
    add("--json", action="store_true", help="print what was done as JSON")
    add_recipe_flags(parser)


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.update import index_folder

    update = index_folder(
        arguments.folder,
        arguments.index,
        preset=arguments.preset,
        labels=arguments.labels,
        exclude=arguments.exclude,
        prune=arguments.prune,
        weights=arguments.weights,
        **recipe_overrides(arguments),
    )
    if update.unsupported:
        kinds = ", ".join(f"{count:,} {suffix}" for suffix, count in update.unsupported.items())
        total = counted(sum(update.unsupported.values()), "file")
        log.warning("left out %s of unsupported kinds: %s", total, kinds)
    if update.skipped:
        log.warning("skipped %s that could not be read", counted(len(update.skipped), "item"))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(update)))
        return
    counts = vars(update) | {"skipped": len(update.skipped)}
    names = "described", "renamed", "relabelled", "dropped", "repaired", "skipped"
    done = ", ".join(f"{counts[name]:,} {name}" for name in names if counts[name])
    print(f"{counted(update.images, 'image')} in {arguments.index}: {done or 'nothing changed'}")
