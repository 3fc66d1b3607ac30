"""Find and classify details cut from the photographs that scikit-image ships.

Each detail is a ninth of its photograph. It is sought among all the photographs, and each
photograph is classified by the others. Nothing is trained, and nothing is written but the
backbone's weights, which are downloaded once.
"""

import argparse
from pathlib import Path
from typing import Any

from one_jax.cli.options import add_weights_flag
from one_jax.errors import InputError, import_extra

# Model-labelled. All are in scikit-image's wheel, so none is downloaded.
_CLASSES = {
    "motorcycle": ("motorcycle_left.png", "motorcycle_right.png"),
    "person": ("astronaut.png", "camera.png"),
    "surface": ("brick.png", "grass.png", "gravel.png"),
    "tissue": ("retina.jpg", "microaneurysms.png", "ihc.png", "cell.png"),
    "writing": ("page.png", "text.png"),
}
_UNLABELLED = "chelsea.png", "coffee.png", "coins.png", "hubble_deep_field.jpg", "rocket.jpg"
_DETAIL_SIDE = 1 / 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="of where the details are cut")
    add_weights_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    import one_jax as oj
    from one_jax.io.images import cut_box, read_image

    if arguments.seed < 0:
        raise InputError(f"--seed {arguments.seed} is negative; use 0 or more")
    folder = Path(import_extra("skimage", extra="demo").__path__[0]) / "data"
    names = [*(name for members in _CLASSES.values() for name in members), *_UNLABELLED]
    labels = [n for n, members in enumerate(_CLASSES.values()) for _ in members]
    photos = [read_image(folder / name) for name in names]
    corners = np.random.default_rng(arguments.seed).uniform(0, 1 - _DETAIL_SIDE, (len(names), 2))
    details = [
        cut_box(photo, tuple(np.r_[corner, corner + _DETAIL_SIDE] * np.tile(photo.full_size, 2)))
        for photo, corner in zip(photos, corners, strict=True)
    ]

    recipe = oj.preset()
    backbone, regions = oj.recipe_backbone(recipe, arguments.weights), oj.recipe_regions(recipe)
    images = [photo.image for photo in photos] + details
    gallery, queries = np.split(oj.describe(backbone, images, regions, progress=True), 2)
    model = oj.fit_model(gallery, labels + [-1] * len(_UNLABELLED), recipe=recipe)
    found = oj.search_model(model, queries, top_k=1)
    classified = oj.classify_model(model, gallery, leave_out=np.arange(len(names)))

    print(
        f"{len(names)} photographs, {len(regions)} regions each, described by {recipe.backbone}\n"
    )
    _print_results(names, labels, found, classified)


def _print_results(names: list[str], labels: list[int], found: Any, classified: Any) -> None:
    classes, width = list(_CLASSES), max(map(len, names)) + 2
    print(f"{'detail of':{width}}{'found in':{width}}distance  class, by the other photographs")
    sources, predicted = found.ids[:, 0].tolist(), classified.ids[: len(labels), 0].tolist()
    for number, (name, source) in enumerate(zip(names, sources, strict=True)):
        verdict = ""
        if number < len(labels):
            right, given = classes[labels[number]], classes[predicted[number]]
            verdict = given if given == right else f"{given} (should be {right})"
        line = f"{name:{width}}{names[source]:{width}}{found.distances[number, 0]:8.3f}  {verdict}"
        print(line.rstrip())
    hits = sum(source == number for number, source in enumerate(sources))
    agreed = sum(given == right for given, right in zip(predicted, labels, strict=True))
    print(f"\nfound {hits} of {len(names)} details; classified {agreed} of {len(labels)}")
