import numpy as np
import pytest
from scipy.special import softmax

from benchmarks.calibration import calibration_error
from one_jax.core.calibration import RATES, Calibration, calibrate, fit_temperature


def rankings(seed, temperature=0.07):
    """Each first class is right as often as a softmax of this temperature says."""
    rng = np.random.default_rng(seed)
    distances = np.sort(rng.uniform(size=(4000, 6)), axis=1)
    return distances, rng.random(4000) < softmax(-distances / temperature, axis=1)[:, 0]


def test_the_benchmarks_calibration_error_is_the_gap_within_each_bin():
    chances, right = np.array([0.75, 0.75, 1, 1]), np.array([True, False, True, True])
    assert calibration_error(chances, right) == 0.125


def confidence(temperature, distances):
    return calibrate(Calibration(temperature, 0.0), 0.05, distances, distances[:, :1])[0]


def test_the_true_temperature_is_found_and_holds_on_new_queries():
    temperature, (distances, right) = (
        fit_temperature(*rankings(0), np.ones(4000, bool)),
        rankings(1),
    )
    assert temperature == pytest.approx(0.07, rel=0.1)
    assert calibration_error(confidence(temperature, distances), right) < 0.03


def test_a_few_examples_without_a_mistake_do_not_give_certainty():
    distances = np.tile([0.2, 0.8, np.inf], (20, 1))
    chances = confidence(fit_temperature(distances, *np.ones((2, 20), bool)), distances)
    np.testing.assert_allclose(chances, 21 / 22, atol=0.01)


@pytest.mark.parametrize("rate", [0, 0.013, 0.05, 0.4])
def test_a_picture_that_fails_either_test_at_that_rate_is_unknown(rate):
    limits, strangeness = 1 - np.outer(RATES, [1, 2]), np.random.default_rng(0).random((4000, 2))
    unknown = calibrate(Calibration(1.0, limits), rate, rankings(0)[0], strangeness)[1]
    np.testing.assert_array_equal(unknown, (strangeness > [1 - rate, 1 - 2 * rate]).any(axis=1))
