"""Fits a recipe's PCA and PQ, with their sizes shrunk to what there is enough data for."""

import dataclasses
import math
from collections.abc import Collection
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from one_jax.arrays import Rows, Tensor
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.engine.pca import data_rank, fit_pca, project, truncate
from one_jax.engine.pq import fit_pq
from one_jax.settings import Recipe, check_divisible

# Bounds PQ's training time and memory: 64 vectors for each of 4,096 codewords.
MAX_TRAINING_VECTORS = 2**18
# A codebook that the user did not size gets at least this many vectors for each codeword.
_VECTORS_PER_CODEWORD = 4
_IMAGES_PER_READ = 64


def fit_projection(
    recipe: Recipe,
    descriptors: Rows,
    *,
    quantized: bool,
    mask: Bool[Tensor, "*#images regions"] | None = None,
    fixed: Collection[str] = (),
) -> Projection:
    """Fit the recipe's PCA. Unless `dim` is in `fixed`, it shrinks to fit the data."""
    full = fit_pca(
        descriptors,
        standardize=recipe.standardize,
        whitening=recipe.whitening,
        shrinkage=recipe.shrinkage,
        root=recipe.root,
        mask=mask,
    )
    if "dim" in fixed and recipe.dim is not None:
        return truncate(full, recipe.dim)
    # Axes along which the data is flat are kept when nothing else is cut: they are where a
    # query differs from a very small database.
    cuts = recipe.dim is not None and recipe.dim < full.dim
    dim = min(recipe.dim, data_rank(full)) if recipe.dim and cuts else full.dim
    if quantized and dim % recipe.segments and dim > recipe.segments:
        dim = min(dim, max(data_rank(full), recipe.segments))
        dim -= dim % recipe.segments
    return full if dim == full.dim else truncate(full, max(dim, 1))


def fit_quantizer(
    recipe: Recipe,
    projection: Projection,
    descriptors: Rows,
    *,
    mask: Bool[Tensor, "*#images regions"] | None = None,
    fixed: Collection[str] = (),
    seed: int = 0,
    progress: bool = False,
) -> Quantizer:
    """Fit the recipe's PQ to a sample. Sizes that are not in `fixed` shrink to fit the data."""
    segments, codewords = recipe.segments, recipe.codewords
    if not {"segments", "dim"} & set(fixed):
        segments = math.gcd(segments, projection.dim)
    elif "segments" not in fixed:
        segments = min(segments, projection.dim)
    check_divisible(projection.dim, segments)
    sample = training_sample(projection, descriptors, mask, seed)
    if "codewords" not in fixed:
        supported = max(1, len(sample) // _VECTORS_PER_CODEWORD)
        codewords = min(codewords, 1 << supported.bit_length() - 1)
    key = jax.random.key(seed)
    shape: Any = {"segments": segments, "codewords": codewords, "interleave": recipe.interleave}
    return fit_pq(key, sample, progress=progress, **shape)


def training_sample(
    projection: Projection,
    descriptors: Rows,
    mask: Tensor | None,
    seed: int,
    limit: int = MAX_TRAINING_VECTORS,
) -> np.ndarray:
    """At most `limit` projected regions, drawn evenly from all the images."""
    chosen = np.array(np.broadcast_to(True if mask is None else mask, descriptors.shape[:2]))
    surplus = np.random.default_rng(seed).permutation(np.flatnonzero(chosen))[limit:]
    chosen.flat[surplus] = False
    reads = [slice(n, n + _IMAGES_PER_READ) for n in range(0, len(chosen), _IMAGES_PER_READ)]
    blocks = (descriptors[some][chosen[some]] for some in reads if chosen[some].any())
    return np.concatenate([project(projection, block) for block in blocks])


def fitted_recipe(recipe: Recipe, projection: Projection, quantizer: Quantizer | None) -> Recipe:
    """The recipe with the sizes that its models really have."""
    if quantizer is not None:
        segments, codewords, _ = quantizer.codebooks.shape
        recipe = dataclasses.replace(recipe, segments=segments, codewords=codewords)
    return dataclasses.replace(recipe, dim=projection.dim)
