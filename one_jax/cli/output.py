"""Prints results as text or JSON lines, and writes their page."""

import argparse
import json
import logging
import re
from collections.abc import Callable, Iterable
from typing import Any

log = logging.getLogger(__name__)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def add_output_flags(parser: argparse.ArgumentParser, each: str) -> None:
    parser.add_argument("--json", action="store_true", help=f"print one line of JSON {each}")
    parser.add_argument("--html", metavar="FILE", help="also write a page with thumbnails")


def show(
    arguments: argparse.Namespace,
    find: Callable[[], Iterable[Any]],
    as_lines: Callable[[Any], Iterable[str]],
) -> int:
    """Print each result as it comes, and return how many there were."""
    if arguments.html:
        from one_jax.report.page import check_destination

        check_destination(arguments.html)
    kept, count = [], 0
    for result in find():
        lines = [json.dumps(result.as_json())] if arguments.json else as_lines(result)
        print(*map(printable, lines), sep="\n", flush=True)
        kept += [result] if arguments.html else []
        count += 1
    if arguments.html:
        from one_jax.report.page import write_page

        write_page(kept, arguments.html)
        log.info("wrote %s", arguments.html)
    return count


def printable(text: str) -> str:
    r"""Keep a file's name from breaking a line or steering the terminal.

    >>> print(printable("two\nlines.jpg"))
    two\nlines.jpg
    """
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
