import jax
import numpy as np
import pytest
from sklearn.metrics import auc, recall_score

import one_jax as oj


@pytest.mark.parametrize(("ranks", "expected"), [([1], 0.25), ([0, 2], 0.791667), ([1, 3], 1 / 3)])
def test_average_precision_has_the_official_scripts_values(ranks, expected):
    assert oj.average_precision(np.isin(np.arange(6), ranks)) == pytest.approx(expected, abs=1e-6)


def test_average_precision_is_the_area_under_the_curve_without_the_ignored():
    relevant, ignored = np.random.default_rng(0).random((2, 50, 30)) < 0.3
    positives = (relevant & ~ignored).sum(axis=1) + np.arange(50) % 3 + 1
    expected = []
    for hits, skipped, total in zip(relevant, ignored, positives, strict=True):
        found = np.cumsum(hits[~skipped])
        expected.append(auc(np.r_[0, found / total], np.r_[1, found / (np.arange(len(found)) + 1)]))
    for measure in (oj.average_precision, jax.jit(jax.vmap(oj.average_precision))):
        found = measure(relevant, ignored=ignored, positives=positives)
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_query_with_no_right_answer_scores_zero():
    assert oj.average_precision(np.zeros(4, bool)) == 0


def test_mean_class_accuracy_is_the_mean_recall_of_the_classes_present():
    rng = np.random.default_rng(0)
    labels, predicted = rng.choice([0, 1, 1, 1, 3], 200), rng.integers(0, 5, 200)
    expected = recall_score(labels, predicted, labels=[0, 1, 3], average="macro")
    assert oj.mean_class_accuracy(predicted, labels, classes=5) == pytest.approx(expected)
