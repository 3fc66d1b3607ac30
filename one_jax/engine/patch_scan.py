"""Cuts a gallery of patch codes to the images that a few probes find something in."""

import dataclasses

import numpy as np
from jaxtyping import Float, Int

from one_jax.engine.index import Index
from one_jax.engine.search import search

PROBES = 8


def promising_images(
    index: Index,
    images: Int[np.ndarray, " images"],
    probes: Float[np.ndarray, "probes dim"],
    count: int,
) -> Int[np.ndarray, " count"]:
    """In rising order. The probes are projected already, and a longer one counts more."""
    lengths = np.linalg.norm(probes, axis=1)
    asked = probes / lengths.clip(1e-9)[:, None]
    plain = dataclasses.replace(index, projection=None)
    return np.sort(search(plain, asked, top_k=count, weights=lengths, candidates=images).ids)
