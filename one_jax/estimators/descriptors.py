"""Estimators that take descriptors.

Those are `[images, regions, dim]`, `[images, dim]`, or a list with a `[regions, dim]` array for
each image, whose numbers of regions may differ.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from sklearn import base
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from one_jax.engine.checks import broadcast, check_parameter, require_finite
from one_jax.engine.grid import unplaced_regions
from one_jax.engine.linear_slem import encode_linear_slem, fit_linear_slem, retune_linear_slem
from one_jax.engine.pca import fit_pca, project
from one_jax.engine.pq import fit_pq
from one_jax.errors import InputError
from one_jax.estimators.scores import as_seed, decisions
from one_jax.model.ask import Prediction, classify_model
from one_jax.model.fit import fit_model
from one_jax.settings import Recipe, RootStep

_DEFAULT_SLEM = 1e-3, 1.0
_MAX_NEGATIVES = 2**18


@dataclass(kw_only=True, eq=False, repr=False)
class ONEClassifier(base.ClassifierMixin, base.BaseEstimator):
    """Classifies descriptors by nearest-region distance.

    Args:
        dim: dimensions kept by PCA; all by default.
        standardize: as in `fit_pca`.
        whitening: likewise.
        root: likewise.
        segments: PQ segments; by default, search is exact.
        codewords: PQ codewords in each segment.
        weights: how much each query region counts, as from `region_weights`.
        random_state: seeds PQ's training.

    >>> descriptors = np.random.default_rng(0).normal(size=(4, 5, 16))
    >>> model = ONEClassifier(dim=8).fit(descriptors, ["rose", "rose", "iris", "iris"])
    >>> model.predict(descriptors[2:3]).tolist()
    ['iris']
    """

    dim: int | None = None
    standardize: bool = False
    whitening: float = 0.0
    root: RootStep = "after"
    segments: int | None = None
    codewords: int = 256
    weights: Any = None
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        descriptors, mask, names = _training(self, X, y)
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        options = {n: getattr(self, n) for n in ("dim", "standardize", "whitening", "root")}
        projection, quantizer = fit_pca(descriptors, mask=mask, **options), None
        if self.segments is not None:
            key = jax.random.key(as_seed(self.random_state))
            vectors = project(projection, descriptors[mask])
            quantizer = fit_pq(key, vectors, segments=self.segments, codewords=self.codewords)
        self.model_ = fit_model(
            descriptors,
            labels,
            recipe=Recipe(),
            regions=unplaced_regions(mask),
            projection=jax.device_get(projection),
            quantizer=jax.device_get(quantizer),
            quantize=quantizer is not None,
            calibrate=False,
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        nearest = self._classify(X, top_k=1).ids[:, 0]
        return self.classes_[nearest]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Minus the distance to each class; with two classes, the second's lead."""
        check_is_fitted(self)
        return decisions(self._classify(X, top_k=len(self.classes_)))

    def _classify(self, X: ArrayLike, top_k: int) -> Prediction:
        queries, mask = _with_regions(*_queries(self, X))
        given = 1 if self.weights is None else self.weights
        weights = broadcast(given, mask.shape, "weights", np.float32) * mask
        regions = unplaced_regions(mask)
        return classify_model(self.model_, queries, top_k=top_k, regions=regions, weights=weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


@dataclass(kw_only=True, eq=False, repr=False)
class SLEMTransformer(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Replaces each vector by its linear SLEM. What it is fitted to are the negatives.

    In a pipeline those are the training images, and a small lambda would whiten away the very
    directions that tell their classes apart. `shrinkage` prevents that at any scale of the data.

    Args:
        regularization: lambda.
        power: 1 is SLEM, and 0.5 is PCA whitening.
        shrinkage: added to lambda, as a multiple of the negatives' largest variance. `auto` is 1
            while the two settings above have their defaults, and 0 once you choose either.
        random_state: seeds the sample that is taken of more than 262,144 negatives.

    >>> descriptors = np.random.default_rng(0).normal(size=(4, 5, 16))
    >>> SLEMTransformer().fit_transform(descriptors).shape
    (4, 5, 16)
    """

    regularization: float = 1e-3
    power: float = 1.0
    shrinkage: float | Literal["auto"] = "auto"
    random_state: Any = 0

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        vectors, mask, _ = _training(self, X, ensure_min_samples=2)
        negatives, shrinkage = vectors[mask], self.shrinkage
        if len(negatives) > _MAX_NEGATIVES:
            rng = np.random.default_rng(as_seed(self.random_state))
            negatives = negatives[rng.permutation(len(negatives))[:_MAX_NEGATIVES]]
        if shrinkage == "auto":
            shrinkage = float((self.regularization, self.power) == _DEFAULT_SLEM)
        check_parameter("shrinkage", shrinkage, allow_zero=True)
        slem = fit_linear_slem(negatives, regularization=self.regularization)
        ridge = self.regularization + shrinkage * slem.variances.max()
        slem = retune_linear_slem(slem, regularization=ridge, power=self.power)
        self.model_ = jax.device_get(slem)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray | list[np.ndarray]:
        vectors, real = _queries(self, X)
        encoded = np.asarray(encode_linear_slem(self.model_, vectors))
        if real is None or real.all():
            return encoded
        return [image[kept] for image, kept in zip(encoded, real, strict=True)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _padded(X: Any) -> tuple[Any, np.ndarray | None]:
    """A list of region sets as one array, and which of its regions are real."""
    listed = isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object)
    if not (listed and len(X) and all(np.ndim(image) == 2 for image in X)):
        return X, None
    images = list(map(np.asarray, X))
    for number, image in enumerate(images):
        if not len(image) or image.shape[1] != images[0].shape[1]:
            raise InputError(
                f"image {number} has descriptors of shape {image.shape}; give each image one or "
                f"more regions of {images[0].shape[1]} dimensions"
            )
    counts = np.array(list(map(len, images)))
    real = np.arange(counts.max()) < counts[:, None]
    padded = np.zeros((*real.shape, images[0].shape[1]), np.result_type(*images[:32]))
    padded[real] = np.concatenate(images)
    return padded, real


def _training(
    estimator: Any, X: Any, y: Any = "no_validation", **options: Any
) -> tuple[np.ndarray, np.ndarray, Any]:
    """`[images, regions, dim]` descriptors, which regions are real, and the checked `y`."""
    padded, real = _padded(X)
    checked = validate_data(estimator, padded, y, allow_nd=True, ensure_all_finite=False, **options)
    descriptors, y = checked if isinstance(checked, tuple) else (checked, None)
    # scikit-learn would count the regions as the features.
    estimator.n_features_in_ = descriptors.shape[-1]
    return *_with_regions(descriptors, real), y


def _queries(estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray | None]:
    check_is_fitted(estimator)
    padded, real = _padded(X)
    checked = check_array(padded, allow_nd=True, ensure_all_finite=False, estimator=estimator)
    table = padded if checked.ndim == 2 else checked.reshape(-1, checked.shape[-1])
    validate_data(estimator, table, reset=False, skip_check_array=True)
    return checked, real


def _with_regions(
    descriptors: np.ndarray, real: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    require_finite(descriptors, "the descriptors")
    regions = descriptors[:, None] if descriptors.ndim == 2 else descriptors
    return regions, np.ones(regions.shape[:-1], bool) if real is None else real
