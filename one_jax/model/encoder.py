"""What is fitted to a sample of a gallery, and turns any descriptors into a `Model`'s rows.

`fit_model` encodes a whole gallery at once. A stored index encodes its photos as they come.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from one_jax.arrays import Rows
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.core.regions import Regions
from one_jax.engine.checks import broadcast
from one_jax.engine.index import CASCADE_IMAGES, UNLABELLED, Index, encode_rows
from one_jax.engine.signatures import Signatures, random_planes, sign_images
from one_jax.model.classifier import make_gists
from one_jax.model.compression import fit_projection, fit_quantizer
from one_jax.model.model import Model
from one_jax.settings import Recipe


class Encoded(NamedTuple):
    """For each image: its projected vectors or their codes, and what else the recipe reads."""

    rows: Any
    signatures: Any = None
    gists: Any = None


@dataclass(frozen=True, kw_only=True)
class Encoder:
    """Without `planes`, the gallery is too small for the cascade."""

    recipe: Recipe
    regions: Regions
    projection: Projection
    quantizer: Quantizer | None = None
    planes: Float[np.ndarray, "dim 512"] | None = None

    def encode(self, descriptors: Rows) -> Encoded:
        mask = broadcast(self.regions.mask, descriptors.shape[:2], "mask", bool)
        rows = encode_rows(descriptors, mask, self.projection, self.quantizer)
        bits = None if self.planes is None else sign_images(self.planes, rows, self.quantizer, mask)
        recipe = self.recipe
        gists = make_gists(recipe, self.regions, descriptors) if recipe.class_slem else None
        return Encoded(rows, bits, gists)

    def model(self, encoded: Encoded, live: Bool[np.ndarray, " images"] | None = None) -> Model:
        """Without labels. Images that are not `live` are never found."""
        rows, bits, gists = encoded
        planes = self.planes if len(rows) >= CASCADE_IMAGES else None
        mask = self.regions.mask if live is None else live[:, None]
        index = Index(
            rows=rows,
            mask=np.broadcast_to(mask, rows.shape[:2]),
            labels=np.full(len(rows), UNLABELLED, np.int32),
            projection=self.projection,
            quantizer=self.quantizer,
            signatures=None if planes is None else Signatures(planes, bits[:]),
        )
        return Model(recipe=self.recipe, regions=self.regions, index=index, gists=gists)


def fit_encoder(
    recipe: Recipe,
    regions: Regions,
    sample: Rows,
    *,
    images: float,
    quantize: bool,
    projection: Projection | None = None,
    quantizer: Quantizer | None = None,
    **training: Any,
) -> Encoder:
    """For a gallery of up to that many `images`. `training` is for `fit_quantizer`."""
    if projection is None:
        projection = fit_projection(recipe, sample, quantized=quantize, mask=regions.mask)
    if quantize and quantizer is None:
        quantizer = fit_quantizer(recipe, projection, sample, mask=regions.mask, **training)
    planes = random_planes(projection.dim) if images >= CASCADE_IMAGES else None
    return Encoder(
        recipe=recipe, regions=regions, projection=projection, quantizer=quantizer, planes=planes
    )
