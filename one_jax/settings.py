"""The recipe that decides descriptors and scores, and the presets that name one."""

import dataclasses
import math
import numbers
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from one_jax.backbone_specs import OWN, has_taps, is_transformer
from one_jax.errors import InputError, option

# Raise this when the same image and recipe would give other descriptors: it keys every cache.
DESCRIPTOR_VERSION = 1
# Raise this when some kinds of file give other pixels. Only those are described again.
READING_VERSION = 3
# The share of the classes' own members that may be called unknown.
UNKNOWN_RATE = 0.05
ACCEPTED_CONFIDENCE = 0.9
MAX_PIXELS = 300_000_000

# Layer l has boxes 1/scale of the image wide. The paper uses a sixth but gives five scales.
LAYER_SCALES = (1.0, 1.2, 1.5, 2.0, 2.5, 3.0)
TILE_SETTINGS = "tiled_layers", "fine_layers"
MAX_CODEWORDS = 4096
# Above this, regions are kept as PQ codes. The paper draws the line here too.
MAX_EXACT_IMAGES = 10_000
SLEM_KINDS = ("linear", "gaussian", "polynomial")

Mode = Literal["pooled", "cropped"]
RootStep = Literal["none", "after", "before"]
NetworkPrecision = Literal["auto", "float32", "bfloat16", "int8"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Every setting between an image and its score. The defaults are plain ONE's.

    Attributes:
        backbone: the network's name.
        mode: `pooled` from one pass with the global descriptor, or `cropped`, one pass a region.
        image_size: the side of the network's input.
        taps: DINOv2's earlier blocks, as shares of its depth, that join the last one's features.
        layers: grid layers, from 1 to 6.
        rotated_layers: how many of the first layers are also turned by 90, 180 and 270 degrees.
        tiled_layers: grid layers within each of four tiles, which cost a pass each; 0 for none.
        fine_layers: the same within nine smaller tiles, which help to find a photo from a detail.
        standardize: whether each feature is scaled to unit variance before PCA.
        dim: dimensions kept by PCA; None keeps all.
        whitening: the power of the eigenvalues to divide by: 0 none, 0.5 PCA whitening, 1 SLEM.
        shrinkage: added to each eigenvalue before whitening, as a share of their mean.
        root: where the signed square root goes, relative to PCA.
        segments: PQ segments.
        codewords: PQ codewords in each segment.
        interleave: whether a segment takes every `segments`-th dimension.
        classify_global_weight: the global descriptor's share of the distance to a class.
        search_global_weight: its share of the distance to an image.
        query_all_passes: whether ONE also asks with the query's turned and tiled regions.
        class_slem: whether classes are ranked by a kernel SLEM each, in place of ONE.
        precision: of the backbone's products, as `load_backbone` takes it.
    """

    backbone: str = "vgg19"
    mode: Mode = "cropped"
    image_size: int = 224
    taps: tuple[float, ...] = ()
    layers: int = 5
    rotated_layers: int = 5
    tiled_layers: int = 0
    fine_layers: int = 0
    standardize: bool = False
    dim: int | None = 512
    whitening: float = 0.0
    shrinkage: float = 0.1
    root: RootStep = "after"
    segments: int = 32
    codewords: int = 4096
    interleave: bool = True
    classify_global_weight: float = 0.5
    search_global_weight: float = 0.1
    query_all_passes: bool = True
    class_slem: bool = False
    precision: NetworkPrecision = "auto"

    def __post_init__(self) -> None:
        object.__setattr__(self, "taps", tuple(self.taps))  # JSON and argparse give a list.
        check_taps(self.backbone, self.taps)
        check_precision(self.backbone, self.precision)
        check_count("image_size", self.image_size)
        check_choice("mode", self.mode, get_args(Mode))
        check_choice("root", self.root, get_args(RootStep))
        check_grid(self.layers, self.rotated_layers)
        for name in TILE_SETTINGS:
            check_tiles(name, getattr(self, name), self.mode == "pooled")
        check_codebook(self.segments, self.codewords)
        if self.dim is not None:
            check_count("dim", self.dim)
        check_positive("shrinkage", self.shrinkage)
        for name in ("whitening", "classify_global_weight", "search_global_weight"):
            check_share(name, getattr(self, name))
        for name in ("standardize", "interleave", "query_all_passes", "class_slem"):
            if getattr(self, name) not in (True, False):
                raise InputError(f"{name}={getattr(self, name)!r} is no switch; use True or False")


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise InputError(f"{name}={value!r} is unknown; use one of {', '.join(choices)}")


def check_count(name: str, value: int) -> None:
    if not isinstance(value, numbers.Integral) or value < 1:
        raise InputError(f"{name}={value} is out of range; use a whole number above 0")


def check_positive(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 < value < math.inf):
        raise InputError(f"{name}={value} is out of range; use a finite number above 0")


def check_rate(rate: object) -> None:
    if not isinstance(rate, numbers.Real) or not 0 <= float(rate) <= 0.5:
        raise InputError(
            f"{option('unknown_rate', rate)} is out of range; give 0 to 0.5, as in 0.05"
        )


def check_share(name: str, value: float) -> None:
    if not (isinstance(value, numbers.Real) and 0 <= value <= 1):
        raise InputError(f"{name}={value} is out of range; use 0 to 1")


def check_words(text: str) -> None:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{text!r} has no words; say what to look for")


def check_between(name: str, value: int, lowest: int, highest: int) -> None:
    if not (isinstance(value, numbers.Integral) and lowest <= value <= highest):
        raise InputError(
            f"{name}={value} is out of range; use {lowest} to {highest}, as a whole number"
        )


def check_grid(layers: int, rotated_layers: int) -> None:
    check_between("layers", layers, 1, len(LAYER_SCALES))
    check_between("rotated_layers", rotated_layers, 0, len(LAYER_SCALES))
    if rotated_layers > layers:
        raise InputError(
            f"rotated_layers={rotated_layers} does not fit layers={layers}; use 0 to {layers}"
        )


def check_tiles(name: str, layers: int, pooled: bool) -> None:
    check_between(name, layers, 0, len(LAYER_SCALES))
    if layers and not pooled:
        raise InputError(f"only pooled regions have tiles; use {name}=0")


def check_taps(backbone: str, taps: Sequence[float]) -> None:
    if taps and not has_taps(backbone) and backbone != OWN:
        raise InputError(f"only DINOv2 has taps, and {backbone} is not; leave them out")
    if not all(isinstance(tap, numbers.Real) and 0 < tap < 1 for tap in taps):
        raise InputError(f"taps={list(taps)} is out of range; use shares of the depth, as in 0.5")


def check_precision(backbone: str, precision: str) -> None:
    check_choice("precision", precision, get_args(NetworkPrecision))
    if precision == "int8" and not is_transformer(backbone):
        raise InputError(f"only DINOv2 and SigLIP run in int8, and {backbone} is neither; use auto")


def check_codebook(segments: int, codewords: int) -> None:
    check_count("segments", segments)
    check_between("codewords", codewords, 1, MAX_CODEWORDS)


def check_divisible(dim: int, segments: int) -> None:
    if dim % segments:
        below = dim - dim % segments
        sizes = f"{below} or {below + segments}" if below else f"{segments}, or fewer segments"
        raise InputError(f"dim={dim} is not divisible by segments={segments}; use {sizes}")


_FAST = Recipe(
    backbone="dinov2-small",
    mode="pooled",
    taps=(0.5, 0.67),
    layers=5,
    rotated_layers=0,
    standardize=True,
    whitening=0.5,
    shrinkage=1.0,
    root="none",
    segments=64,
    codewords=256,
    search_global_weight=0.3,
    query_all_passes=False,
    class_slem=True,
    precision="int8",
)
_ACCURATE = dataclasses.replace(_FAST, rotated_layers=3, tiled_layers=3)

PRESETS = {
    "quick": dataclasses.replace(_FAST, image_size=196),
    "fast": _FAST,
    "accurate": _ACCURATE,
    "best": dataclasses.replace(_ACCURATE, fine_layers=3),
    "paper": Recipe(),
}
DEFAULT_PRESET = "fast"


def preset(name: str = DEFAULT_PRESET, **overrides: Any) -> Recipe:
    """A named recipe, with any of its settings replaced.

    >>> preset("paper", backbone="resnet50", layers=3).rotated_layers
    3
    """
    check_choice("preset", name, PRESETS)
    return adjusted(PRESETS[name], **overrides)


def adjusted(recipe: Recipe, **overrides: Any) -> Recipe:
    """The recipe with some settings replaced. What no longer applies then falls away."""
    for name in overrides:
        check_choice("setting", name, vars(recipe))
    asked = vars(recipe) | overrides
    check_between("layers", asked["layers"], 1, len(LAYER_SCALES))
    implied = {
        "rotated_layers": min(recipe.rotated_layers, asked["layers"]),
        "taps": recipe.taps if has_taps(asked["backbone"]) else (),
    }
    if recipe.precision == "int8" and not is_transformer(asked["backbone"]):
        implied["precision"] = "auto"
    if asked["mode"] != "pooled":
        implied |= dict.fromkeys(TILE_SETTINGS, 0)
    return dataclasses.replace(recipe, **implied | overrides)


def checkpoint_folder(folder: str | os.PathLike[str] | None = None) -> Path:
    """Where models and caches go: `folder`, `$ONE_JAX_CHECKPOINTS`, or `./checkpoints`."""
    chosen = folder or os.environ.get("ONE_JAX_CHECKPOINTS") or "checkpoints"
    return Path(chosen).expanduser().absolute()
