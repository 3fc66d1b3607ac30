import numpy as np
import pytest
from scipy.special import softmax

from one_jax.evaluate.calibration import calibration_error, confidences, fit_calibration, unknowns


def rankings(seed, temperature=0.07):
    """Each first class is right as often as a softmax of this temperature says."""
    rng = np.random.default_rng(seed)
    distances = np.sort(rng.uniform(size=(4000, 6)), axis=1)
    return distances, rng.random(4000) < softmax(-distances / temperature, axis=1)[:, 0]


def test_the_true_temperature_is_found_and_holds_on_new_queries():
    calibration, (distances, right) = fit_calibration(*rankings(0)), rankings(1)
    assert calibration.temperature == pytest.approx(0.07, rel=0.1)
    assert calibration_error(confidences(calibration, distances), right) < 0.03
    assert 0.025 < unknowns(calibration, distances).mean() < 0.05
    assert unknowns(calibration, distances + 1).all()


def test_a_few_examples_without_a_mistake_do_not_give_certainty():
    distances = np.tile([0.2, 0.8, np.inf], (20, 1))
    chances = confidences(fit_calibration(distances, np.ones(20, bool)), distances)
    np.testing.assert_allclose(chances, 21 / 22, atol=0.01)
