"""Group the copies of each picture, and say which to keep. Nothing is deleted.

Each file is checked on the disk, and confirmed on its pixels against the one to keep.
"""

import argparse
import itertools
import logging
from collections.abc import Iterator
from typing import Any

from one_jax.cli.options import add_filter_flags, add_index_argument, filters
from one_jax.cli.output import Forms, add_output_flags, counted, show
from one_jax.collection.limits import DUPLICATE_THRESHOLD
from one_jax.errors import InputError
from one_jax.report.results import KEEP, Copies

log = logging.getLogger(__name__)

_COLUMNS = "group", "path", "kind", "width", "height", "reason"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_index_argument(parser)
    about = "how much copies may differ, from 0 (not at all) to 1; default: %(default)s"
    parser.add_argument(
        "--threshold", type=float, default=DUPLICATE_THRESHOLD, metavar="X", help=about
    )
    add = parser.add_argument
    add("--similar", action="store_true", help="also group similar shots, and crops of a photo")
    add("--prefer", action="append", metavar="FOLDER", help="keep the copies there; repeatable")
    add("--spares", action="store_true", help="list only the copies that need not be kept")
    add_filter_flags(parser)
    add_output_flags(parser, "a group", Forms(_lines, _COLUMNS, _rows, list))


def run(arguments: argparse.Namespace) -> None:
    from one_jax.collection.photos import Collection

    photos, spares, numbers = Collection(arguments.index), arguments.spares, itertools.count(1)
    options = {name: getattr(arguments, name) for name in ("threshold", "similar", "prefer")}
    if spares and arguments.json:
        raise InputError("--spares lists files; with --json, read each group's spares instead")
    arguments.paths |= spares and not arguments.csv

    def rows(copies: Copies) -> list[tuple[Any, ...]]:
        group = next(numbers)
        return [(group, *row) for row in _rows(copies) if not spares or row[0] in copies.spares]

    forms = Forms(_lines, _COLUMNS, rows, lambda copies: copies.spares if spares else copies.paths)
    groups = show(arguments, lambda: photos.duplicates(**options, **filters(arguments)), forms)
    compared = photos.count(**filters(arguments))
    log.info("%s of copies among %s", counted(groups, "group"), counted(compared, "image"))


def _lines(copies: Copies) -> Iterator[str]:
    for path, kind, width, height, reason in _rows(copies):
        yield f"{kind:9} {width:>6} x {height:<6} {path}{f'  ({reason})' if reason else ''}"
    yield ""


def _rows(copies: Copies) -> Iterator[tuple[Any, ...]]:
    for path, kind, size in zip(copies.paths, copies.kinds, copies.sizes, strict=True):
        yield path, kind, *size, copies.reason if kind == KEEP else ""
