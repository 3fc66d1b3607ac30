"""Find the sources of edited pictures among the photographs that scikit-image ships.

One of the queries comes from a photograph that is not in the gallery. Each photograph with a label
is also classified by the others. Nothing is trained. The backbone's weights are downloaded once,
and kept in your cache folder with the compiled programs.
"""

import argparse
import shutil
from pathlib import Path
from typing import Any

from one_jax.cli.options import add_server_flags, add_weights_flag
from one_jax.cli.stopping import until_stopped
from one_jax.errors import InputError, import_extra

# Model-labelled. All are in scikit-image's wheel, so none is downloaded.
_CLASSES: dict[str, tuple[str, ...]] = {
    "motorcycle": ("motorcycle_left.png", "motorcycle_right.png"),
    "person": ("astronaut.png", "camera.png"),
    "surface": ("brick.png", "grass.png", "gravel.png"),
    "tissue": ("retina.jpg", "microaneurysms.png", "ihc.png", "cell.png"),
    "writing": ("page.png", "text.png"),
}
_UNLABELLED = "chelsea.png", "coffee.png", "hubble_deep_field.jpg", "rocket.jpg"
_ABSENT = "coins.png"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="of how the queries are cut")
    parser.add_argument("--serve", action="store_true", help="open the photographs in a browser")
    add_server_flags(parser)
    add_weights_flag(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.seed < 0:
        raise InputError(f"--seed {arguments.seed} is negative; use 0 or more")
    if not arguments.serve:
        return _show(arguments)
    from one_jax.store.thumbnails import sweep_orphans

    with until_stopped(then=sweep_orphans) as scratch:
        return _serve(arguments, scratch)


def _show(arguments: argparse.Namespace) -> None:
    import numpy as np

    import one_jax as oj
    from one_jax.io.images import read_image

    folder = _photographs()
    names = [*(name for members in _CLASSES.values() for name in members), *_UNLABELLED]
    labels = [n for n, members in enumerate(_CLASSES.values()) for _ in members]
    photos = {name: read_image(folder / name).image for name in (*names, _ABSENT)}
    gallery, recipe = [photos[name] for name in names], oj.preset()
    backbone, regions = oj.recipe_backbone(recipe, arguments.weights), oj.recipe_regions(recipe)
    descriptors = oj.describe(backbone, gallery, regions, progress=True)
    model = oj.fit_model(descriptors, labels + [-1] * len(_UNLABELLED), recipe=recipe)
    print(f"{len(names)} photographs, {len(regions)} regions each, described by {backbone.name}\n")

    queries = _queries(photos, np.random.default_rng(arguments.seed))
    findings = oj.search_pictures(model, backbone, list(queries.values()), gallery, top_k=1)
    for query, finding in zip(queries, findings, strict=True):
        verdict = "found in" if finding.found else "not in the gallery; the nearest look-alike is"
        print(f"{query:{max(map(len, queries))}}  {verdict} {names[finding.ids[0]]}")

    own = np.arange(len(labels))
    predicted = oj.classify_model(model, descriptors[own], leave_out=own).ids[:, 0]
    right = np.count_nonzero(predicted == np.array(labels))
    print(f"\nclassified {right} of {len(labels)} photographs rightly, each by the others")


def _serve(arguments: argparse.Namespace, scratch: Path) -> None:
    """From copies in a temporary folder, with one of them twice."""
    from PIL import Image

    from one_jax.collection.updating.update import index_folder
    from one_jax.server.app import serve

    source, weights = _photographs(), arguments.weights
    photos, index = scratch / "photos", scratch / "index"
    for label, names in (_CLASSES | {"": _UNLABELLED}).items():
        (photos / label).mkdir(parents=True, exist_ok=True)
        for name in names:
            shutil.copy(source / name, photos / label)
    Image.open(source / "coffee.png").reduce(2).save(photos / "coffee (sent).jpg")
    index_folder(photos, index, labels="folders", weights=weights)
    browser = not arguments.no_browser
    serve(index, scratch, host=None, port=arguments.port, browser=browser, weights=weights)


def _photographs() -> Path:
    return Path(import_extra("skimage", extra="demo").__path__[0]) / "data"


def _queries(photos: dict[str, Any], rng: Any) -> dict[str, Any]:
    from PIL import Image, ImageDraw, ImageOps

    def part(name: str, side: float) -> Image.Image:
        (width, height), (x, y) = photos[name].size, rng.uniform(0.15, 0.85 - side, 2)
        return photos[name].crop((x * width, y * height, (x + side) * width, (y + side) * height))

    def in_a_chat(name: str) -> Image.Image:
        draw = ImageDraw.Draw(screen := Image.new("RGB", (450, 975), "white"))
        for top in range(20, 950, 70):
            draw.rounded_rectangle(
                (left := rng.choice([15, 130]), top, left + 305, top + 50), 14, "#dcf5c8"
            )
            draw.text((left + 14, top + 14), "have you seen this one?", "black", font_size=20)
        screen.paste(ImageOps.contain(photos[name], (280, 280)), (150, int(rng.integers(100, 600))))
        return screen

    grey = ImageOps.mirror(part("astronaut.png", 0.5).convert("L"))
    return {
        "a hundredth of hubble_deep_field.jpg": part("hubble_deep_field.jpg", 1 / 10),
        "a ninth of chelsea.png": part("chelsea.png", 1 / 3),
        "a turned crop of coffee.png": part("coffee.png", 0.6).rotate(rng.uniform(100, 260)),
        "a mirrored, grey crop of astronaut.png": grey,
        "a screenshot of a chat with rocket.jpg": in_a_chat("rocket.jpg"),
        f"a chat with {_ABSENT}, which is left out": in_a_chat(_ABSENT),
    }
