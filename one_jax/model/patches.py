"""A backbone's patch maps, and the codes in which a gallery keeps them."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt8

from one_jax.arrays import Rows, Tensor
from one_jax.backbones.backbone import Backbone, embed
from one_jax.core import pca, pq
from one_jax.core.linalg import unit_length
from one_jax.core.regions import Regions
from one_jax.engine.blocks import on_host
from one_jax.engine.index import UNLABELLED, Index
from one_jax.engine.pca import fit_pca
from one_jax.errors import InputError, TooLittleDataError
from one_jax.io.images import ImageSource
from one_jax.model.describe import check_images, describe_all, half_precision

# Lloyd and Max's two-bit quantiser of a normal variable. A byte holds four such numbers.
_LEVELS, _PER_BYTE = np.array([-1.51, -0.4528, 0.4528, 1.51], np.float32), 4
_MAX_SEGMENTS, _MAX_BYTES = 60, 16_000
_NOISE = 0.1
FITTED_IMAGES, _SAMPLED_IMAGES = 64, 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PatchCoder:
    """Whitens a patch, and rounds each dimension to two bits."""

    projection: pca.Projection
    quantizer: pq.Quantizer

    def encode(
        self, maps: Float[Tensor, "images *grid width"]
    ) -> UInt8[np.ndarray, "images patches bytes"]:
        return np.array([_encode(self, own.reshape(-1, own.shape[-1])) for own in maps])

    def index(self, codes: Rows, present: Bool[np.ndarray, " images"]) -> Index:
        mask = np.broadcast_to(present[:, None], codes.shape[:2])
        labels = np.full(len(codes), UNLABELLED, np.int32)
        return Index(on_host(codes), mask, labels, self.projection, self.quantizer)


def patch_regions(backbone: Backbone) -> Regions:
    """One for each cell of its map, row by row."""
    pixels = jax.ShapeDtypeStruct((1, backbone.size, backbone.size, 3), jnp.uint8)
    rows, columns = jax.eval_shape(embed, backbone, pixels).feature_map.shape[1:3]
    if rows != columns or rows < 2:
        raise InputError(f"{backbone.name} gives no square map of patches; use another backbone")
    corners = np.array([(x, y, x + 1, y + 1) for y, x in np.ndindex(rows, rows)], np.float32)
    zeros = np.zeros(len(corners), np.int32)
    return Regions(corners / rows, zeros, zeros + 1, zeros, pooled=True)


def describe_patches(
    backbone: Backbone, images: Sequence[ImageSource], *, progress: bool = False
) -> Float[np.ndarray, "images rows columns width"]:
    """Each image's map of patches, from one pass, in float16.

    >>> from one_jax import load_backbone
    >>> describe_patches(load_backbone(), ["detail.jpg"]).shape
    (1, 16, 16, 384)
    """
    check_images(images, regions := patch_regions(backbone))
    maps = np.stack(
        [half_precision(own) for own in describe_all(backbone, images, regions, None, progress)]
    )
    return maps.reshape(len(maps), side := math.isqrt(len(regions)), side, -1)


def fit_patch_coder(maps: Float[Tensor, "images *grid width"]) -> PatchCoder:
    """To an even sample of them."""
    sample = np.asarray(on_host(maps)[:: -(-len(maps) // FITTED_IMAGES)])
    sample = sample.reshape(len(sample), -1, sample.shape[-1])
    _, patches, width = sample.shape
    dim = min(
        width, len(sample) * patches - 1, _PER_BYTE * min(_MAX_SEGMENTS, _MAX_BYTES // patches)
    )
    each = min(_PER_BYTE, dim)
    dim -= dim % each
    fit = functools.partial(
        fit_pca, dim=dim, standardize=True, whitening=0.5, shrinkage=1, root="none"
    )
    try:
        projection = fit(sample)
    except TooLittleDataError:
        # Blank pictures vary in few directions, and later ones need the others.
        noise = np.random.default_rng(0).standard_normal(sample.shape, np.float32)
        projection = fit(sample := sample + _NOISE * (sample.std(dtype=np.float32) + 1e-3) * noise)
    deviations = np.sqrt(
        np.mean([np.square(pca.project(projection, own)).mean(axis=0) for own in sample], axis=0)
    )
    words = np.array(list(itertools.product(_LEVELS, repeat=each)))
    codebooks = words * deviations.reshape(each, -1).T[:, None]
    return PatchCoder(jax.device_get(projection), pq.Quantizer(codebooks))


def patch_index(maps: Float[Tensor, "images rows columns width"], images: int) -> Index:
    if np.ndim(maps) != 4 or len(maps) != images:
        raise InputError(f"give patches= of all {images} images, as describe_patches returns them")
    coder = fit_patch_coder(maps)
    return coder.index(coder.encode(on_host(maps)), np.ones(images, bool))


def projected(index: Index, maps: Float[Tensor, "*grid width"]) -> Float[np.ndarray, "patches dim"]:
    """One map, as the index compares it."""
    assert index.projection
    if maps.shape[-1] != len(index.projection.mean):
        raise InputError("these patches are not as wide as the gallery's; use its backbone")
    return np.asarray(pca.project(index.projection, maps.reshape(-1, maps.shape[-1])))


@jax.jit
def decoded(quantizer: pq.Quantizer, codes: Tensor) -> Float[Array, "*patches dim"]:
    return unit_length(pq.decode_pq(quantizer, codes))


def stored_patches(index: Index, images: np.ndarray) -> Float[np.ndarray, "images patches dim"]:
    return np.array([decoded(index.quantizer, codes) for codes in on_host(index.rows)[images]])


def sampled_images(
    present: Bool[np.ndarray, " images"], count: int = _SAMPLED_IMAGES
) -> np.ndarray:
    """Spread evenly over those that are present."""
    images = np.flatnonzero(present)
    return (
        images[np.unique(np.linspace(0, len(images) - 1, count).astype(int))]
        if len(images)
        else images
    )


def at_size(backbone: Backbone, scale: int) -> Backbone:
    """The same network on larger pictures. Those of your own may take only their one size."""
    larger = dataclasses.replace(backbone, size=scale * backbone.size)
    try:
        patch_regions(larger)
    except (TypeError, ValueError):
        return backbone
    return larger


@jax.jit
def _encode(coder: PatchCoder, patches: Array) -> Array:
    """As `encode_pq`, but the codewords are a grid, so each dimension is rounded by itself."""
    segments, codewords, each = coder.quantizer.codebooks.shape
    # These codes have one level in all of their dimensions.
    diagonal = jnp.tile(np.linspace(0, codewords - 1, len(_LEVELS), dtype=int), (segments, 1))
    levels = pq.decode_pq(coder.quantizer, diagonal.T)
    vectors = pca.project(coder.projection, patches)[:, None]
    digits = (vectors > (levels[:-1] + levels[1:]) / 2).sum(axis=1).reshape(-1, each, segments)
    return (digits * len(_LEVELS) ** np.arange(each)[::-1, None]).sum(axis=1).astype(jnp.uint8)
