import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import one_jax as oj
from one_jax.estimators import ONEClassifier, SLEMTransformer
from tests.nearest.brute_force import group_distances

LABELS = np.arange(30) % 3
NAMES = np.array(["iris", "lily", "rose"])[LABELS]
DESCRIPTORS = np.random.default_rng(0).normal(size=(30, 4, 8)) + 4 * np.eye(3, 8)[LABELS, None]


def test_scores_are_nearest_region_distances():
    model = ONEClassifier(dim=6).fit(DESCRIPTORS[:20], NAMES[:20])
    vectors = oj.project(oj.fit_pca(DESCRIPTORS[:20], dim=6), DESCRIPTORS)
    expected = group_distances(vectors[:20], vectors[20:], labels=LABELS[:20])
    np.testing.assert_allclose(-model.decision_function(DESCRIPTORS[20:]), expected, atol=1e-4)


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_pipelines_cross_validation_and_grid_search(array):
    pipeline = make_pipeline(SLEMTransformer(regularization=10), ONEClassifier())
    assert cross_val_score(pipeline, array(DESCRIPTORS), NAMES, cv=3).mean() > 0.9
    grid = {"oneclassifier__dim": [1, 4], "oneclassifier__segments": [None, 1]}
    pipeline.set_params(oneclassifier__codewords=16)
    found = GridSearchCV(pipeline, grid, cv=3).fit(array(DESCRIPTORS), NAMES)
    assert found.best_params_["oneclassifier__dim"] == 4


@pytest.mark.parametrize("estimator", [ONEClassifier(), SLEMTransformer()], ids=str)
def test_scikit_learns_own_checks(estimator):
    check_estimator(estimator, on_skip=None)
