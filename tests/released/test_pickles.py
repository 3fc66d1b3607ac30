"""Estimators that the first release pickled still answer."""

import pickle
from pathlib import Path

import numpy as np
import pytest


@pytest.mark.filterwarnings("ignore:Trying to unpickle")
def test_pickled_estimators_answer():
    stored = Path(__file__).with_name("format-1") / "estimators.pickle"
    transformer, classifier, descriptors, expected = pickle.loads(stored.read_bytes())
    found = classifier.decision_function(transformer.transform(descriptors))
    np.testing.assert_allclose(found, expected, atol=1e-4)
