"""Details for a gallery of any size: some real ones, and then real features with flipped bits."""

import functools
from pathlib import Path

import numpy as np
from jaxtyping import UInt64

from one_jax.engine.postings import invert
from one_jax.io.cache import has_entry, write_entry
from one_jax.io.images import ImageSource, read_image
from one_jax.model.details import Details
from one_jax.pixels.details import packed_details, stored_features
from one_jax.progress import track

# A stored index has files of up to 65,536 images, and a few smaller ones.
_IMAGES_A_FILE = 50_000


def real_details(photo: ImageSource) -> UInt64[np.ndarray, "features 2"]:
    return packed_details(stored_features(read_image(photo).image))


def filled_details(
    real: UInt64[np.ndarray, "photos features 2"],
    others: UInt64[np.ndarray, "others features 2"],
    images: int,
    folder: Path,
) -> Details:
    """The `real` ones come first, and the rest have as many features, drawn from the `others`.

    Each of those has an eighth of its bits flipped. Files that `folder` already has are kept.
    """
    pool, starts = others[others[..., 1] > 0], range(0, images, _IMAGES_A_FILE)
    paths = {start: folder / f"{start}.npy" for start in starts}
    missing = [start for start, path in paths.items() if not has_entry(path)]
    for start in track(missing, len(missing), "filling", show=True, unit="file"):
        rng = np.random.default_rng(start)
        shape = min(_IMAGES_A_FILE, images - start), real.shape[1]
        filler = pool[rng.integers(len(pool), size=shape)]
        flips = (rng.integers(2**64, size=shape, dtype=np.uint64) for _ in range(3))
        filler[..., 0] ^= functools.reduce(np.bitwise_and, flips)
        own = real[start:][: len(filler)]
        filler[: len(own)] = own
        write_entry(paths[start], invert(filler))
    files = tuple(np.load(path, mmap_mode="r") for path in paths.values())
    return Details(files, tuple(np.split(np.arange(images), starts[1:])), np.ones(images, bool))
