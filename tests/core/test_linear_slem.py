import jax
import numpy as np
import pytest
from sklearn.decomposition import PCA

import one_jax as oj
from one_jax.core.float64 import enable_x64
from tests.core.oracles import cosines, least_squares, unit, vectors


@pytest.mark.parametrize(("count", "dim"), [(60, 12), (12, 12), (7, 12)])
@pytest.mark.parametrize(("ridge", "theta"), [(1e-3, 1.0), (1e-5, 100.0), (0.5, 0.01)])
def test_classifiers_minimise_the_objective(count, dim, ridge, theta):
    negatives, exemplars = vectors(count, dim), vectors(4, dim, seed=1)
    with enable_x64(True):
        model = oj.fit_linear_slem(negatives, regularization=ridge)
        found = oj.linear_slem_classifiers(model, exemplars, positive_weight=theta)
        weights, bias = jax.device_get(found)
        features = oj.encode_linear_slem(model, exemplars)
    for n, exemplar in enumerate(exemplars):
        w, b = least_squares(negatives, exemplar, ridge, theta)
        np.testing.assert_allclose(np.r_[weights[n], bias[n]], np.r_[w, b], atol=1e-8, rtol=0)
        np.testing.assert_allclose(features[n], unit(w), atol=1e-8, rtol=0)


@pytest.mark.parametrize("count", [300, 20])
@pytest.mark.parametrize("ridge", [1e-5, 1e-1])
def test_float32_is_finite_and_ordered_with_duplicate_negatives(count, ridge):
    negatives, exemplars = vectors(count, 32).repeat(2, axis=0)[:count], vectors(30, 32, seed=1)
    model = oj.fit_linear_slem(negatives.astype(np.float32), regularization=ridge)
    features = oj.encode_linear_slem(model, exemplars.astype(np.float32))
    assert features.dtype == np.float32
    found, expected = features @ features.T, cosines(negatives, exemplars, ridge)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_array_equal(np.argsort(-found)[:, :5], np.argsort(-expected)[:, :5])


def test_half_the_power_is_pca_whitening_and_none_is_centring():
    negatives, exemplars = vectors(200, 8), vectors(5, 8, seed=1)
    whitened = unit(PCA(whiten=True).fit(negatives).transform(exemplars))
    for power, expected in ((0.5, whitened), (0, unit(exemplars - negatives.mean(axis=0)))):
        model = oj.fit_linear_slem(negatives, regularization=0, power=power)
        features = oj.encode_linear_slem(model, exemplars)
        np.testing.assert_allclose(features @ features.T, expected @ expected.T, atol=1e-5)


def test_lda_with_a_singular_covariance_uses_the_pseudo_inverse():
    negatives, exemplars = vectors(6, 12), vectors(3, 12, seed=1)
    inverse = np.linalg.pinv(np.cov(negatives.T), rcond=1e-10)
    features = oj.encode_linear_slem(oj.fit_linear_slem(negatives, regularization=0), exemplars)
    expected = unit((exemplars - negatives.mean(axis=0)) @ inverse)
    np.testing.assert_allclose(features, expected, atol=1e-4)


def test_an_exemplar_at_the_mean_has_no_direction():
    model = oj.fit_linear_slem(vectors(20, 8))
    assert not oj.encode_linear_slem(model, model.mean).any()


def test_a_new_lambda_needs_no_factorisation_and_can_be_vmapped():
    negatives, exemplars = vectors(40, 8).astype(np.float32), vectors(3, 8, 1).astype(np.float32)
    model, ridges = oj.fit_linear_slem(negatives), np.float32([1e-4, 1e-1])

    def encode(ridge):
        return oj.encode_linear_slem(oj.retune_linear_slem(model, regularization=ridge), exemplars)

    assert "eigh" not in str(jax.make_jaxpr(encode)(0.1))
    for ridge, features in zip(ridges, jax.vmap(encode)(ridges), strict=True):
        np.testing.assert_allclose(
            features @ features.T, cosines(negatives, exemplars, ridge), atol=1e-4
        )


def test_fitting_works_under_jit_and_vmap():
    sets, exemplars = vectors(80, 8).reshape(2, 40, 8).astype(np.float32), vectors(3, 8, seed=1)

    def encode(negatives):
        return oj.encode_linear_slem(oj.fit_linear_slem(negatives), exemplars)

    np.testing.assert_allclose(jax.jit(jax.vmap(encode))(sets), list(map(encode, sets)), atol=1e-5)


def test_a_new_batch_size_compiles_nothing(compilations):
    model = oj.fit_linear_slem(vectors(40, 8))
    oj.encode_linear_slem(model, vectors(3, 8))
    with compilations() as compiled:
        assert oj.encode_linear_slem(model, vectors(700, 8).reshape(70, 10, 8)).shape == (70, 10, 8)
    assert not compiled


@pytest.mark.parametrize(
    ("negatives", "exemplars", "options", "cause"),
    [
        (np.ones((1, 4)), np.ones((1, 4)), {}, "two or more"),
        (np.ones((3, 2, 4)), np.ones((1, 4)), {}, "two or more"),
        (np.full((3, 4), np.nan), np.ones((1, 4)), {}, "negatives contain NaN"),
        (np.eye(4), np.full((1, 4), np.inf), {}, "exemplars contain NaN"),
        (np.eye(4), np.ones((1, 5)), {}, "5 dimensions"),
        (np.eye(4), np.ones((0, 4)), {}, "at least one"),
        (np.eye(4), np.ones((1, 4)), {"regularization": -1}, "regularization=-1"),
        (np.eye(4), np.ones((1, 4)), {"power": np.nan}, "power=nan"),
    ],
)
def test_bad_input(negatives, exemplars, options, cause):
    with pytest.raises(oj.InputError, match=cause):
        oj.encode_linear_slem(oj.fit_linear_slem(negatives, **options), exemplars)
