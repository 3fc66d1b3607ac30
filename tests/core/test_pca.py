import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize, scale

import one_jax as oj

WIDTH = 12


def descriptors(*leading, seed=0):
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(WIDTH, WIDTH)))[0]
    noise = np.random.default_rng(seed).normal(size=(*leading, WIDTH))
    return (noise * np.geomspace(3, 0.3, WIDTH) @ axes + 1).astype(np.float32)


def signed_root(values):
    return np.sign(values) * np.sqrt(np.abs(values))


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("root", ["none", "before", "after"])
def test_projection_equals_scikit_learns(root, whiten):
    # Several blocks, whose ends fall within an image.
    training, queries = descriptors(400, 7), descriptors(30, seed=1)
    before, after = (signed_root if root == place else np.copy for place in ("before", "after"))
    pca = PCA(8, whiten=whiten, svd_solver="full").fit(before(training.reshape(-1, WIDTH) * 1.0))
    expected = normalize(after(pca.transform(before(queries))))
    projection = oj.fit_pca(training, dim=8, whitening=whiten / 2, shrinkage=0, root=root)
    np.testing.assert_allclose(projection.variances, pca.explained_variance_, rtol=1e-3)
    np.testing.assert_allclose(oj.project(projection, queries), expected, atol=2e-3)


def test_full_whitening_is_linear_slem():
    training, queries = descriptors(500), descriptors(9, seed=1)
    covariance = np.cov(training.T, bias=True)
    ridge = 0.2 * covariance.diagonal().mean() * np.eye(WIDTH)
    expected = normalize(np.linalg.solve(covariance + ridge, (queries - training.mean(0)).T).T)
    found = oj.project(oj.fit_pca(training, whitening=1, shrinkage=0.2, root="none"), queries)
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=1e-4)


def test_a_large_mean_does_not_cancel_the_variance():
    training = descriptors(5000) + np.float32(3000)
    expected = PCA(svd_solver="full").fit(training.astype(float)).explained_variance_
    np.testing.assert_allclose(oj.fit_pca(training).variances, expected, rtol=2e-3)


def test_masked_vectors_count_for_nothing_even_if_they_are_nan():
    training = descriptors(300, 7)
    mask = np.random.default_rng(0).random((300, 7)) < 0.5
    mask[:200] = False
    found = oj.fit_pca(np.where(mask[..., None], training, np.nan), mask=mask)
    expected = PCA().fit(training[mask])
    np.testing.assert_allclose(found.mean, expected.mean_, atol=1e-5)
    np.testing.assert_allclose(found.components.T, expected.components_, atol=1e-3)


def test_fitting_and_whitening_work_under_jit_and_vmap():
    def projected(training, whitening):
        return oj.project(oj.fit_pca(training, dim=4, whitening=whitening), training[:3])

    sets, powers = descriptors(2, 50), np.float32([0, 0.5])
    expected = list(map(projected, sets, powers))
    np.testing.assert_allclose(jax.jit(jax.vmap(projected))(sets, powers), expected, atol=1e-3)


def test_a_new_count_compiles_nothing(compilations):
    oj.project(oj.fit_pca(descriptors(20), dim=4), descriptors(300))
    with compilations() as compiled:
        oj.project(oj.fit_pca(descriptors(700, 3), dim=4), descriptors(1100))
    assert not compiled


def test_identical_vectors_project_to_something_finite():
    same = np.ones((5, WIDTH), np.float32)
    projection = oj.fit_pca(same, whitening=0.5)
    assert np.isfinite(oj.project(projection, np.vstack([same[0], -same[0]]))).all()


@pytest.mark.parametrize(
    ("training", "options", "cause"),
    [
        (descriptors(5), {"dim": 8}, "above the rank of the data, 5; use at most 5, or more"),
        (descriptors(50), {"dim": 13}, "use at most 12$"),
        (descriptors(50), {"dim": 0}, "dim=0"),
        (descriptors(50), {"root": "both"}, "none, after, before"),
        (descriptors(50), {"whitening": np.nan}, "whitening=nan"),
        (descriptors(50), {"shrinkage": -1}, "shrinkage=-1"),
        (descriptors(10, 5), {"mask": np.ones(3, bool)}, "mask has shape"),
        (descriptors(50) * np.nan, {}, "NaN"),
        (descriptors(0), {}, "no descriptors"),
        (descriptors(4, 0), {}, "no descriptors"),
    ],
)
def test_bad_training_input(training, options, cause):
    with pytest.raises(oj.InputError, match=cause):
        oj.fit_pca(training, **options)


def test_descriptors_of_another_width_are_refused():
    with pytest.raises(oj.InputError, match="have 5 dimensions"):
        oj.project(oj.fit_pca(descriptors(50)), np.ones((2, 5)))


def test_standardising_equals_scikit_learns_scaler():
    training = descriptors(500) * np.geomspace(1, 2, WIDTH, dtype=np.float32)
    expected = normalize(PCA(5).fit_transform(scale(training)))[:20]
    found = oj.project(oj.fit_pca(training, dim=5, standardize=True, root="none"), training[:20])
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, atol=0.02)
