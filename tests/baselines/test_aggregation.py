"""The mixture, the Fisher vector and NetVLAD's start, against independent implementations."""

import jax
import numpy as np
import pytest
from skimage.feature import fisher_vector
from sklearn.mixture import GaussianMixture

from one_jax.baselines.fisher import encode_fisher, fisher_gradients, fit_fisher
from one_jax.baselines.gmm import VARIANCE_FLOOR, Gmm, fit_gmm, improve_gmm, posteriors
from one_jax.baselines.netvlad import untrained_netvlad

RNG = np.random.default_rng(0)
POINTS = (RNG.normal(size=(3, 1, 4)) * 2 + RNG.normal(size=(3, 200, 4))).reshape(-1, 4).astype("f4")
START = Gmm(np.full(3, 1 / 3, "f4"), POINTS[[0, 200, 400]], np.ones((3, 4), "f4"))


def peer(**options):
    floor = VARIANCE_FLOOR * POINTS.var(axis=0).mean()
    mixture = GaussianMixture(3, covariance_type="diag", reg_covar=floor, random_state=0, **options)
    return mixture.fit(POINTS.astype(float))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_each_step_equals_scikit_learns():
    start = {"weights_init": [1 / 3] * 3, "means_init": START.means}
    expected = peer(max_iter=4, tol=0, precisions_init=START.variances, **start)
    found = improve_gmm(START, POINTS, iterations=4)
    parts = expected.weights_, expected.means_, expected.covariances_
    for ours, theirs in zip(found, parts, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)
    np.testing.assert_allclose(posteriors(found, POINTS), expected.predict_proba(POINTS), atol=1e-3)


def test_a_whole_fit_finds_scikit_learns_means():
    found = fit_gmm(jax.random.key(0), POINTS, components=3, iterations=100).means
    np.testing.assert_allclose(np.sort(found, 0), np.sort(peer(tol=1e-6).means_, 0), atol=0.02)


def test_gradients_equal_scikit_images_and_ignore_padding():
    mixture, some = peer(), POINTS[:250:5]
    gmm = Gmm(mixture.weights_, mixture.means_, mixture.covariances_)
    found = fisher_gradients(gmm, np.vstack([some, POINTS[-9:]]), np.arange(59) < 50)
    # scikit-image starts with the gradient by the weights, and gives the last part another sign.
    expected = fisher_vector(some.astype(float), mixture)[3:] * np.repeat([1, -1], 12)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_fisher_vector_has_unit_length_or_is_zero():
    sifts = list(RNG.integers(0, 200, (4, 50, 128), np.uint8))
    model = fit_fisher(jax.random.key(0), sifts, components=64)
    assert np.linalg.norm(encode_fisher(model, sifts[0])) == pytest.approx(1, abs=1e-5)
    assert not encode_fisher(model, sifts[0][:0]).any()


def test_an_untrained_netvlad_assigns_as_vlad_does_at_odds_of_a_hundred():
    cells = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    centres, weights, biases = map(np.asarray, untrained_netvlad(jax.random.key(0), POINTS))
    logits, squared = cells @ weights.T + biases, np.square(cells[:, None] - centres).sum(axis=-1)
    assert (logits.argmax(axis=1) == squared.argmin(axis=1)).mean() > 0.99
    assert np.diff(np.sort(logits)[:, -2:]).mean() == pytest.approx(np.log(100), rel=0.01)
