"""Prints results as text, JSON lines, CSV or paths, and writes their page."""

import argparse
import json
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from one_jax.errors import InputError
from one_jax.report.tables import csv_line, printable

log = logging.getLogger(__name__)


class Forms(NamedTuple):
    """A command's result as lines for a person, as rows under `columns`, and as files."""

    lines: Callable[[Any], Iterable[str]]
    columns: Sequence[str] = ()
    rows: Callable[[Any], Iterable[Sequence[Any]]] | None = None
    paths: Callable[[Any], Iterable[str]] | None = None


def add_output_flags(parser: argparse.ArgumentParser, each: str, forms: Forms) -> Any:
    """Returns the group of flags that exclude each other."""
    one_of = parser.add_mutually_exclusive_group()
    one_of.add_argument("--json", action="store_true", help=f"print one line of JSON {each}")
    parser.set_defaults(csv=False, paths=False, null=False)
    if forms.rows:
        one_of.add_argument("--csv", action="store_true", help=f"print {','.join(forms.columns)}")
    if forms.paths:
        one_of.add_argument("--paths", action="store_true", help="print only paths, one a line")
        about = "end each path with NUL, for xargs -0"
        parser.add_argument("-0", "--null", action="store_true", help=about)
    parser.add_argument("--html", metavar="FILE", help="also write a page with thumbnails")
    return one_of


def show(arguments: argparse.Namespace, find: Callable[[], Iterable[Any]], forms: Forms) -> int:
    """Print each result as it comes, and return how many there were."""
    if arguments.null and (arguments.json or arguments.csv):
        raise InputError("-0 is for a list of paths; leave it out, or use --paths")
    if arguments.html:
        from one_jax.report.page import check_destination

        check_destination(arguments.html)
    kept, count, header = [], 0, f"{csv_line(forms.columns)}\n" if arguments.csv else ""
    for count, result in enumerate(find(), start=1):
        _write(header * (count == 1) + _text(arguments, result, forms), go_on=arguments.html)
        kept += [result] if arguments.html else []
    _write(header * (count == 0), go_on=arguments.html)
    if arguments.html:
        from one_jax.report.page import write_page

        write_page(kept, arguments.html)
        log.info("wrote %s", arguments.html)
    return count


def discard_output() -> None:
    """The reader, such as `head`, has had enough. Python would complain again at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _text(arguments: argparse.Namespace, result: Any, forms: Forms) -> str:
    if forms.paths and (arguments.paths or arguments.null):
        return "".join(_path(path, arguments.null) for path in forms.paths(result))
    if forms.rows and arguments.csv:
        return "".join(f"{csv_line(row)}\n" for row in forms.rows(result))
    lines = [json.dumps(result.as_json())] if arguments.json else forms.lines(result)
    return "".join(f"{printable(line)}\n" for line in lines)


def _path(path: str, null: bool) -> str:
    path = os.path.join(".", path) if path.startswith("-") else path  # Or it would be a flag.
    if null and not sys.stdout.isatty():
        return f"{path}\0"
    if printable(path) != path:
        log.warning("%s is shown escaped; with -0, a pipe gets the name as it is", path)
    return printable(path) + ("\0" if null else "\n")


def _write(text: str, go_on: bool) -> None:
    try:
        print(text, end="", flush=True)
    except BrokenPipeError:
        if not go_on:
            raise
        discard_output()
