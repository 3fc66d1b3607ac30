import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

import one_jax as oj
from one_jax.core.float64 import enable_x64
from one_jax.engine.kernel_slem import MAX_NEGATIVES
from tests.core.oracles import cosines, vectors

NEGATIVES, EXEMPLARS = vectors(40, 10), vectors(6, 10, seed=1)


def laplacian(x, y):
    return jnp.exp(-0.5 * jnp.abs(x[:, None] - y).sum(axis=-1))


KERNELS = {
    "gaussian": (oj.GaussianKernel(0.7), lambda x: rbf_kernel(x, gamma=0.7)),
    "polynomial": (oj.PolynomialKernel(0.7), lambda x: x @ x.T + 0.7 * (x @ x.T) ** 2),
    "own": (laplacian, lambda x: laplacian_kernel(x, gamma=0.5)),
}


def explicit(gram, negatives, exemplars):
    """Coordinates in the feature space, whose dot products are the kernel's values."""
    energies, axes = np.linalg.eigh(gram(np.vstack([negatives, exemplars])))
    return np.split(axes * np.sqrt(energies.clip(0)), [len(negatives)])


def similarity(negatives, exemplars, kernel, **options):
    model = oj.fit_kernel_slem(negatives, kernel, **options)
    features = oj.encode_kernel_slem(model, exemplars)
    return oj.kernel_slem_similarity(model, features, features)


def assert_equal_in_float64(expected, *arguments, **options):
    with enable_x64(True):
        np.testing.assert_allclose(similarity(*arguments, **options), expected, atol=1e-8, rtol=0)


@pytest.mark.parametrize("low_rank", ["kpca", "cholesky"])
@pytest.mark.parametrize("name", KERNELS)
def test_full_rank_minimises_the_objective_even_with_duplicates(name, low_rank):
    kernel, gram = KERNELS[name]
    for negatives in (NEGATIVES, NEGATIVES[np.arange(40) % 13]):
        expected = cosines(*explicit(gram, negatives, EXEMPLARS), 1e-3)
        assert_equal_in_float64(expected, negatives, EXEMPLARS, kernel, low_rank=low_rank)


@pytest.mark.parametrize(("name", "rank"), [("gaussian", 16), ("polynomial", 5)])
def test_kpca_is_exact_for_negatives_projected_on_their_principal_axes(name, rank):
    kernel, gram = KERNELS[name]
    negatives, exemplars = explicit(gram, NEGATIVES, EXEMPLARS)
    mean = negatives.mean(axis=0)
    axes = np.linalg.svd(negatives - mean)[2][:rank]
    expected = cosines(mean + (negatives - mean) @ axes.T @ axes, exemplars, 1e-3)
    assert_equal_in_float64(expected, NEGATIVES, EXEMPLARS, kernel, rank=rank)


def test_cholesky_is_exact_for_negatives_projected_on_the_pivots():
    kernel, gram = KERNELS["polynomial"]
    # Unequal lengths leave no tie for the first pivot.
    scaled = NEGATIVES * np.linspace(0.9, 1.1, 40)[:, None]
    negatives, exemplars = explicit(gram, scaled, EXEMPLARS)
    basis = scipy.linalg.qr(negatives.T, pivoting=True)[0][:, :16]
    expected = cosines(negatives @ basis @ basis.T, exemplars, 1e-3)
    assert_equal_in_float64(expected, scaled, EXEMPLARS, kernel, rank=16, low_rank="cholesky")


@pytest.mark.parametrize("low_rank", ["kpca", "cholesky"])
def test_a_polynomial_kernel_without_its_square_is_linear_slem(low_rank):
    expected = cosines(NEGATIVES, EXEMPLARS, 1e-3)
    kernel = oj.PolynomialKernel(0.0)
    assert_equal_in_float64(expected, NEGATIVES, EXEMPLARS, kernel, low_rank=low_rank)


@pytest.mark.parametrize("low_rank", ["kpca", "cholesky"])
@pytest.mark.parametrize(("gamma", "ridge", "error"), [(1, 1e-3, 1e-4), (0.01, 1e-5, 5e-3)])
def test_float32_is_finite_and_ordered(gamma, ridge, error, low_rank):
    negatives, exemplars = vectors(200, 24)[np.arange(200) % 190], vectors(12, 24, seed=1)
    expected = cosines(*explicit(lambda x: rbf_kernel(x, gamma=gamma), negatives, exemplars), ridge)
    narrow = negatives.astype(np.float32), exemplars.astype(np.float32)
    found = similarity(*narrow, oj.GaussianKernel(gamma), regularization=ridge, low_rank=low_rank)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=error)
    # Near ties may swap, as one pair that is 0.0007 apart does with some compilers.
    chosen = np.take_along_axis(expected, np.argsort(-found)[:, :3], axis=1)
    np.testing.assert_allclose(chosen, -np.sort(-expected)[:, :3], atol=error / 5)


def test_blocks_join_up_and_a_new_size_compiles_nothing(compilations):
    model, many = oj.fit_kernel_slem(NEGATIVES, oj.GaussianKernel(1.0)), vectors(600, 10, seed=2)
    chosen = [0, 255, 256, 599]
    few = oj.encode_kernel_slem(model, many[chosen])
    expected = oj.kernel_slem_similarity(model, few, few)
    with compilations() as compiled:
        features = oj.encode_kernel_slem(model, many)
        found = oj.kernel_slem_similarity(model, features, features)
    assert not compiled
    np.testing.assert_allclose(found[np.ix_(chosen, chosen)], expected, atol=1e-5)


def test_retuning_equals_fitting_anew():
    kernel = oj.GaussianKernel(0.7)
    model = oj.retune_kernel_slem(oj.fit_kernel_slem(NEGATIVES, kernel), regularization=0.1, rank=5)
    features = oj.encode_kernel_slem(model, EXEMPLARS)
    np.testing.assert_allclose(
        oj.kernel_slem_similarity(model, features, features),
        similarity(NEGATIVES, EXEMPLARS, kernel, regularization=0.1, rank=5),
        atol=1e-5,
    )


@pytest.mark.parametrize("low_rank", ["kpca", "cholesky"])
def test_gamma_and_lambda_can_be_vmapped_under_jit(low_rank):
    def solve(gamma, ridge):
        kernel = oj.PolynomialKernel(gamma)
        return similarity(NEGATIVES, EXEMPLARS, kernel, regularization=ridge, low_rank=low_rank)

    settings = np.float32([0.1, 2]), np.float32([1e-3, 1e-1])
    expected = list(map(solve, *settings))
    np.testing.assert_allclose(jax.jit(jax.vmap(solve))(*settings), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rank": 0}, "rank=0"),
        ({"low_rank": "svd"}, "kpca, cholesky"),
        ({"regularization": 0}, "regularization=0"),
        ({"kernel": oj.GaussianKernel(-1.0)}, "gamma=-1"),
        ({"kernel": "gaussian"}, "GaussianKernel"),
        ({"kernel": lambda x, y: (x * y).sum()}, "Gram"),
        ({"kernel": lambda x, y: np.exp(x @ y.T)}, "jax.numpy"),
        ({"kernel": lambda x, y: jnp.log(-jnp.abs(x @ y.T))}, "NaN"),
        ({"kernel": oj.PolynomialKernel(-0.5)}, "gamma=-0.5"),
        ({"kernel": lambda x, y: jnp.tanh(5 * x @ y.T - 1)}, "not positive semi-definite"),
        ({"kernel": lambda x, y: -x @ y.T, "low_rank": "cholesky"}, "not positive semi-definite"),
        ({"kernel": lambda x, y: x @ jnp.roll(y, 1, 1).T}, "not symmetric"),
        ({"negatives": np.zeros((MAX_NEGATIVES + 1, 10))}, "above the limit"),
        ({"exemplars": EXEMPLARS[:, :9]}, "9 dimensions"),
        ({"exemplars": EXEMPLARS[0]}, r"\[exemplars, dim\]"),
    ],
)
def test_bad_input(changes, cause):
    sound = {"negatives": NEGATIVES, "exemplars": EXEMPLARS, "kernel": oj.GaussianKernel()}
    with pytest.raises(oj.InputError, match=cause):
        similarity(**sound | changes)


def test_retuning_refuses_a_rank_below_one():
    model = oj.fit_kernel_slem(NEGATIVES, oj.GaussianKernel())
    with pytest.raises(oj.InputError, match="rank=-1"):
        oj.retune_kernel_slem(model, regularization=1, rank=-1)


def test_no_two_kernels_can_share_a_compiled_program():
    kernels = oj.GaussianKernel(), oj.PolynomialKernel()
    assert jax.tree.structure(kernels[0]) != jax.tree.structure(kernels[1])


@pytest.mark.parametrize("traced", [False, True])
@pytest.mark.parametrize("low_rank", ["kpca", "cholesky"])
@pytest.mark.parametrize("gamma", [0, 0.01])
def test_nothing_cancels_when_the_negatives_span_the_exemplars(gamma, low_rank, traced):
    negatives, exemplars = (vectors(n, 48, seed=n).astype(np.float32) for n in (300, 8))
    features = explicit(lambda x: (p := np.float64(x) @ x.T) + gamma * p**2, negatives, exemplars)

    def solve(*data):
        return similarity(*data, oj.PolynomialKernel(gamma), regularization=1e-5, low_rank=low_rank)

    found = (jax.jit(solve) if traced else solve)(negatives, exemplars)
    np.testing.assert_allclose(found.diagonal(), 1, atol=1e-5)
    # Under jit, the model and the features are rounded to float32 between the steps.
    np.testing.assert_allclose(found, cosines(*features, 1e-5), atol=0.1 if traced else 1e-4)


def test_a_kernel_may_close_over_a_traced_setting():
    def score(gamma, kernel):
        return similarity(NEGATIVES, EXEMPLARS, kernel(gamma))[0, 1]

    def own(gamma):
        return lambda x, y: oj.GaussianKernel(gamma)(x, y)

    def slopes(kernel):
        return jax.vmap(jax.grad(lambda gamma: score(gamma, kernel)))(np.float32([0.3, 2]))

    found = slopes(own), slopes(oj.GaussianKernel)
    np.testing.assert_allclose(*found, rtol=1e-3)
