"""A result as a file, whose suffix says what kind."""

import json
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from one_jax.errors import InputError, import_extra
from one_jax.report.tables import csv_line

Table = Sequence[Sequence[Any]]

TABLES, FIGURES = (".json", ".csv", ".md", ".tex"), (".png", ".pdf", ".svg")

_LATEX = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    # After a line break, a bracket or a star would be read as its argument.
    | {"[": "{[}", "*": "{*}", "\n": " "}
)


def check_targets(files: Sequence[Path], suffixes: Collection[str]) -> None:
    """Before the work, so that none is lost."""
    for file in files:
        if file.suffix.lower() not in suffixes:
            raise InputError(f"cannot save this as {file}; end the name with {', '.join(suffixes)}")
        if file.suffix.lower() in FIGURES:
            import_extra("matplotlib", extra="plots")
        file.parent.mkdir(parents=True, exist_ok=True)


def save_result(
    file: Path, result: dict[str, Any], shown: Table, numbers: Table, caption: str
) -> None:
    """`shown` is the table as people read it, and `numbers` as a spreadsheet does."""
    forms: dict[str, Callable[[], str]] = {
        ".json": lambda: json.dumps(result, indent=1),
        ".csv": lambda: "\n".join(map(csv_line, numbers)),
        ".md": lambda: f"{caption}\n\n{markdown_table(shown)}",
        ".tex": lambda: latex_table(shown, caption),
    }
    file.write_text(forms[file.suffix.lower()]() + "\n", encoding="utf-8")


def markdown_table(rows: Table) -> str:
    """The first row is the header."""
    cells = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    ruled = [cells[0], ["-" * width for width in widths], *cells[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def latex_table(rows: Table, caption: str) -> str:
    r"""It needs no package.

    >>> print(latex_table([["", "mAP"], ["a_b", "9% ± 1"]], "Scores"))
    \begin{table}
    \centering
    \caption{Scores}
    \begin{tabular}{lr}
    \hline
     & mAP \\
    \hline
    a\_b & 9\% $\pm$ 1 \\
    \hline
    \end{tabular}
    \end{table}
    """
    head, *body = (" & ".join(cell.translate(_LATEX) for cell in row) + r" \\" for row in rows)
    opening = r"\begin{table}", r"\centering", rf"\caption{{{caption.translate(_LATEX)}}}"
    tabular = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    closing = r"\hline", r"\end{tabular}", r"\end{table}"
    return "\n".join([*opening, tabular, r"\hline", head, r"\hline", *body, *closing])
