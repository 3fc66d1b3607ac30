import jax
import numpy as np
import pytest

import one_jax as oj

FITS = {
    "pca": lambda data, setting: oj.fit_pca(data, whitening=setting),
    "linear": lambda data, setting: oj.fit_linear_slem(data, regularization=setting),
    "kernel": lambda data, setting: oj.fit_kernel_slem(
        data, oj.GaussianKernel(setting), regularization=setting
    ),
}


@pytest.mark.parametrize("name", FITS)
def test_data_in_a_closure_is_not_multiplied_by_the_compiler(name):
    data, fit = np.random.default_rng(0).normal(size=(40, 8)).astype(np.float32), FITS[name]

    def products(function, *arguments):
        # A GPU's compiler gives products other names.
        with jax.default_device(jax.devices("cpu")[0]):
            return jax.jit(function).lower(*arguments).compile().as_text().count(" dot(")

    assert products(lambda setting: fit(data, setting), 0.5) == products(fit, data, 0.5) > 0
