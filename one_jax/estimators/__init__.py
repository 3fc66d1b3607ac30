"""ONE and SLEM as scikit-learn estimators. They need the `sklearn` extra."""

from one_jax.errors import import_extra

import_extra("sklearn", extra="sklearn")

from one_jax.estimators.descriptors import ONEClassifier, SLEMTransformer  # noqa: E402
from one_jax.estimators.images import ImageClassifier  # noqa: E402

__all__ = ["ImageClassifier", "ONEClassifier", "SLEMTransformer"]
