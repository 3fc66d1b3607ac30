"""Flags that several commands share."""

import argparse
import codecs
import os
import sys
from contextlib import suppress
from typing import Any, get_args

import webencodings

from one_jax.backbone_specs import BACKBONE_NAMES
from one_jax.errors import InputError
from one_jax.settings import (
    DEFAULT_PRESET,
    MAX_PIXELS,
    PRESETS,
    UNKNOWN_RATE,
    Mode,
    NetworkPrecision,
    RootStep,
)
from one_jax.store.selection import Selection

_MAX_NAMES_BYTES = 10**6
_MAX_INPUT_BYTES = 2**30
_RECIPE_FLAGS: dict[str, dict[str, Any]] = {
    "backbone": {"help": BACKBONE_NAMES},
    "mode": {"choices": get_args(Mode), "help": "pool regions from one pass, or crop each"},
    "image_size": {"type": int, "help": "side of the network's input"},
    "precision": {"choices": get_args(NetworkPrecision), "help": "of the network's products"},
    "taps": {
        "type": float,
        "nargs": "*",
        "help": "DINOv2's earlier blocks, as shares of its depth",
    },
    "layers": {"type": int, "help": "grid layers, 1 to 6"},
    "rotated_layers": {"type": int, "help": "how many of the first layers are also turned"},
    "tiled_layers": {"type": int, "help": "grid layers in each of four tiles; 0 for no tiles"},
    "fine_layers": {"type": int, "help": "grid layers in each of nine smaller tiles; 0 for none"},
    "standardize": {"action": argparse.BooleanOptionalAction, "help": "scale features before PCA"},
    "dim": {"type": int, "help": "dimensions kept by PCA"},
    "whitening": {"type": float, "help": "0 none, 0.5 PCA whitening, 1 linear SLEM"},
    "shrinkage": {"type": float, "help": "added to each variance, as a share of their mean"},
    "root": {"choices": get_args(RootStep), "help": "signed square root, relative to PCA"},
    "segments": {"type": int, "help": "PQ segments"},
    "codewords": {"type": int, "help": "PQ codewords in each segment, up to 4096"},
    "interleave": {"action": argparse.BooleanOptionalAction, "help": "interleave PQ segments"},
    "class_slem": {"action": argparse.BooleanOptionalAction, "help": "classify by SLEM, not ONE"},
}


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def box(text: str) -> tuple[float, ...]:
    try:
        x0, y0, x1, y1 = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"{text!r} is not four numbers, as in 0,0,400,300"
        ) from None
    return x0, y0, x1, y1


def add_weights_flag(parser: Any) -> None:
    about = "the backbone's weights: a safetensors file, its folder, or hf:OWNER/NAME"
    parser.add_argument("--weights", metavar="FILE", help=about)


def add_recipe_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("recipe", "A preset, and any part of it to override.")
    group.add_argument("--preset", choices=PRESETS, help=f"default: {DEFAULT_PRESET}")
    for name, options in _RECIPE_FLAGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", **options)
    add_weights_flag(group)


def recipe_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The parts of the recipe that the user set."""
    given = {name: getattr(arguments, name) for name in _RECIPE_FLAGS}
    return {name: value for name, value in given.items() if value is not None}


def add_index_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("index", metavar="DIR", help="the index's folder")


def add_query_flags(parser: argparse.ArgumentParser, *, top: int | None) -> argparse.Action:
    """Returns the argument that holds the queries."""
    add_index_argument(parser)
    add = parser.add_argument
    about = "a photo or a folder; - reads a picture, or a list of paths, from standard input"
    queries = add("queries", nargs="+", default=[], metavar="QUERY", help=about)
    add("--top", type=positive_int, default=top, metavar="K", help=f"default: {top or 'all'}")
    add("--exhaustive", action="store_true", help="scan every image, even of a large index")
    add_max_pixels_flag(parser)
    add_weights_flag(parser)
    return queries


def add_max_pixels_flag(parser: argparse.ArgumentParser) -> None:
    about = f"larger pictures are refused; default: the index's limit, or {MAX_PIXELS // 10**6}e6"
    parser.add_argument("--max-pixels", type=_pixels, metavar="N", help=about)


def add_unknown_rate_flag(parser: argparse.ArgumentParser) -> None:
    about = (
        f"the share of the classes' own photos that may be called unknown; default: {UNKNOWN_RATE}"
    )
    parser.add_argument("--unknown-rate", type=float, metavar="SHARE", help=about)


def add_server_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, metavar="N", help="default: 8765, or else a free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def add_filter_flags(parser: argparse.ArgumentParser, about: str = "") -> None:
    group = parser.add_argument_group(
        "filters", f"{about}Dates are the photos' own, or else the files'."
    )
    add = group.add_argument
    add("--under", action="append", metavar="FOLDER", help="only photos there; repeatable")
    add("--label", action="append", help="only photos with this label; repeatable")
    add("--after", metavar="DATE", help="only from this date on: 2019, 2019-07 or 2019-07-06")
    add("--before", metavar="DATE", help="only before this date")
    add(
        "--name", action="append", metavar="TEXT", help="only if the file's name has it; repeatable"
    )


def filters(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in vars(Selection())}


def read_queries(names: list[str]) -> list[Any] | None:
    """With what standard input holds in place of `-`."""
    from one_jax.io.images import has_image_header

    if names.count("-") > 1:
        raise InputError("standard input can be read only once; give - once")
    if "-" not in names:
        return names or None
    data, place = _standard_input(), names.index("-")
    piped = [data] if has_image_header(data) else _paths_in(data)
    return [*names[:place], *piped, *names[place + 1 :]]


def class_names(given: str) -> list[str]:
    """Names between commas, or a file that has one on each line."""
    if not os.path.isfile(path := os.path.expanduser(given)):
        if "," not in given:
            raise InputError(
                f"there is no file {given}; give a file of names, or two or more between commas"
            )
        return given.split(",")
    with open(path, "rb") as file:
        try:
            text = webencodings.decode(file.read(_MAX_NAMES_BYTES + 1), "utf-8", errors="strict")[0]
        except UnicodeError as error:
            raise InputError(f"{given} is not UTF-8 text; save it as that") from error
        if file.tell() > _MAX_NAMES_BYTES:
            raise InputError(f"{given} is above the limit of 1 MB; give a file of names")
    lines = [line for line in text.splitlines() if line.strip()]
    return lines[0].split(",") if len(lines) == 1 else [line.strip().strip('"') for line in lines]


def read_list() -> list[str]:
    return _paths_in(_standard_input())


def _standard_input() -> bytes:
    data = sys.stdin.buffer.read(_MAX_INPUT_BYTES + 1)
    if not data.strip() or len(data) > _MAX_INPUT_BYTES:
        problem = "empty" if len(data) <= _MAX_INPUT_BYTES else "above the limit of 1 GB"
        raise InputError(f"standard input is {problem}; pipe in a picture, or a list of paths")
    return data


def _paths_in(data: bytes) -> list[str]:
    """One a line, or ended by NUL as `find -print0` writes them."""
    lines = data.split(b"\0") if b"\0" in data else data.removeprefix(codecs.BOM_UTF8).splitlines()
    paths = [os.fsdecode(line) for line in lines if line.strip()]
    if not any(map(os.path.exists, paths[:100])):
        raise InputError(
            "standard input is neither a picture that can be read nor a list of files that "
            f"exist; it starts with {data[:40]!r}"
        )
    return paths


def _pixels(text: str) -> int:
    with suppress(ValueError, OverflowError):
        if (count := int(float(text))) > 0:
            return count
    raise argparse.ArgumentTypeError(f"{text!r} is no number of pixels, as in 500e6")
