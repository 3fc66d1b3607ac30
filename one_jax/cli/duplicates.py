"""Group resized, recompressed, turned and lightly cropped copies. Nothing is deleted."""

import argparse
import logging

from one_jax.cli.options import add_index_argument
from one_jax.cli.output import add_output_flags, counted, show
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.report.results import Copies

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    parser.add_argument(
        "--threshold",
        type=float,
        default=DUPLICATE_THRESHOLD,
        metavar="X",
        help="how much copies may differ, from 0 (not at all) to 1; default: %(default)s",
    )
    add_output_flags(parser, "a group")


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    photos = Collection(arguments.index)
    groups = show(arguments, lambda: photos.duplicates(threshold=arguments.threshold), _lines)
    log.info("%s of copies among %s", counted(groups, "group"), counted(len(photos), "image"))


def _lines(copies: Copies) -> list[str]:
    pairs = zip(copies.sizes, copies.paths, strict=True)
    return [*(f"{width:>6} x {height:<6} {path}" for (width, height), path in pairs), ""]
