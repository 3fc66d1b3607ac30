"""Fit the axes that turn a local feature into its code, and write them to a file.

    python -m benchmarks.detail_axes one_jax/pixels/detail_axes.npy

They are the principal axes of the features in ten photographs that scikit-image ships, none of
which is under copyright or in any benchmark. Other axes would need a new version of the column.
"""

import argparse
from pathlib import Path

import numpy as np
import skimage
from PIL import Image

from one_jax.pixels.details import stored_features

_PHOTOGRAPHS = "astronaut brick camera chelsea coffee coins grass gravel rocket text"


def fit_axes() -> np.ndarray:
    folder = Path(skimage.__path__[0], "data")
    photos = [Image.open(next(folder.glob(f"{name}.*"))) for name in _PHOTOGRAPHS.split()]
    found = [stored_features(photo.reduce(factor)) for photo in photos for factor in (1, 2)]
    descriptors = np.vstack([side.descriptors for own in found for side in (own, own.mirrored())])
    axes = np.linalg.eigh(np.cov(descriptors.T))[1][:, ::-1][:, :64]
    return np.column_stack([descriptors.mean(axis=0), axes]).astype(np.float16)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    np.save(parser.parse_args().file, fit_axes())
