"""A sweep's scores as CSV, as a Markdown table and as a plot."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from experiments.ablation.axes import Cell, grouped
from experiments.harness.report import markdown_table
from one_jax.errors import import_extra
from one_jax.report.tables import for_spreadsheet

_TITLES = {"accuracy": "accuracy", "map": "mAP", "ns_score": "N-S score"}


@dataclass(frozen=True)
class SweepResult:
    """One row a cell: its axes' values, its `score`, and the `margin` of a 95% interval."""

    axes: list[str]
    rows: list[Cell]
    metric: str
    caption: str

    def markdown(self) -> str:
        """The last axis runs across, and the others down."""
        *down, across = self.axes
        columns = list(dict.fromkeys(row[across] for row in self.rows))
        table = [[*down, *(f"{across}={value}" for value in columns)]]
        for shared, rows in grouped(self.rows, dict.fromkeys(down)):
            cells = {row[across]: self._figure(row) for row in rows}
            table.append([*map(str, shared.values()), *(cells.get(c, "") for c in columns)])
        return f"{self.caption}\n\n{markdown_table(table)}"

    def plot(self) -> Any:
        """A Matplotlib figure with a line for each row of the table."""
        figure = import_extra("matplotlib.figure", extra="plots").Figure(layout="constrained")
        axes, (*down, across) = figure.subplots(), self.axes
        values = list(dict.fromkeys(row[across] for row in self.rows))
        numeric = all(type(value) in (int, float) for value in values)
        for shared, rows in grouped(self.rows, dict.fromkeys(down)):
            x = [row[across] if numeric else values.index(row[across]) for row in rows]
            label = ", ".join(f"{name}={value}" for name, value in shared.items())
            scores, margins = ([row[key] for row in rows] for key in ("score", "margin"))
            axes.errorbar(
                x, scores, margins, marker="o", capsize=3, label=label.replace("$", r"\$")
            )
        if numeric and 0 < 16 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.minorticks_off()
        axes.set_xticks(
            values if numeric else range(len(values)), map(str, values), parse_math=False
        )
        axes.set(xlabel=across, ylabel=_TITLES[self.metric])
        axes.set_title(self.caption, fontsize="small", wrap=True, parse_math=False)
        axes.grid(alpha=0.3)
        if down:
            axes.legend(fontsize="small")
        return figure

    def write(self, folder: Path, name: str = "sweep") -> list[Path]:
        """Write `name`.csv, .md and .png."""
        folder.mkdir(parents=True, exist_ok=True)
        table, text, picture = (folder / f"{name}.{kind}" for kind in ("csv", "md", "png"))
        with table.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow([*self.axes, self.metric, "margin"])
            writer.writerows(map(for_spreadsheet, row.values()) for row in self.rows)
        text.write_text(self.markdown() + "\n", encoding="utf-8")
        self.plot().savefig(picture, dpi=110)
        return [table, text, picture]

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def _figure(self, row: Cell) -> str:
        if self.metric == "ns_score":
            return f"{row['score']:.3f} ± {row['margin']:.3f}"
        return f"{100 * row['score']:.1f} ± {100 * row['margin']:.1f}"
