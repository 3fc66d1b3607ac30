"""A sweep's scores as a table and as a plot."""

import itertools
import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from experiments.ablation.axes import Cell, grouped
from experiments.harness.report import METRIC_TITLES
from experiments.harness.saving import FIGURES, TABLES, check_targets, markdown_table, save_result
from one_jax.errors import import_extra


def score_title(metric: str) -> str:
    return METRIC_TITLES[metric] + ("" if metric == "ns_score" else " (%)")


@dataclass(frozen=True)
class SweepResult:
    """One row a cell: its axes' values, its `score`, and the `margin` of a 95% interval.

    `comparisons` has each cell's lead over the first, with a paired bootstrap interval.
    Those numbers are fractions; the table and the plot are in percent.
    """

    axes: list[str]
    rows: list[Cell]
    metric: str
    caption: str
    comparisons: list[dict[str, float]] = field(default_factory=list)
    provenance: dict[str, Any] = field(default_factory=dict)

    def markdown(self) -> str:
        return f"{self.caption}\n\n{markdown_table(self._table())}"

    def _table(self) -> list[list[str]]:
        """The last axis runs across, and the others down."""
        *down, across = self.axes
        columns = list(dict.fromkeys(row[across] for row in self.rows))
        table = [[*down, *(f"{across}={value}" for value in columns)]]
        for shared, rows in grouped(self.rows, dict.fromkeys(down)):
            cells = {row[across]: self._figure(row) for row in rows}
            table.append([*map(str, shared.values()), *(cells.get(c, "") for c in columns)])
        return table

    def plot(self) -> Any:
        """A Matplotlib figure with a line for each row of the table."""
        figure = import_extra("matplotlib.figure", extra="plots").Figure(layout="constrained")
        axes, (*down, across) = figure.subplots(), self.axes
        values = list(dict.fromkeys(row[across] for row in self.rows))
        numeric = all(type(value) in (int, float) for value in values)
        scale = 1 if self.metric == "ns_score" else 100
        for shared, rows in grouped(self.rows, dict.fromkeys(down)):
            x = [row[across] if numeric else values.index(row[across]) for row in rows]
            label = ", ".join(f"{name}={value}" for name, value in shared.items())
            scores, margins = ([scale * row[key] for row in rows] for key in ("score", "margin"))
            axes.errorbar(
                x, scores, margins, marker="o", capsize=3, label=label.replace("$", r"\$")
            )
        if numeric and 0 < 16 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(
            values if numeric else range(len(values)), map(str, values), parse_math=False
        )
        axes.set(xlabel=across, ylabel=score_title(self.metric))
        axes.set_title(self.caption, fontsize="small", wrap=True, parse_math=False)
        axes.grid(alpha=0.3)
        if down:
            axes.legend(fontsize="small")
        return figure

    def save(self, file: str | os.PathLike[str]) -> None:
        """As its suffix says: .json, .csv, .md or .tex, or the plot as .png, .pdf or .svg."""
        check_targets([path := Path(file)], TABLES + FIGURES)
        if path.suffix.lower() in FIGURES:
            return self.plot().savefig(path, dpi=110)
        numbers = [[*self.axes, self.metric, "margin"], *(list(row.values()) for row in self.rows)]
        return save_result(path, asdict(self), self._table(), numbers, self.caption)

    def write(self, folder: Path, name: str = "sweep") -> list[Path]:
        """Write `name`.csv, .md and .png, and .json beside them.

        Another sweep's files are kept: this one's then get a number, as in `name`-2.csv.
        """
        names = (name if n == 1 else f"{name}-{n}" for n in itertools.count(1))
        name = next(name for name in names if self._may_take(folder, name))
        files = [folder / f"{name}.{kind}" for kind in ("csv", "md", "png", "json")]
        for file in files:
            self.save(file)
        return files[:3]

    def _may_take(self, folder: Path, name: str) -> bool:
        if (record := folder / f"{name}.json").exists():
            return record.read_text("utf-8").strip() == json.dumps(asdict(self), indent=1)
        return not any((folder / f"{name}.{kind}").exists() for kind in ("csv", "md", "png"))

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _figure(self, row: Cell) -> str:
        if self.metric == "ns_score":
            return f"{row['score']:.3f} ± {row['margin']:.3f}"
        return f"{100 * row['score']:.1f} ± {100 * row['margin']:.1f}"
