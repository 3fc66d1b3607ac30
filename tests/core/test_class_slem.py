import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from one_jax import GaussianKernel
from one_jax.core.class_slem import class_slem_scores, fit_class_slem, left_out_scores
from tests.core.oracles import vectors

EXAMPLES, QUERIES = vectors(40, 8), vectors(5, 8, seed=1)
LABELS = np.repeat([0, 1, 2], [4, 12, 24])
TARGETS, WEIGHTS = np.eye(3)[LABELS], 40 / 3 / np.bincount(LABELS)[LABELS]


def fitted(landmarks=40):
    kernel = GaussianKernel(2.0)
    examples, labels = (
        np.pad(EXAMPLES, ((0, 8), (0, 0))),
        np.pad(LABELS, (0, 8), constant_values=-1),
    )
    blocks = examples.reshape(3, 16, 8), labels.reshape(3, 16)
    return fit_class_slem(kernel, *blocks, 0.1, classes=3, landmarks=landmarks)


def ridge(kept=slice(None)):
    peer = KernelRidge(0.1, kernel="rbf", gamma=2.0)
    return peer.fit(EXAMPLES[kept], TARGETS[kept], WEIGHTS[kept])


def test_it_is_kernel_ridge_regression_with_balanced_classes():
    expected = ridge().predict(QUERIES)
    np.testing.assert_allclose(class_slem_scores(fitted(), QUERIES), expected, atol=1e-4)


def test_few_landmarks_give_nystroms_solution():
    features = Nystroem(gamma=2.0, n_components=15).fit(EXAMPLES[:15]).transform
    peer = Ridge(0.1, fit_intercept=False).fit(features(EXAMPLES), TARGETS, WEIGHTS)
    expected = peer.predict(features(QUERIES))
    np.testing.assert_allclose(class_slem_scores(fitted(15), QUERIES), expected, atol=1e-4)


def test_leaving_out_equals_fitting_again():
    model = fitted()
    found = left_out_scores(class_slem_scores(model, EXAMPLES), LABELS, model.leverages[:40])
    expected = [ridge(np.arange(40) != n).predict(EXAMPLES[[n]])[0] for n in range(40)]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_with_a_prior_it_fits_what_the_prior_lacks():
    priors = np.random.default_rng(0).uniform(size=(40, 3)).astype(np.float32)
    blocks = EXAMPLES.reshape(2, 20, 8), LABELS.reshape(2, 20), 0.1, priors.reshape(2, 20, 3)
    model = fit_class_slem(GaussianKernel(2.0), *blocks, classes=3, landmarks=40)
    peer = KernelRidge(0.1, kernel="rbf", gamma=2.0).fit(EXAMPLES, TARGETS - priors, WEIGHTS)
    np.testing.assert_allclose(class_slem_scores(model, QUERIES), peer.predict(QUERIES), atol=1e-4)
