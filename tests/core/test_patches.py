import numpy as np
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

import one_jax as oj
from one_jax.pixels.heat import hot_spots
from tests.core.oracles import vectors


def unit(count, seed):
    own = vectors(count, 8, seed=seed)
    return own / np.linalg.norm(own, axis=1, keepdims=True)


def test_the_slem_points_as_ridge_regression_of_the_mean_against_the_negatives():
    positives, negatives, rng = unit(5, 0), unit(60, 1), np.random.default_rng(0)
    weights = rng.dirichlet(np.ones(60))
    slem = oj.fit_patch_slem(positives, negatives, negative_weights=weights, regularization=0.5)
    variance = np.cov(negatives.T, aweights=weights, bias=True).diagonal().mean()
    rows, targets = np.vstack([positives.mean(axis=0), negatives]), np.r_[1, -np.ones(60)]
    peer = Ridge(0.5 * variance).fit(rows, targets, np.r_[1, weights]).coef_
    np.testing.assert_allclose(slem.weights / peer, np.mean(slem.weights / peer), rtol=2e-3)
    means = np.array([positives.mean(axis=0), weights @ negatives])
    np.testing.assert_allclose(oj.patch_heat(slem, means), [1, 0], atol=1e-5)


def test_scores_and_distances_are_those_of_brute_force():
    wanted, images = unit(5, 0), unit(36, 1).reshape(3, 12, 8)
    nearest = np.array([cdist(wanted, own, "cosine").min(axis=1) for own in images])
    np.testing.assert_allclose(oj.patch_distances(wanted, images), nearest, atol=1e-5)
    scores = oj.patch_scores(oj.patch_similarities(wanted, images))
    np.testing.assert_allclose(scores, 1 - nearest.mean(axis=1), atol=1e-5)


def test_each_high_peak_gets_one_box():
    heat = np.zeros((16, 16))
    heat[2:6, 8:14], heat[10:12, 1:4], heat[14, 14] = 1, 0.9, 0.3
    np.testing.assert_allclose(
        hot_spots(heat, 0.6, 0.6).boxes * 16, [(8, 2, 14, 6), (1, 10, 4, 12)]
    )
    assert hot_spots(np.zeros((4, 4)), 0.5, 0.6).boxes.tolist() == [[0, 0, 1, 1]]
