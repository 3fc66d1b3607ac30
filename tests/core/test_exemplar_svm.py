import jax
import numpy as np
import pytest
from sklearn.svm import SVC

import one_jax as oj
from tests.core.oracles import unit, vectors


def reference(negatives, exemplar, regularization):
    """LIBSVM, which like SLEM's objective leaves the bias unpenalised."""
    count = len(negatives)
    svm = SVC(kernel="linear", C=1 / regularization, tol=1e-7)
    weights = np.r_[1, np.full(count, 1 / count)]
    svm.fit(np.vstack([exemplar, negatives]), np.arange(count + 1) == 0, sample_weight=weights)
    return unit(svm.coef_[0])


@pytest.mark.parametrize(("count", "dim"), [(30, 64), (400, 24), (2000, 64)])
@pytest.mark.parametrize("ridge", [1e-1, 1e-2, 1e-3])
def test_it_converges_to_libsvms_solution(count, dim, ridge):
    negatives, exemplars = vectors(count, dim), vectors(5, dim, seed=1)
    found = oj.encode_exemplar_svm(negatives, exemplars, regularization=ridge)
    expected = np.array([reference(negatives, exemplar, ridge) for exemplar in exemplars])
    assert (found * expected).sum(axis=1).min() > 0.9999


def test_lambda_can_be_vmapped_under_jit():
    negatives, exemplars, ridges = vectors(30, 8), vectors(3, 8, seed=1), np.float32([0.01, 0.1])

    def encode(ridge):
        return oj.encode_exemplar_svm(negatives, exemplars, regularization=ridge)

    np.testing.assert_allclose(
        jax.jit(jax.vmap(encode))(ridges), list(map(encode, ridges)), atol=1e-3
    )


def test_degenerate_data_stays_finite():
    same = np.ones((4, 8), np.float32)
    assert np.isfinite(oj.encode_exemplar_svm(same, np.vstack([same[0], -same[0]]))).all()


@pytest.mark.parametrize("option", ["regularization", "steps"])
def test_bad_input(option):
    with pytest.raises(oj.InputError, match=f"{option}=0"):
        oj.encode_exemplar_svm(vectors(9, 4), vectors(1, 4), **{option: 0})
