"""What a sweep can vary, and the sweeps behind the paper's tables and figures."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from one_jax.errors import InputError, option
from one_jax.settings import check_choice

Cell = dict[str, Any]


def _flag(text: str) -> bool:
    check_choice("a switch", text.lower(), ("true", "false"))
    return text.lower() == "true"


def _rank(text: str) -> int | str:
    return text if text == "full" else int(text)


def _taps(text: str) -> str:
    """As text, which a table's heading and a CSV file can hold."""
    return ",".join(map(str, read_taps(text))) or "none"


def read_taps(text: str) -> tuple[float, ...]:
    return () if text == "none" else tuple(map(float, text.replace(",", " ").split()))


# Grouped by what a change costs: a new description, a new model, a mask, or a new score.
DESCRIBING: dict[str, Callable[[str], Any]] = {
    "backbone": str,
    "mode": str,
    "image_size": int,
    "precision": str,
    "tiled_layers": int,
    "fine_layers": int,
    "proposals": str,
}
QUANTISING: dict[str, Callable[[str], Any]] = {
    "segments": int,
    "codewords": int,
    "interleave": _flag,
}
FITTING = {
    "dim": int,
    "standardize": _flag,
    "root": str,
    "whitening": float,
    "shrinkage": float,
    **QUANTISING,
}
MASKING: dict[str, Callable[[str], Any]] = {"layers": int, "rotated_layers": int, "subset": int}
RERANKING: dict[str, Callable[[str], Any]] = {
    "slem": str,
    "rank": _rank,
    "gamma": float,
    "regularization": float,
}
# With any of these, each cell is run as the experiment's own command would run it.
RUNNING: dict[str, Callable[[str], Any]] = {
    "method": str,
    "class_slem": _flag,
    "train_per_class": int,
    "taps": _taps,
}
PARSERS = {**DESCRIBING, **FITTING, **MASKING, **RERANKING, **RUNNING, "global_weight": float}


class NamedSweep(NamedTuple):
    """Axes, and the settings that the paper holds still along them."""

    axes: Mapping[str, Sequence[Any]]
    settings: Mapping[str, Any]


_FULL_GRID = {"layers": 5, "rotated_layers": 5}
_CODED = _FULL_GRID | {"dim": 1024, "segments": 32, "codewords": 4096}
NAMED = {
    "table1": NamedSweep({"rotated_layers": range(6), "layers": range(1, 6)}, {}),
    "figure3": NamedSweep(
        {"proposals": ("grid", "selective-search"), "subset": (5, 10, 20, 40, 60, 100, 160, 220)},
        _FULL_GRID,
    ),
    "figure4": NamedSweep({"dim": (16, 32, 64, 128, 256, 384, 512, 1024, 2048)}, _FULL_GRID),
    "figure5": NamedSweep({"segments": (8, 16, 32, 64, 128)}, _CODED),
    "figure6": NamedSweep({"codewords": (16, 64, 256, 1024, 4096)}, _CODED),
}


def parse_values(name: str, texts: Sequence[str]) -> list[Any]:
    try:
        return [PARSERS[name](text) for text in texts]
    except ValueError as error:
        raise InputError(f"cannot read the values of {name} ({error}); check their kind") from error


def list_cells(axes: Mapping[str, Sequence[Any]], layers: int) -> list[Cell]:
    """Every combination, but for those that turn more layers than they have, or than `layers`."""
    if not axes:
        raise InputError(f"there is nothing to vary; name a sweep ({', '.join(NAMED)}) or an axis")
    for name, values in axes.items():
        check_choice("axis", name, PARSERS)
        if isinstance(values, str) or not len(values):
            raise InputError(f"the axis {name} has no values; give a list of them")
    # Through text, so that NumPy's numbers and Python's name the same cell.
    parsed = (dict.fromkeys(parse_values(n, list(map(_as_text, v)))) for n, v in axes.items())
    cells = (dict(zip(axes, values, strict=True)) for values in itertools.product(*parsed))
    if not (kept := [c for c in cells if c.get("rotated_layers", 0) <= c.get("layers", layers)]):
        raise InputError(f"every cell turns more layers than it has; raise {option('layers')}")
    return kept


def _as_text(value: Any) -> str:
    return ",".join(map(str, value)) if np.ndim(value) else str(value)


def grouped(cells: Sequence[Cell], names: Mapping[str, Any]) -> list[tuple[Cell, list[Cell]]]:
    """The cells that agree on the named axes, with the values that they share."""
    groups: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in cells:
        groups.setdefault(tuple(item for item in cell.items() if item[0] in names), []).append(cell)
    return [(dict(shared), members) for shared, members in groups.items()]
