"""Fits a `Model` to described images, and to their labels."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from one_jax.arrays import Rows, Tensor
from one_jax.backbone_specs import OWN
from one_jax.backbones.backbone import Backbone
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.core.regions import Regions
from one_jax.engine.grid import unplaced_regions
from one_jax.engine.index import build_index, check_not_empty, with_labels
from one_jax.errors import InputError
from one_jax.model.calibration import fit_calibration
from one_jax.model.class_fitting import MAX_CLASSES, fit_gist_classifier
from one_jax.model.classifier import checked_meanings
from one_jax.model.details import Details
from one_jax.model.encoder import fit_encoder
from one_jax.model.model import Model
from one_jax.model.patches import patch_index
from one_jax.model.recipes import naming_backbone, recipe_regions
from one_jax.model.rerank import Reranker
from one_jax.settings import MAX_EXACT_IMAGES, Recipe, preset


def fit_model(
    descriptors: Rows,
    labels: Int[Tensor, " images"] | Sequence[int] | None = None,
    *,
    recipe: Recipe | None = None,
    backbone: Backbone | None = None,
    regions: Regions | None = None,
    projection: Projection | None = None,
    quantizer: Quantizer | None = None,
    quantize: bool | None = None,
    rerankers: Sequence[Reranker] = (),
    details: Details | None = None,
    patches: Float[Tensor, "images rows columns width"] | None = None,
    meanings: Float[Tensor, "images dim"] | None = None,
    names: Float[Tensor, "classes dim"] | None = None,
    calibrate: bool = True,
    seed: int = 0,
) -> Model:
    """Fit every stage of a recipe to a gallery, as `one-jax index` does.

    Args:
        descriptors: `[images, regions, dim]`, as `describe` returns them.
        labels: class numbers from 0, for `classify_model`; -1 leaves an image unlabelled.
            Class SLEM learns from those too, by how they lie among the others.
        recipe: by default, the default preset. Its sizes shrink to fit a small gallery.
        backbone: the network that described them, for the model's recipe to name. Without it,
            the recipe's is named only if its descriptors are as wide as these, and else `custom`.
        regions: those that were described, if they are not the recipe's own.
        projection: from `fit_pca`, in place of one fitted to the gallery.
        quantizer: likewise, from `fit_pq`.
        quantize: whether to keep PQ codes in place of vectors; by default, above 10,000 images.
        rerankers: such as a `SlemReranker`.
        details: from `describe_details`, by which `search_pictures` finds small parts.
        patches: from `describe_patches`, by which `locate_model` finds a thing.
        meanings: from `WordEncoder.pictures`, for `search_words` and as a cue for class SLEM.
        names: from `WordEncoder.names`, one for each class: a prior that the examples correct.
        calibrate: whether to fit `confidence` and `unknown`, by leaving examples out in turn.
        seed: of PQ's training.

    >>> import one_jax as oj
    >>> recipe = oj.preset("fast", layers=2)
    >>> gallery = np.random.default_rng(0).normal(size=(6, len(oj.recipe_regions(recipe)), 12))
    >>> len(fit_model(gallery, [0, 0, 1, 1, 2, 2], recipe=recipe))
    6
    """
    recipe = recipe or preset()
    regions = recipe_regions(recipe) if regions is None else regions
    _check_gallery(descriptors, regions)
    if details is not None and len(details.present) != len(descriptors):
        raise InputError(f"give details= of all {len(descriptors)} images, in the same order")
    if quantize is None:
        quantize = quantizer is not None or len(descriptors) > MAX_EXACT_IMAGES
    given: dict[str, Any] = {"projection": projection, "quantizer": quantizer, "seed": seed}
    recipe, count = naming_backbone(recipe, backbone, descriptors.shape[2]), len(descriptors)
    encoder = fit_encoder(recipe, regions, descriptors, images=count, quantize=quantize, **given)
    model = dataclasses.replace(
        encoder.model(encoder.encode(descriptors)),
        rerankers=tuple(rerankers),
        details=details,
        patches=None if patches is None else patch_index(patches, count),
        meanings=None if meanings is None else checked_meanings(meanings, count),
    )
    if labels is None:
        return model
    return fit_labels(model, labels, descriptors=descriptors, names=names, calibrate=calibrate)


def fit_labels(
    model: Model,
    labels: Int[Tensor, " images"] | Sequence[int],
    *,
    descriptors: Rows | None = None,
    names: Float[Tensor, "classes dim"] | None = None,
    calibrate: bool = True,
    progress: bool = False,
) -> Model:
    """The same gallery with other labels. Only the classifier and the calibration are fitted.

    To calibrate ONE, give the gallery's `descriptors`; otherwise its rows stand in for them.
    `names` are as in `fit_model`.

    >>> import one_jax as oj
    >>> gallery = np.random.default_rng(0).normal(size=(4, 56, 12))
    >>> oj.classify_model(fit_labels(fit_model(gallery), [0, -1, 1, 1]), gallery[3]).ids
    array([1], dtype=int32)
    """
    index = with_labels(model.index, labels)
    model = dataclasses.replace(model, index=index, classifier=None, calibration=None)
    if names is not None and (
        model.meanings is None or np.shape(names) != (index.classes, model.meanings.shape[1])
    ):
        raise InputError(
            f"names have shape {np.shape(names)}; give a vector for each of the {index.classes} "
            "classes, and the gallery's meanings="
        )
    if model.gists is not None and 0 < index.classes <= MAX_CLASSES:
        numbers, live = np.asarray(index.labels), np.asarray(index.mask.any(axis=1))
        images = model.gists, numbers, live, model.meanings
        classifier = fit_gist_classifier(model.recipe, *images, names)
        model = dataclasses.replace(model, classifier=classifier)
    if not calibrate:
        return model
    return dataclasses.replace(model, calibration=fit_calibration(model, descriptors, progress))


def plain_model(
    vectors: Float[Tensor, "images dim"], labels: Int[Tensor, " images"] | None = None
) -> Model:
    """The simplest baseline: one vector an image, compared as it is."""
    index = build_index(vectors[:, None], labels=labels)
    recipe = Recipe(backbone=OWN, layers=1, rotated_layers=0)
    return Model(recipe, unplaced_regions(np.ones(1, bool)), index)


def _check_gallery(descriptors: Rows, regions: Regions) -> None:
    if len(descriptors.shape) != 3 or descriptors.shape[1] != len(regions):
        raise InputError(
            f"descriptors have shape {descriptors.shape}; give [images, {len(regions)}, dim] for "
            "these regions, or give the regions= that they were described with"
        )
    check_not_empty(descriptors)
