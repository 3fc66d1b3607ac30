"""An estimator that takes pictures."""

import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn import base
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from one_jax.arrays import Rows
from one_jax.errors import InputError
from one_jax.estimators.scores import as_seed, class_distances, decisions
from one_jax.io.images import is_picture
from one_jax.model.ask import Prediction, classify_model
from one_jax.model.describe import describe
from one_jax.model.describe_cached import describe_cached
from one_jax.model.fit import fit_model
from one_jax.model.recipes import network_recipe, recipe_backbone, recipe_regions
from one_jax.model.words import WordEncoder
from one_jax.settings import DEFAULT_PRESET, Recipe, preset

# About what calibration finds, for when the examples are too few for it.
_USUAL_TEMPERATURE = 0.1

# The backbone is shared between clones, and is not pickled with them.
_backbone = functools.lru_cache(2)(recipe_backbone)
_words = functools.cache(WordEncoder)


@dataclass(kw_only=True, eq=False, repr=False)
class ImageClassifier(base.ClassifierMixin, base.BaseEstimator):
    """The classifier of `one-jax classify`, for paths, files' bytes, Pillow images or arrays.

    Args:
        preset: the recipe.
        backbone: overrides the recipe's; None keeps it. So do the next three.
        layers: grid layers.
        dim: dimensions kept by PCA.
        class_slem: whether to classify by class SLEM, or by ONE.
        settings: any other parts of the recipe to override, by name.
        weights: the backbone's weights, in place of the published ones.
        cache: a folder to keep descriptors in, so that cross-validation describes an image once.
        random_state: seeds PQ's training, which a gallery of over 10,000 images gets.
        text: whether to use SigLIP 2 as well, with the classes' names as a prior.

    >>> from pathlib import Path
    >>> paths = sorted(Path("photos").glob("*/*.jpg"))
    >>> classifier = ImageClassifier().fit(paths, [path.parent.name for path in paths])
    >>> classifier.predict(["detail.jpg"]).tolist()
    ['cat']
    """

    preset: str = DEFAULT_PRESET
    backbone: str | None = None
    layers: int | None = None
    dim: int | None = None
    class_slem: bool | None = None
    settings: Mapping[str, Any] | None = None
    weights: str | os.PathLike[str] | None = None
    cache: str | os.PathLike[str] | None = None
    random_state: Any = 0
    text: bool = False

    def fit(self, X: Any, y: ArrayLike) -> Self:
        pictures, names = _pictures(X), column_or_1d(y, warn=True)
        check_consistent_length(pictures, names)
        check_classification_targets(names)
        given = {name: getattr(self, name) for name in ("backbone", "layers", "dim", "class_slem")}
        overrides = {name: value for name, value in given.items() if value is not None}
        recipe = preset(self.preset, **dict(self.settings or {}) | overrides)
        descriptors = self._describe(recipe, pictures)
        self.classes_, labels = np.unique(names, return_inverse=True)
        self.model_ = fit_model(
            descriptors,
            labels,
            recipe=recipe,
            meanings=self._meanings(pictures) if self.text else None,
            names=_words().names(self.classes_.tolist()) if self.text else None,
            seed=as_seed(self.random_state),
        )
        return self

    def predict(self, X: Any) -> np.ndarray:
        nearest = self._classify(X).ids[:, 0]
        return self.classes_[nearest]

    def predict_proba(self, X: Any) -> np.ndarray:
        """The likeliest class gets the command line's `confidence`; the others share the rest."""
        found, calibration = self._classify(X), self.model_.calibration
        temperature = float(calibration.temperature) if calibration else _USUAL_TEMPERATURE
        logits = -class_distances(found).astype(float) / temperature
        if found.confidence is None:
            return softmax(logits, axis=1)
        first, confidence = np.asarray(found.ids[:, :1]), found.confidence[:, None].astype(float)
        np.put_along_axis(logits, first, -np.inf, axis=1)
        chances = softmax(logits, axis=1) * (1 - confidence)
        np.put_along_axis(chances, first, confidence, axis=1)
        return chances

    def decision_function(self, X: Any) -> np.ndarray:
        """Minus the distance to each class; with two classes, the second's lead."""
        return decisions(self._classify(X))

    def _classify(self, X: Any) -> Prediction:
        check_is_fitted(self)
        descriptors = self._describe(self.model_.recipe, pictures := _pictures(X))
        meanings = None if self.model_.meanings is None else self._meanings(pictures)
        return classify_model(self.model_, descriptors, top_k=len(self.classes_), meanings=meanings)

    def _meanings(self, pictures: list[Any]) -> np.ndarray:
        return _words().pictures(pictures, checkpoints=self.cache)

    def _describe(self, recipe: Recipe, pictures: list[Any]) -> Rows:
        network = network_recipe(recipe)
        weights = None if self.weights is None else os.fspath(self.weights)
        arguments = _backbone(network, weights), pictures, recipe_regions(recipe)
        if self.cache is None:
            return describe(*arguments)
        return describe_cached(*arguments, checkpoints=self.cache)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def _pictures(X: Any) -> list[Any]:
    if is_picture(X):
        raise InputError("X is a single picture; put it in a list")
    # A table with one column, as scikit-learn's tools hand on.
    if getattr(X, "ndim", 0) == 2 and X.shape[1] == 1:
        X = np.asarray(X)[:, 0]
    return list(X)
