import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import one_jax as oj
from one_jax.estimators.descriptors import ONEClassifier, SLEMTransformer
from one_jax.estimators.images import ImageClassifier
from tests.collection.albums import Album
from tests.engine.brute_force import group_distances
from tests.tiny import photo, save_photo

LABELS = np.arange(30) % 3
NAMES = np.array(["iris", "lily", "rose"])[LABELS]
DESCRIPTORS = np.random.default_rng(0).normal(size=(30, 4, 8)) + 4 * np.eye(3, 8)[LABELS, None]


def test_scores_are_nearest_region_distances():
    model = ONEClassifier(dim=6).fit(DESCRIPTORS[:20], NAMES[:20])
    vectors = oj.project(oj.fit_pca(DESCRIPTORS[:20], dim=6), DESCRIPTORS)
    expected = group_distances(vectors[:20], vectors[20:], labels=LABELS[:20])
    np.testing.assert_allclose(-model.decision_function(DESCRIPTORS[20:]), expected, atol=1e-4)


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_pipelines_cross_validation_and_grid_search(array):
    pipeline = make_pipeline(SLEMTransformer(regularization=10), ONEClassifier())
    assert cross_val_score(pipeline, array(DESCRIPTORS), NAMES, cv=3).mean() > 0.9
    grid = {"oneclassifier__dim": [1, 4], "oneclassifier__segments": [None, 1]}
    pipeline.set_params(oneclassifier__codewords=16)
    found = GridSearchCV(pipeline, grid, cv=3).fit(array(DESCRIPTORS), NAMES)
    assert found.best_params_["oneclassifier__dim"] == 4


@pytest.mark.parametrize("estimator", [ONEClassifier(), SLEMTransformer()], ids=str)
def test_scikit_learns_own_checks(estimator):
    noise = "a GPU sums a batch in another order, so a distance of 0 may come out as 2e-7"
    excused = {} if jax.default_backend() == "cpu" else {"check_methods_subset_invariance": noise}
    check_estimator(estimator, on_skip=None, expected_failed_checks=excused)


def test_images_may_have_different_numbers_of_regions():
    counts = 1 + np.arange(30) % 4
    ragged = [image[:count] for image, count in zip(DESCRIPTORS, counts, strict=True)]
    mask = np.arange(4) < counts[:, None]
    vectors = oj.project(oj.fit_pca(DESCRIPTORS[:20], mask=mask[:20]), DESCRIPTORS)
    options = {"labels": LABELS[:20], "mask": mask[:20], "weights": mask[20:]}
    found = ONEClassifier().fit(ragged[:20], NAMES[:20]).decision_function(ragged[20:])
    np.testing.assert_allclose(-found, group_distances(vectors[:20], vectors[20:], **options), 1e-3)
    pipeline = make_pipeline(SLEMTransformer(), ONEClassifier(random_state=None))
    assert cross_val_score(pipeline, ragged, NAMES, cv=3).mean() > 0.9
    assert pipeline.fit(DESCRIPTORS, NAMES).score(DESCRIPTORS[:, :2], NAMES) > 0.9


def test_a_chosen_lambda_gives_plain_slem():
    found = SLEMTransformer(regularization=0.5).fit_transform(DESCRIPTORS)
    slem = oj.fit_linear_slem(DESCRIPTORS.reshape(-1, 8), regularization=0.5)
    np.testing.assert_allclose(found, oj.encode_linear_slem(slem, DESCRIPTORS), atol=1e-5)


def test_the_image_classifier_gives_the_collections_answers(tmp_path):
    (album := Album.under(tmp_path, scenes=12, views=2)).update(labels="folders")
    paths = sorted(album.photos.rglob("*.png"))
    fitted = ImageClassifier(backbone="tiny").fit(paths, [path.parent.name for path in paths])
    queries = [photo(scene, 9) for scene in range(14)]
    expected, copy = album.open().classify(queries), pickle.loads(pickle.dumps(fitted))
    assert copy.predict(queries).tolist() == [result.classes[0].label for result in expected]
    chances = copy.predict_proba(np.stack(queries))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(chances.max(axis=1), [r.confidence for r in expected], atol=0.01)


def test_the_image_classifier_in_a_grid_search(tmp_path):
    paths = [str(save_photo(tmp_path / f"{n}.png", n % 3, n)) for n in range(12)]
    classifier = ImageClassifier(backbone="tiny", cache=tmp_path / "cache")
    grid = {"class_slem": [True, False]}
    found = GridSearchCV(classifier, grid, cv=2, scoring="neg_log_loss").fit(paths, NAMES[:12])
    assert found.best_estimator_.score([photo(1, 50)], ["lily"]) == 1
    assert len(list(tmp_path.glob("cache/descriptors/*/*/*.npy"))) == 13
    with pytest.raises(oj.InputError, match="put it in a list"):
        found.predict(paths[0])
