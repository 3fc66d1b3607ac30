"""SLEM's negatives, kept apart from the images that are evaluated."""

import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from experiments.harness.datasets import list_images
from one_jax.errors import InputError, option
from one_jax.io.images import ImageSource, content_hash

log = logging.getLogger(__name__)

MAX_NEGATIVES = 10_000


def read_negatives(
    folder: Path | None,
    evaluated: Iterable[ImageSource],
    limit: int = MAX_NEGATIVES,
    flag: str = "negatives",
) -> tuple[list[Path], list[str]]:
    """Paths and names of up to `limit` images in `folder` that are not among the evaluated."""
    if folder is None:
        raise InputError(
            f"SLEM needs negatives; give a folder of unrelated images with {option('negatives')}"
        )
    names = list_images(folder)
    sample = sorted(np.random.default_rng(0).permutation(len(names))[:limit])
    taken = set(map(content_hash, evaluated))
    kept = [names[n] for n in sample if content_hash(folder / names[n]) not in taken]
    if len(kept) < 2:
        raise InputError(
            f"{folder} has {len(kept)} images that are not in the data set; "
            f"give {option(flag)} a folder of two or more unrelated images"
        )
    if len(kept) < len(sample):
        log.warning("%d negatives are in the data set, and are left out", len(sample) - len(kept))
    return [folder / name for name in kept], kept
