"""A generation's models: how they are fitted, stored, and turn descriptors into columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from one_jax.arrays import Rows
from one_jax.backbones.backbone import Backbone
from one_jax.collection import limits
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.core.regions import Regions
from one_jax.engine.index import CASCADE_IMAGES
from one_jax.engine.pca import project
from one_jax.engine.pq import encode_pq, pack_codes
from one_jax.engine.signatures import random_planes, sign_images
from one_jax.errors import InputError, option
from one_jax.io.models import flatten_model, restore_model
from one_jax.model.compression import fit_projection, fit_quantizer
from one_jax.model.recipes import recipe_backbone, recipe_regions
from one_jax.settings import Recipe
from one_jax.store.catalog import Catalog
from one_jax.store.columns import CODES, SIGNATURES, VECTORS
from one_jax.store.files import map_column
from one_jax.store.state import State, StoredModel
from one_jax.store.writer import Writer


@dataclass(frozen=True)
class Generation:
    """The parts of a `Model` between an image's descriptors and its searchable rows."""

    regions: Regions
    projection: Projection
    quantizer: Quantizer | None = None
    planes: np.ndarray | None = None

    def encode(self, descriptors: np.ndarray) -> dict[str, np.ndarray]:
        vectors = project(self.projection, descriptors)
        rows = vectors if self.quantizer is None else encode_pq(self.quantizer, vectors)
        return self.columns(np.asarray(rows))

    def columns(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """What is stored of projected vectors or, if there is a quantizer, of codes."""
        if self.quantizer is None:
            stored = {VECTORS: rows.astype(np.float16)}
        else:
            stored = {CODES: pack_codes(rows, self.quantizer.codebooks.shape[1])}
        if self.planes is None:
            return stored
        return stored | {SIGNATURES: sign_images(self.planes, rows, self.quantizer)}


def fit_generation(recipe: Recipe, sample: Rows, images: int, progress: bool) -> Generation:
    """Fit to a sample of a collection that is to hold this many `images`."""
    regions, quantized = recipe_regions(recipe), images > limits.MAX_EXACT_IMAGES
    projection = fit_projection(recipe, sample, quantized=quantized)
    quantizer = fit_quantizer(recipe, projection, sample, progress=progress) if quantized else None
    # The collection may grow into the cascade before it is next refitted.
    signed = quantized or images * (1 + limits.EXACT_REFIT_SHARE) >= CASCADE_IMAGES
    planes = random_planes(projection.dim) if signed else None
    return Generation(regions, projection, quantizer, planes)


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
            f"({backbone.fingerprint:.12}); give those with {option('weights')}, "
            "or make a new index"
        )
    return backbone
