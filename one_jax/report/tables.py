"""Text on its way to a terminal or a spreadsheet, where it must stay text."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

# Control characters, and those that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"'*\s*[=+\-@]")


def printable(text: str) -> str:
    r"""Keep a file's name from breaking a line or steering the terminal.

    >>> print(printable("two\nlines.jpg"))
    two\nlines.jpg
    """
    return _UNPRINTABLE.sub(lambda found: repr(found[0])[1:-1], text)


def for_spreadsheet(value: Any) -> Any:
    """An apostrophe keeps text from being run as a formula.

    >>> [for_spreadsheet(value) for value in ("=1+1.jpg", "cat", -0.5, True, None)]
    ["'=1+1.jpg", 'cat', -0.5, 'true', '']
    """
    if not isinstance(value, str):
        return "" if value is None else str(value).lower() if isinstance(value, bool) else value
    return "'" * bool(_FORMULA.match(value)) + printable(value)


def from_spreadsheet(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def csv_line(cells: Iterable[Any]) -> str:
    line = io.StringIO()
    texts = list(map(for_spreadsheet, cells))
    # Excel splits at semicolons in many countries, which would start a cell within a name.
    has_semicolon = any(";" in str(text) for text in texts)
    quoting: Any = csv.QUOTE_NONNUMERIC if has_semicolon else csv.QUOTE_MINIMAL
    csv.writer(line, lineterminator="", quoting=quoting).writerow(texts)
    return line.getvalue()
