"""Scores on small slices of the real data, by the published weights. A drop fails the build.

Each floor is a little under what was measured, by more than bfloat16 moves it.
"""

import json

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import one_jax as oj
from experiments import birds200
from experiments.harness import catalogue, command
from experiments.harness.retrieval import GAMMAS, REGULARIZATIONS
from experiments.harness.splits import place_in_class
from one_jax.estimators.descriptors import ONEClassifier, SLEMTransformer
from one_jax.estimators.images import ImageClassifier

pytestmark = pytest.mark.usefixtures("real_weights")


@pytest.mark.parametrize(
    ("name", "folder", "flags", "floors"),
    [
        ("holidays", "holidays", "--queries 30 --detail-queries", {"one": 0.88, "verified": 0.88}),
        (
            "landuse21",
            "landuse21",
            "--images-per-class 6 --train-per-class 3 --splits 4",
            {"one": 0.785, "class_slem": 0.83},
        ),
    ],
)
def test_scores_hold(data, capsys, name, folder, flags, floors):
    benchmark = catalogue.find_benchmark(name)
    assert command.main(benchmark, [f"--data={data / folder}", "--json", *flags.split()]) == 0
    scores = json.loads(capsys.readouterr().out)["scores"]
    for method, floor in floors.items():
        assert scores[method][benchmark.metric] >= floor, method
    if "--detail-queries" in flags:
        assert scores["verified"]["source_first"] >= 0.93


def test_estimators_and_kernel_slem_on_birds(data, tmp_path):
    birds = birds200.read(data / "birds200")
    place = place_in_class(birds.labels, np.random.default_rng(0))
    chosen = np.flatnonzero((place < 12) & (birds.labels % 3 == 0))
    paths, labels = np.array(birds.images)[chosen], birds.labels[chosen]
    train, test = place[chosen] < 5, place[chosen] >= 5
    classifier = ImageClassifier(cache=tmp_path).fit(paths[train], labels[train])
    assert classifier.score(paths[test], labels[test]) >= 0.9

    recipe = oj.preset()
    arguments = oj.recipe_backbone(recipe), paths, oj.recipe_regions(recipe)
    descriptors = oj.describe_cached(*arguments, checkpoints=tmp_path)[:][:, :15, :384]
    alone, sharpened = (
        estimator.fit(descriptors[train], labels[train]).score(descriptors[test], labels[test])
        for estimator in (ONEClassifier(), make_pipeline(SLEMTransformer(), ONEClassifier()))
    )
    assert sharpened >= alone - 0.04

    vectors = descriptors.reshape(-1, 384).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for kernel in oj.PolynomialKernel(0.0), oj.GaussianKernel(min(GAMMAS)):
        model = oj.fit_kernel_slem(vectors[:600], kernel, regularization=min(REGULARIZATIONS))
        features = oj.encode_kernel_slem(model, vectors[550:650])
        found = oj.kernel_slem_similarity(model, features, features)
        np.testing.assert_allclose(found.diagonal(), 1, atol=1e-5)
