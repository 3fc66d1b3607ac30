"""The command of an experiment that scores one folder, for each combination of some settings."""

import argparse
import itertools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from experiments.ablation.axes import PARSERS
from one_jax.cli.options import add_recipe_flags, recipe_overrides
from one_jax.cli.running import run_command
from one_jax.errors import InputError
from one_jax.settings import DEFAULT_PRESET, Recipe, check_choice, preset

# For each method, its scores in percent.
Scores: TypeAlias = dict[str, dict[str, float]]
Scorer: TypeAlias = Callable[[Path, Recipe, argparse.Namespace], Scores]

_RECIPE_AXES: dict[str, Callable[[Any], Any]] = {
    "backbone": str,
    "image_size": int,
    "precision": str,
}
_RECIPE_AXES["taps"] = PARSERS["taps"]


def folder_parser(about: str | None, axes: Mapping[str, Any]) -> argparse.ArgumentParser:
    """`axes` are the experiment's own settings, which the caller adds as flags."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    about = f"an axis and its values; one of: {', '.join([*axes, *_RECIPE_AXES])}"
    parser.add_argument(
        "--vary", nargs="+", action="append", default=[], metavar=("AXIS", "VALUE"), help=about
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_recipe_flags(parser)
    return parser


def run_variations(arguments: argparse.Namespace, axes: Mapping[str, Any], score: Scorer) -> int:
    def command() -> None:
        varied, rows = _values(arguments.vary, {**axes, **_RECIPE_AXES}), []
        for values in itertools.product(*varied.values()):
            cell = dict(zip(varied, values, strict=True))
            own = argparse.Namespace(**vars(arguments) | cell)
            recipe = preset(own.preset or DEFAULT_PRESET, **recipe_overrides(own))
            scores = score(arguments.data.expanduser(), recipe, own)
            rows += [cell | {"method": method} | found for method, found in scores.items()]
        print(json.dumps({"rows": rows}) if arguments.json else _table(rows))

    return run_command(command)


def _values(given: list[list[str]], parsers: Mapping[str, Any]) -> dict[str, list[Any]]:
    varied = {}
    for flag, *values in given:
        check_choice("axis", name := flag.replace("-", "_"), list(parsers))
        try:
            varied[name] = list(map(parsers[name], values))
        except (ValueError, argparse.ArgumentTypeError) as error:
            raise InputError(f"{flag} cannot take those values ({error}); check them") from error
        if not values:
            raise InputError(f"--vary {flag} has no values; give one or more")
    return varied


def _table(rows: list[dict[str, Any]]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [[row.get(name, "") for name in names] for row in rows]
    lines = [names, ["---"] * len(names), *cells]
    return "\n".join(
        f"| {' | '.join(f'{own:.1f}' if isinstance(own, float) else str(own) for own in line)} |"
        for line in lines
    )
