"""An updated fit answers as kernel ridge regression on the new labels does."""

import dataclasses

import numpy as np
import pytest
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge

import one_jax as oj
from one_jax.core.class_slem import class_slem_scores, revised_leverages
from one_jax.model import class_fitting
from one_jax.model.ask import classify_stored
from one_jax.model.classifier import read_stored
from one_jax.model.relabelling import update_labels

RECIPE = oj.preset("fast", layers=2, taps=())
TRUTH = np.arange(320) % 5


@pytest.fixture(scope="module")
def gallery():
    rng, regions = np.random.default_rng(0), len(oj.recipe_regions(RECIPE))
    vectors = rng.normal(size=(5, 48))[TRUTH] + rng.normal(size=(320, 48))
    return oj.fit_model(vectors[:, None] + rng.normal(size=(320, regions, 48)) / 4, recipe=RECIPE)


def changed(labels):
    """One more, one fewer, one wrong, and a new class whose number moves the others'."""
    labels = np.where(labels >= 0, labels + 1, -1)
    labels[[300, 0, 1, 304, 309]] = 1, -1, 3, 0, 0
    return labels


@pytest.mark.parametrize("resolved", [10, 1000], ids=["revised", "solved again"])
def test_an_update_is_the_ridge_solution_on_its_landmarks(gallery, monkeypatch, resolved):
    monkeypatch.setattr(class_fitting, "RESOLVED_EXAMPLES", resolved)
    before = np.where((TRUTH < 4) & (np.arange(320) < 160), TRUTH, -1)
    model = update_labels(oj.fit_labels(gallery, before), labels := changed(before))
    classifier, examples = model.classifier, np.flatnonzero(labels >= 0)
    assert (classifier.slem.revision is None) == (resolved == 1000)
    assert classifier.sizes.tolist() == np.bincount(labels[examples]).tolist()
    read = read_stored(classifier.cues, model.gists, None, np.arange(320))
    slem, own, landmarks = classifier.slem, labels[examples], classifier.slem.landmarks
    features = Nystroem(gamma=0.5, n_components=len(landmarks)).fit(np.float64(landmarks))
    x, weights = features.transform(read.vectors), slem.weights[own]
    peer = Ridge(float(classifier.regularization), fit_intercept=False)
    peer.fit(x[examples], np.eye(5)[own], weights)
    np.testing.assert_allclose(class_slem_scores(slem, read.vectors), peer.predict(x), atol=2e-3)
    x = x[examples] * np.sqrt(weights)[:, None]
    hat = x @ np.linalg.solve(x.T @ x + peer.alpha * np.eye(x.shape[1]), x.T)
    leverages = revised_leverages(slem, read.vectors[examples], own, slem.leverages[examples])
    np.testing.assert_allclose(leverages, hat.diagonal(), atol=2e-3)
    np.testing.assert_allclose(classifier.sums, np.eye(5)[own].T @ read.plain[examples], atol=1e-3)
    found = classify_stored(model, rest := np.flatnonzero(labels < 0))
    assert np.mean(found.ids[:, 0] == (TRUTH[rest] + 1) % 5) > 0.9


def test_many_changes_ask_for_a_new_fit(gallery):
    fitted = oj.fit_labels(gallery, np.where(np.arange(320) < 40, TRUTH, -1))
    assert update_labels(fitted, np.where(np.arange(320) < 60, TRUTH, -1)) is None


def test_unlabelled_images_show_which_classes_have_no_example(gallery):
    labels = np.where((TRUTH < 4) & (np.arange(320) < 40), TRUTH, -1)
    unknown = classify_stored(
        oj.fit_labels(gallery, labels), rest := np.flatnonzero(labels < 0)
    ).unknown
    assert unknown[TRUTH[rest] == 4].mean() > 0.9
    assert unknown[TRUTH[rest] < 4].mean() < 0.1


def test_examples_from_one_series_do_not_turn_their_class_away():
    rng, regions = np.random.default_rng(0), len(oj.recipe_regions(RECIPE))
    examples, own = np.arange(320) < 25, rng.normal(size=(320, 48))
    own[examples] = own[TRUTH[examples]] + own[examples] / 5
    vectors = 1.5 * rng.normal(size=(5, 48))[TRUTH] + own
    model = oj.fit_model(
        vectors[:, None].repeat(regions, 1), np.where(examples, TRUTH, -1), recipe=RECIPE
    )
    assert classify_stored(model, np.flatnonzero(~examples)).unknown.mean() < 0.08
    assert oj.classify_model(model, rng.normal(size=(40, 1, 48)).repeat(regions, 1)).unknown.all()


def test_of_identical_files_one_is_always_an_example(gallery, monkeypatch):
    monkeypatch.setattr(class_fitting, "RESOLVED_EXAMPLES", 10)
    twins = dataclasses.replace(gallery, gists=gallery.gists[np.r_[:317, 4, 4, 4]])
    before = np.where((TRUTH < 4) & (np.arange(320) < 160), TRUTH, -1)
    before[[317, 318]] = 4
    fitted = oj.fit_labels(twins, before)
    for image, label in (317, -1), (318, -1), (319, 4):
        labels = np.where(np.arange(320) == image, label, before)
        assert update_labels(fitted, labels).classifier.sizes[4] == 1
