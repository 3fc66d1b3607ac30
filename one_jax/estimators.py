"""ONE and linear SLEM as scikit-learn estimators. They need the `sklearn` extra."""

from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike

from one_jax.compress.pca import fit_pca, project
from one_jax.compress.pq import fit_pq
from one_jax.errors import import_extra
from one_jax.exemplar.linear_slem import encode_linear_slem, fit_linear_slem
from one_jax.nearest.index import build_index
from one_jax.nearest.rank import classify
from one_jax.settings import Root

import_extra("sklearn", extra="sklearn")

from sklearn import base  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, validate_data  # noqa: E402


class ONEClassifier(base.ClassifierMixin, base.BaseEstimator):
    """Classifies `[images, regions, dim]` descriptors, or `[images, dim]` for one region each.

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

    def __init__(
        self,
        *,
        dim: int | None = None,
        standardize: bool = False,
        whitening: float = 0.0,
        root: Root = "after",
        segments: int | None = None,
        codewords: int = 256,
        weights: Any = None,
        random_state: int = 0,
    ) -> None:
        self.dim, self.standardize, self.whitening, self.root = dim, standardize, whitening, root
        self.segments, self.codewords = segments, codewords
        self.weights, self.random_state = weights, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        descriptors, names = validate_data(self, X, y, allow_nd=True)
        check_classification_targets(names)
        self.classes_, labels = np.unique(names, return_inverse=True)
        regions, quantizer = _with_regions(descriptors), None
        options = {n: getattr(self, n) for n in ("dim", "standardize", "whitening", "root")}
        projection = fit_pca(regions, **options)
        if self.segments is not None:
            key, vectors = jax.random.key(self.random_state), project(projection, regions)
            quantizer = fit_pq(key, vectors, segments=self.segments, codewords=self.codewords)
        self.index_ = build_index(
            regions, projection=projection, quantizer=quantizer, labels=labels
        )
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        nearest = self._rank(X, top_k=1).ids[:, 0]
        return self.classes_[nearest]

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Minus the distance to each class; with two classes, the second's lead."""
        check_is_fitted(self)
        ids, distances = self._rank(X, top_k=len(self.classes_))
        scores = -np.take_along_axis(distances, ids.argsort(axis=1), axis=1)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def _rank(self, X: ArrayLike, top_k: int) -> Any:
        check_is_fitted(self)
        regions = _with_regions(validate_data(self, X, allow_nd=True, reset=False))
        return classify(self.index_, regions, top_k=top_k, weights=self.weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class SLEMTransformer(base.OneToOneFeatureMixin, base.TransformerMixin, base.BaseEstimator):
    """Replaces each `[..., dim]` vector by its linear SLEM. What it is fitted to are the negatives.

    Args:
        regularization: lambda.
        power: 1 is SLEM, and 0.5 is PCA whitening.

    >>> descriptors = np.random.default_rng(0).normal(size=(4, 5, 16))
    >>> SLEMTransformer().fit_transform(descriptors).shape
    (4, 5, 16)
    """

    def __init__(self, *, regularization: float = 1e-3, power: float = 1.0) -> None:
        self.regularization, self.power = regularization, power

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        vectors = validate_data(self, X, allow_nd=True, ensure_min_samples=2)
        negatives = vectors.reshape(-1, vectors.shape[-1])
        self.model_ = jax.device_get(fit_linear_slem(negatives, **self.get_params()))
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        vectors = validate_data(self, X, allow_nd=True, reset=False)
        return np.asarray(encode_linear_slem(self.model_, vectors))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _with_regions(descriptors: np.ndarray) -> np.ndarray:
    return descriptors[:, None] if descriptors.ndim == 2 else descriptors
