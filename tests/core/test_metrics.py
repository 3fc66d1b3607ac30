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


@pytest.mark.parametrize("dtype", [np.int64, np.uint8, np.float32])
def test_numbers_count_as_their_truth(dtype):
    relevant, ignored = np.random.default_rng(0).integers(0, 3, (2, 20, 9))
    expected = oj.average_precision(relevant > 0, ignored=ignored > 0)
    for measure in (oj.average_precision, jax.jit(oj.average_precision)):
        found = measure(relevant.astype(dtype), ignored=ignored.astype(dtype))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_labels_beyond_32_bits_are_told_apart():
    labels = np.array([0, 2**32, 2**32, 2**40])
    assert oj.mean_class_accuracy(np.array([0, 0, 0, 2**40]), labels, classes=2**41) == 2 / 3


def test_impossible_counts_are_refused():
    with pytest.raises(oj.InputError, match="use 0 to 1"):
        oj.mean_class_accuracy(np.arange(3), np.arange(3), classes=2)
    with pytest.raises(oj.InputError, match="positives is below"):
        oj.average_precision(np.ones(3, bool), positives=2)
