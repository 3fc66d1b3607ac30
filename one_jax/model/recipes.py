"""What a recipe means for describing: its backbone, its regions, and their weights in a query."""

import os

from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.backbone_specs import OWN, SPECS, has_taps, is_transformer
from one_jax.backbones.backbone import Backbone
from one_jax.core.regions import Regions
from one_jax.engine.grid import grid_regions, region_weights
from one_jax.io.weights import load_backbone
from one_jax.settings import Recipe, adjusted


def recipe_regions(recipe: Recipe) -> Regions:
    """The regions to describe a gallery with.

    >>> from one_jax import preset
    >>> len(recipe_regions(preset("paper")))
    220
    """
    return grid_regions(
        layers=recipe.layers,
        rotated_layers=recipe.rotated_layers,
        tiled_layers=recipe.tiled_layers,
        fine_layers=recipe.fine_layers,
        pooled=recipe.mode == "pooled",
    )


def query_weights(
    recipe: Recipe, regions: Regions, global_weight: float
) -> Float[Tensor, "*images regions"]:
    asking = None if recipe.query_all_passes else regions.passes == 0
    return region_weights(regions, global_weight=global_weight, mask=asking)


def search_recipe(recipe: Recipe) -> Recipe:
    """How to describe a picture that is only searched for: without passes that would not count."""
    if recipe.query_all_passes:
        return recipe
    return adjusted(recipe, rotated_layers=0, tiled_layers=0, fine_layers=0)


def naming_backbone(recipe: Recipe, backbone: Backbone | None, width: int) -> Recipe:
    """The recipe, with the network that gave descriptors of that width."""
    if backbone is not None:
        name = OWN if backbone.taps and not has_taps(backbone.name) else backbone.name
        own = {"backbone": name, "image_size": backbone.size, "taps": backbone.taps}
        in_bytes = backbone.precision == "int8" and is_transformer(name)
        if in_bytes != (recipe.precision == "int8"):
            own["precision"] = "int8" if in_bytes else "auto"
        return adjusted(recipe, **own)
    named = [spec for spec in SPECS if recipe.backbone in (spec.name, spec.repository)]
    each, pooled = width / (1 + len(recipe.taps)), recipe.mode == "pooled"
    if all(each == (spec.map_width if pooled else spec.descriptor_width) for spec in named):
        return recipe
    tapped = any(spec.has_taps and spec.map_width == each for spec in SPECS)
    return adjusted(recipe, backbone=OWN, taps=recipe.taps if tapped else ())


def network_recipe(recipe: Recipe) -> Recipe:
    """Only what `recipe_backbone` reads, so that recipes with one network can share it."""
    names = "backbone", "image_size", "taps", "precision"
    return Recipe(**{name: getattr(recipe, name) for name in names})


def recipe_backbone(recipe: Recipe, weights: str | os.PathLike[str] | None = None) -> Backbone:
    """The recipe's network, by `load_backbone`.

    >>> from one_jax import preset
    >>> recipe_backbone(preset("fast")).taps
    (0.5, 0.67)
    """
    return load_backbone(
        recipe.backbone,
        weights=weights,
        image_size=recipe.image_size,
        taps=recipe.taps,
        precision=recipe.precision,
    )
