"""Flags that several commands share."""

import argparse
from typing import Any, get_args

from one_jax.backbone_specs import BACKBONE_NAMES
from one_jax.settings import DEFAULT_PRESET, PRESETS, Mode, Root

_RECIPE_FLAGS: dict[str, dict[str, Any]] = {
    "backbone": {"help": BACKBONE_NAMES},
    "mode": {"choices": get_args(Mode), "help": "pool regions from one pass, or crop each"},
    "image_size": {"type": int, "help": "side of the network's input"},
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
    "root": {"choices": get_args(Root), "help": "signed square root, relative to PCA"},
    "segments": {"type": int, "help": "PQ segments"},
    "codewords": {"type": int, "help": "PQ codewords in each segment, up to 4096"},
    "interleave": {"action": argparse.BooleanOptionalAction, "help": "interleave PQ segments"},
    "class_slem": {"action": argparse.BooleanOptionalAction, "help": "classify by SLEM, not ONE"},
}


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def add_weights_flag(parser: Any) -> None:
    parser.add_argument(
        "--weights",
        metavar="FILE",
        help="the backbone's weights: a safetensors file, its folder, or hf:OWNER/NAME",
    )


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


def add_query_flags(parser: argparse.ArgumentParser, *, top: int) -> None:
    add_index_argument(parser)
    add = parser.add_argument
    add("queries", nargs="+", metavar="QUERY", help="a photo, or a folder of them")
    add("--top", type=positive_int, default=top, metavar="K", help="default: %(default)s")
    add("--exhaustive", action="store_true", help="scan every image, even of a large index")
    add_weights_flag(parser)
