"""The paper's reference classifier: LIBLINEAR's one-against-all SVM, from scikit-learn."""

from typing import Any

import numpy as np
from jaxtyping import Float, Int

from one_jax.errors import InputError, import_extra

PENALTY = 10.0
_MAX_ITERATIONS = 10_000


def fit_svm(vectors: Any, labels: Int[np.ndarray, " images"]) -> Any:
    """Fit to dense or sparse `[images, dim]` unit vectors."""
    if len(np.unique(labels)) < 2:
        raise InputError("an SVM cannot be fitted to one class; give images of two or more")
    svm = import_extra("sklearn.svm", extra="baselines")
    return svm.LinearSVC(C=PENALTY, max_iter=_MAX_ITERATIONS, random_state=0).fit(vectors, labels)


def svm_scores(model: Any, vectors: Any, classes: int) -> Float[np.ndarray, "images classes"]:
    """Confidence in each class; -inf for one that the model has not seen."""
    decisions = model.decision_function(vectors)
    if decisions.ndim == 1:  # With two classes, there is only the second's.
        decisions = np.column_stack([-decisions, decisions])
    scores = np.full((vectors.shape[0], classes), -np.inf, np.float32)
    scores[:, model.classes_] = decisions
    return scores
