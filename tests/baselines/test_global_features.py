import numpy as np
import pytest
import scipy.stats
from sklearn.datasets import make_blobs
from sklearn.svm import LinearSVC

import one_jax as oj
from one_jax.baselines.fusion import fuse
from one_jax.baselines.spoc import with_spoc
from one_jax.baselines.svm import fit_svm, svm_scores
from tests import tiny


def test_spoc_weighs_the_map_by_a_centred_gaussian(tiny_backbone):
    pixels = np.random.default_rng(0).normal(size=(2, tiny.SIZE, tiny.SIZE, 3))
    feature_map = tiny_backbone.apply(tiny_backbone.params, pixels).feature_map
    centres = np.dstack(np.mgrid[: tiny.GRID, : tiny.GRID]) + 0.5
    prior = scipy.stats.multivariate_normal([tiny.GRID / 2] * 2, (tiny.GRID / 6) ** 2).pdf(centres)
    expected = np.average(np.asarray(feature_map), axis=(1, 2), weights=prior)
    found = with_spoc(tiny_backbone).apply(tiny_backbone.params, pixels).descriptor
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("present", [[1, 3], [0, 2, 3]])
def test_svm_scores_rank_as_scikit_learn_predicts_and_skip_absent_classes(present):
    vectors, groups = make_blobs(60, centers=len(present), cluster_std=4, random_state=0)
    labels = np.take(present, groups)
    scores = svm_scores(fit_svm(vectors, labels), vectors, classes=5)
    expected = LinearSVC(C=10).fit(vectors, labels).predict(vectors)
    np.testing.assert_array_equal(scores.argmax(axis=1), expected)
    assert np.flatnonzero(np.isfinite(scores[0])).tolist() == present


def test_an_svm_needs_two_classes():
    with pytest.raises(oj.InputError, match="one class"):
        fit_svm(np.eye(3), np.zeros(3, int))


def test_fusion_blends_standard_scores_and_keeps_absent_items_last():
    distances, scores = np.random.default_rng(0).normal(size=(2, 4, 6))
    expected = 0.7 * scipy.stats.zscore(distances, axis=1) - 0.3 * scipy.stats.zscore(
        scores, axis=1
    )
    absent = np.full((4, 1), np.inf)
    found = fuse(np.hstack([distances, absent]), np.hstack([scores * 100, -absent]), 0.3)
    np.testing.assert_allclose(found, np.hstack([expected, absent]), atol=1e-8)
