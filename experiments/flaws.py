"""Tells flawed parts from sound ones, with only sound examples.

    python -m experiments.flaws --data DIR [--examples N] [--vary examples 4 16] [--json]

DIR has MVTec's layout: train/good, test/good, test/DEFECT, and any masks in ground_truth/DEFECT.
The names examples, sound and masks will also do. `first_box` is how often the first box touches the
flaw, and the last two scores are how many sound and flawed pictures are called unusual.
The baselines are one vector a picture, and AnomalyDINO's method: the last layer at 448 pixels, and
the mean of the top 1% of the patches' distances to the nearest sound patch.
"""

import argparse
from pathlib import Path

import numpy as np
import scipy.stats

import one_jax as oj
from experiments.harness.variations import Scores, folder_parser, run_variations
from one_jax.cli.options import positive_int
from one_jax.errors import InputError
from one_jax.io.folders import find_images
from one_jax.io.images import read_image
from one_jax.model.patches import at_size
from one_jax.model.words import unit_vectors
from one_jax.progress import track

_AXES = {"examples": positive_int}
_SOUND = "good", "sound"


def read(folder: Path) -> tuple[list[Path], list[Path], np.ndarray, list[Path | None]]:
    """The examples, the pictures to test, whether each is flawed, and each one's mask."""
    paths = list(map(Path, find_images(folder).images)) if folder.is_dir() else []
    examples = [folder / path for path in paths if path.parts[0] in ("train", "examples")]
    tested = [path for path in paths if path.parts[0] == "test"]
    flawed = np.array([path.parent.name not in _SOUND for path in tested])
    if not examples or flawed.all() or not flawed.any():
        raise InputError(
            f"{folder} is not in MVTec's layout; it needs train/good, test/good and test/DEFECT"
        )
    masks = {
        (path.parent.name if len(path.parts) > 2 else None, path.stem.removesuffix("_mask")): folder
        / path
        for path in paths
        if path.parts[0] in ("ground_truth", "masks")
    }
    own = [
        masks.get((path.parent.name, path.stem), masks.get((None, path.stem))) for path in tested
    ]
    return examples, [folder / path for path in tested], flawed, own


def score(folder: Path, recipe: oj.Recipe, arguments: argparse.Namespace) -> Scores:
    examples, tested, flawed, masks = read(folder)
    examples = list(np.random.default_rng(0).permutation(np.array(examples))[: arguments.examples])
    backbone, regions = oj.recipe_backbone(recipe, arguments.weights), oj.recipe_regions(recipe)
    known, asked = (np.asarray(oj.describe(backbone, own, regions)) for own in (examples, tested))
    nearest = (unit_vectors(asked[:, 0]) @ unit_vectors(known[:, 0]).T).max(axis=1)
    inspector = oj.Inspector(oj.fit_model(known, recipe=recipe), backbone, examples)
    found = list(track(map(inspector.of_picture, tested), len(tested), "inspecting", show=True))
    ours = {"auroc": _auroc([own.score for own in found], flawed)}
    if hits := [
        _touches(f.boxes[0], m) for f, m, bad in zip(found, masks, flawed, strict=True) if m and bad
    ]:
        ours["first_box"] = 100 * float(np.mean(hits))
    if found[0].unusual is not None:
        unusual = 100.0 * np.array([own.unusual for own in found])
        ours |= {"sound_unusual": unusual[~flawed].mean(), "flawed_unusual": unusual[flawed].mean()}
    return {
        "nearest": {"auroc": _auroc(-nearest, flawed)},
        "anomaly_dino": {"auroc": _auroc(_plain_patches(backbone, examples, tested), flawed)},
        "inspect": ours,
    }


def _plain_patches(backbone: oj.Backbone, examples: list[Path], tested: list[Path]) -> list[float]:
    def patches(file: Path) -> np.ndarray:
        own = oj.describe_patches(fine, [file])[0]
        width = own.shape[-1] // (1 + len(fine.taps))
        return unit_vectors(own[..., :width]).reshape(-1, width)

    fine = at_size(backbone, 2)
    sound = np.vstack(list(map(patches, examples)))
    distances = (np.sort(oj.patch_distances(patches(file), sound)) for file in tested)
    return [float(own[-max(1, len(own) // 100) :].mean()) for own in distances]


def _auroc(scores: list[float] | np.ndarray, flawed: np.ndarray) -> float:
    own = np.asarray(scores)
    wins = scipy.stats.mannwhitneyu(own[flawed], own[~flawed]).statistic
    return 100 * float(wins / flawed.sum() / (~flawed).sum())


def _touches(box: np.ndarray, mask: Path) -> bool:
    flaw = read_image(mask).image.convert("L")
    return bool(np.asarray(flaw.crop(tuple(box * (flaw.size * 2)))).max(initial=0) > 127)


def main(argv: list[str] | None = None) -> int:
    parser = folder_parser(__doc__, _AXES)
    parser.add_argument("--examples", type=positive_int, metavar="N", help="default: all")
    return run_variations(parser.parse_args(argv), _AXES, score)


if __name__ == "__main__":
    raise SystemExit(main())
