import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.calibration import calibration_error
from one_jax.core.calibration import calibrate, fit_calibration


def rankings(seed, temperature=0.07):
    """Each first class is right as often as a softmax of this temperature says."""
    rng = np.random.default_rng(seed)
    distances = np.sort(rng.uniform(size=(4000, 6)), axis=1)
    return distances, rng.random(4000) < softmax(-distances / temperature, axis=1)[:, 0]


def test_the_benchmarks_calibration_error_is_the_gap_within_each_bin():
    chances, right = np.array([0.75, 0.75, 1, 1]), np.array([True, False, True, True])
    assert calibration_error(chances, right) == 0.125


def test_the_true_temperature_is_found_and_holds_on_new_queries():
    calibration, (distances, right) = (
        fit_calibration(*rankings(0), np.ones(4000, bool)),
        rankings(1),
    )
    assert calibration.temperature == pytest.approx(0.07, rel=0.1)
    assert calibration_error(calibrate(calibration, distances)[0], right) < 0.03
    assert 0.025 < calibrate(calibration, distances)[1].mean() < 0.05
    assert calibrate(calibration, distances + 1)[1].all()


def test_a_few_examples_without_a_mistake_do_not_give_certainty():
    distances = np.tile([0.2, 0.8, np.inf], (20, 1))
    chances = calibrate(fit_calibration(distances, *np.ones((2, 20), bool)), distances)[0]
    np.testing.assert_allclose(chances, 21 / 22, atol=0.01)


@pytest.mark.parametrize("count", [20, 57, 300])
def test_the_threshold_is_numpys_quantile_whatever_the_padding(count):
    distances, right = rankings(0)
    found = fit_calibration(distances, right, np.arange(4000) < count, 10).threshold
    quantile = np.quantile(own := distances[:count, 0], 0.96, method="weibull")
    assert found == pytest.approx(quantile + 10 * own.std() / count, 1e-4)
