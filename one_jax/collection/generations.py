"""A generation is an `Encoder` and the segments that it made. This stores and loads both."""

from typing import Any

import numpy as np

from one_jax.arrays import Rows
from one_jax.backbones.backbone import Backbone
from one_jax.collection import limits
from one_jax.engine.pq import pack_codes
from one_jax.errors import InputError, option
from one_jax.io.models import flatten_model, restore_model
from one_jax.model.encoder import Encoded, Encoder, fit_encoder
from one_jax.model.model import Model
from one_jax.model.recipes import recipe_backbone, recipe_regions
from one_jax.settings import Recipe
from one_jax.store.catalog import Catalog
from one_jax.store.family import Family
from one_jax.store.files import map_column
from one_jax.store.state import State, StoredModel
from one_jax.store.writer import Writer


def fit_generation(recipe: Recipe, sample: Rows, images: int, progress: bool) -> Encoder:
    """Fit to a sample of a collection that is to hold this many `images`."""
    # The collection may grow into the cascade before it is next refitted.
    most, quantize = images * (1 + limits.EXACT_REFIT_SHARE), images > limits.MAX_EXACT_IMAGES
    regions = recipe_regions(recipe)
    return fit_encoder(recipe, regions, sample, images=most, quantize=quantize, progress=progress)


def encoded_columns(encoder: Encoder, encoded: Encoded) -> dict[str, np.ndarray]:
    """As a segment stores them."""
    rows, quantizer = np.asarray(encoded.rows), encoder.quantizer
    rows = pack_codes(rows, quantizer.codebooks.shape[1]) if quantizer else rows.astype(np.float16)
    columns = zip(_column_names(encoder), encoded._replace(rows=rows), strict=True)
    return {name: np.asarray(column) for name, column in columns if column is not None}


def stored_model(encoder: Encoder, rows: Family) -> Model:
    columns = (rows.column(n) if rows.has_column(n) else None for n in _column_names(encoder))
    return encoder.model(Encoded(*columns), rows.live)


def _column_names(encoder: Encoder) -> Encoded:
    rows = "codes" if encoder.quantizer else "vectors"
    return Encoded(rows=rows, signatures="signatures", gists="gists")


def store_encoder(writer: Writer, role: str, encoder: Encoder, covers: int) -> StoredModel:
    fitted = {name: part for name, part in vars(encoder).items() if name != "recipe"}
    return store_model(writer, role, fitted, covers)


def load_encoder(catalog: Catalog, state: State, generation: StoredModel) -> Encoder:
    return Encoder(recipe=state.recipe, **load_model(catalog, generation))


def store_model(
    writer: Writer, role: str, model: dict[str, Any], covers: int, **state: Any
) -> StoredModel:
    return writer.add_model(role, *flatten_model(model), covers, **state)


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
