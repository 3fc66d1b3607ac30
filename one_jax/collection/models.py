"""A generation's models: how they are fitted, stored, and turn descriptors into columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from one_jax.arrays import Rows
from one_jax.backbones.backbone import Backbone
from one_jax.collection import limits
from one_jax.collection.catalog import Catalog
from one_jax.collection.columns import CODES, SIGNATURES, VECTORS
from one_jax.collection.state import State, StoredModel
from one_jax.collection.storage import map_column
from one_jax.collection.writer import Writer
from one_jax.compress.packing import pack_codes
from one_jax.compress.pca import Projection, project
from one_jax.compress.pq import Quantizer, encode_pq
from one_jax.errors import InputError
from one_jax.io.models import flatten_model, restore_model
from one_jax.nearest.signatures import random_planes, sign_images
from one_jax.pipeline.build import fit_projection, fit_quantizer, recipe_backbone, recipe_regions
from one_jax.regions.grid import Regions
from one_jax.settings import Recipe


@dataclass(frozen=True)
class Models:
    """Everything between an image's descriptors and its searchable rows."""

    regions: Regions
    projection: Projection
    quantizer: Quantizer | None = None
    planes: np.ndarray | None = None

    def encode(self, descriptors: np.ndarray) -> dict[str, np.ndarray]:
        vectors = project(self.projection, descriptors)
        if self.quantizer is None:
            return {VECTORS: np.asarray(vectors, np.float16)}
        return self.code_columns(np.asarray(encode_pq(self.quantizer, vectors)))

    def code_columns(self, codes: np.ndarray) -> dict[str, np.ndarray]:
        assert self.quantizer
        assert self.planes is not None
        return {
            CODES: pack_codes(codes, self.quantizer.codebooks.shape[1]),
            SIGNATURES: sign_images(self.planes, codes, self.quantizer),
        }


def fit_models(recipe: Recipe, sample: Rows, images: int, progress: bool) -> Models:
    """Fit to a sample of a collection that is to hold this many `images`."""
    regions, quantized = recipe_regions(recipe), images > limits.MAX_EXACT_IMAGES
    projection = fit_projection(recipe, sample, quantized=quantized)
    if not quantized:
        return Models(regions, projection)
    quantizer = fit_quantizer(recipe, projection, sample, progress=progress)
    return Models(regions, projection, quantizer, random_planes(projection.dim))


def store_model(writer: Writer, role: str, model: dict[str, Any], covers: int) -> StoredModel:
    return writer.add_model(role, *flatten_model(model), covers)


def load_model(catalog: Catalog, model: StoredModel) -> dict[str, Any]:
    names = [file.name for file in catalog.files() if file.folder == model.folder]
    arrays = {name: map_column(catalog.folder, model.folder, name) for name in names}
    return dict(restore_model(model.structure, arrays))


def stored_backbone(state: State, weights: Any = None) -> Backbone:
    """The index's backbone. Descriptors from other weights would mean something else."""
    source = state.weights if weights is None else weights
    backbone = recipe_backbone(state.recipe, source)
    if state.weights_hash not in (None, backbone.fingerprint):
        raise InputError(
            f"this index was built with other weights for {state.recipe.backbone} (SHA-256 "
            f"{state.weights_hash:.12}) than {source or 'the published ones'} "
            f"({backbone.fingerprint:.12}); give those with --weights, or make a new index"
        )
    return backbone
