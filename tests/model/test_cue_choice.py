"""Class SLEM's choice of cues, on made-up galleries where it is known which cue tells."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

import one_jax as oj
from one_jax.model.cue_choice import left_out_residuals, trial_examples

RECIPE = oj.preset("fast", backbone="tiny", layers=2)


def gallery(shots, whole, centre, seed=0):
    """Six classes, which show as strongly as this in the global descriptor and in the regions."""
    labels, means = np.arange(6).repeat(shots), np.random.default_rng(0).normal(size=(6, 1, 32))
    strengths = np.array([whole, *[centre] * 5])[:, None]
    noise = np.random.default_rng(seed + 1).normal(size=(len(labels), 6, 32))
    return strengths * means[labels] + noise, labels


def meanings(labels, seed):
    vectors = 0.2 * np.eye(6, 16)[labels] + np.random.default_rng(seed).normal(
        0, 0.05, (len(labels), 16)
    )
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def test_left_out_residuals_equal_refits():
    points, targets = np.random.default_rng(0).normal(size=(2, 12, 3))
    predicted = cross_val_predict(KernelRidge(0.2), points, targets, cv=LeaveOneOut())
    found = left_out_residuals(points @ points.T, targets, np.full(12, 0.2))
    np.testing.assert_allclose(found, targets - predicted, atol=1e-8)


def test_the_cue_that_tells_is_chosen_and_one_example_takes_the_default():
    def share(*arguments):
        return oj.fit_model(*gallery(*arguments), recipe=RECIPE).classifier.share

    assert share(5, 0.7, 0) < 0.15
    assert share(5, 0, 0.7) > 0.5
    assert share(1, 0, 0.7) == 0


@pytest.mark.parametrize("sizes", [[3000, 2], [20] * 100, [1] * 900 + [4, 4]])
def test_trials_are_bounded_and_have_something_to_leave_out(sizes):
    labels = np.arange(len(sizes)).repeat(sizes)
    chosen = trial_examples(labels)
    assert len(set(chosen)) == len(chosen) <= 400
    assert np.count_nonzero(np.bincount(labels[chosen]) > 1) >= 2


def test_true_names_help_and_wrong_ones_are_not_trusted(tmp_path):
    (examples, labels), (queries, truth) = gallery(1, 0.2, 0.2), gallery(20, 0.2, 0.2, seed=1)

    def accuracy(names):
        model = oj.fit_model(
            examples, labels, recipe=RECIPE, meanings=meanings(labels, 0), names=names
        )
        oj.save_checkpoint(tmp_path / "model", model)
        found = oj.classify_model(
            oj.load_checkpoint(tmp_path / "model"), queries, meanings=meanings(truth, 1)
        )
        with pytest.raises(oj.InputError, match="meanings="):
            oj.classify_model(model, queries)
        return np.mean(found.ids[:, 0] == truth)

    assert accuracy(np.eye(6, 16)) > (without := accuracy(None)) + 0.1
    assert accuracy(np.roll(np.eye(6, 16), 1, axis=0)) == without
