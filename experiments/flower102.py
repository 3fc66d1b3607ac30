"""Oxford Flowers-102 (Nilsback and Zisserman, 2008).

    python -m experiments.flower102 [--data DIR] [--preset NAME] [--pq] [--json]

Expect above 99% with the defaults. DIR holds jpg/, imagelabels.mat and setid.mat.
"""

import dataclasses
from pathlib import Path

import numpy as np
import scipy.io

from experiments.harness.command import main
from experiments.harness.datasets import Benchmark, LabelledImages, Split, listed_images, locate
from experiments.harness.download import Download
from one_jax.errors import InputError

_SITE = "https://www.robots.ox.ac.uk/~vgg/data/flowers/102"
# The archive has only the classes' numbers. These are its authors' names for them, in that order.
_NAMES = """
    pink primrose, hard-leaved pocket orchid, canterbury bells, sweet pea, english marigold, tiger
    lily, moon orchid, bird of paradise, monkshood, globe thistle, snapdragon, colt's foot, king
    protea, spear thistle, yellow iris, globe-flower, purple coneflower, peruvian lily, balloon
    flower, giant white arum lily, fire lily, pincushion flower, fritillary, red ginger, grape
    hyacinth, corn poppy, prince of wales feathers, stemless gentian, artichoke, sweet william,
    carnation, garden phlox, love in the mist, mexican aster, alpine sea holly, ruby-lipped
    cattleya, cape flower, great masterwort, siam tulip, lenten rose, barbeton daisy, daffodil,
    sword lily, poinsettia, bolero deep blue, wallflower, marigold, buttercup, oxeye daisy, common
    dandelion, petunia, wild pansy, primula, sunflower, pelargonium, bishop of llandaff, gaura,
    geranium, orange dahlia, pink-yellow dahlia, cautleya spicata, japanese anemone, black-eyed
    susan, silverbush, californian poppy, osteospermum, spring crocus, bearded iris, windflower,
    tree poppy, gazania, azalea, water lily, rose, thorn apple, morning glory, passion flower,
    lotus, toad lily, anthurium, frangipani, clematis, hibiscus, columbine, desert-rose, tree
    mallow, magnolia, cyclamen, watercress, canna lily, hippeastrum, bee balm, ball moss, foxglove,
    bougainvillea, camellia, mallow, mexican petunia, bromelia, blanket flower, trumpet creeper,
    blackberry lily
"""


def read(folder: Path) -> LabelledImages:
    (labels,) = _read_vectors(locate(folder, "imagelabels.mat"), "labels")
    train, validation, test = _read_vectors(locate(folder, "setid.mat"), "trnid", "valid", "tstid")
    # Ids start at 1. Training and validation together make the paper's 20 images a class.
    official = Split(np.sort(np.hstack([train, validation])) - 1, np.sort(test) - 1)
    if max(part.max() for part in official) >= len(labels):
        raise InputError(f"the .mat files in {folder} do not belong together; download them again")
    names = [f"image_{number:05d}.jpg" for number in range(1, len(labels) + 1)]
    data = listed_images(locate(folder, "jpg"), names, labels.tolist(), [official])
    titles = {str(n): " ".join(name.split()) for n, name in enumerate(_NAMES.split(","), start=1)}
    return dataclasses.replace(data, class_names=[titles.get(n, n) for n in data.class_names])


def _read_vectors(path: Path, *keys: str) -> list[np.ndarray]:
    try:
        contents = scipy.io.loadmat(path)
        return [contents[key].ravel().astype(int) for key in keys]
    except Exception as error:  # SciPy raises errors of many kinds on a damaged file.
        raise InputError(f"cannot read {path} ({error!r}); download it again") from error


BENCHMARK = Benchmark(
    name="flower102",
    title="Flowers-102",
    read=read,
    images=8189,
    short_side=500,
    paper={"one": 0.8624, "svm": 0.8549, "fused": 0.8682},
    train_per_class=20,
    tfds="oxford_flowers102",
    downloads=[
        Download(
            f"{_SITE}/imagelabels.mat",
            "4903e94206bac23bf772aadf06451916df56b58fc483a62db32a97b82656651d",
        ),
        Download(
            f"{_SITE}/setid.mat", "46b8678f91fd95d3c8f4feab80d271a6c834a1dd896fe29fd3e6ad9ce5c8dccd"
        ),
        Download(
            f"{_SITE}/102flowers.tgz",
            "2d01ecc807db462958cfe3d92f57a8c252b4abd240eb955770201e45f783b246",
        ),
    ],
)

if __name__ == "__main__":
    raise SystemExit(main(BENCHMARK))
