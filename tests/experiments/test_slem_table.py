"""`python -m experiments.slem`."""

import dataclasses

import numpy as np
import pytest

from experiments.harness.catalogue import find_benchmark
from experiments.harness.feature_file import FeatureFile
from experiments.harness.scoring import query_scores
from one_jax.errors import InputError

ROWS = [
    *("Baseline", "PCAW", "LDA", "ESVM", "Linear SLEM"),
    *(f"{kernel} SLEM ({rank})" for kernel in ("Gaussian", "Poly") for rank in (16, 32, "fr")),
]


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


@pytest.fixture
def table(commands, miniature):
    def run(how, *flags, name="holidays"):
        negatives = "--negatives", miniature("unrelated")
        return getattr(commands, how)("slem", *negatives, *flags, data=miniature(name))

    return run


def test_outside_features_give_the_rows_of_a_direct_solution(table, miniature, tmp_path):
    data, rng = find_benchmark("holidays").read(miniature("scenes")), np.random.default_rng(0)
    # Strong directions of noise, which whitening removes, hide the scenes.
    noise = rng.normal(size=(64, 16)) * np.repeat([6, 0.3], [4, 12])
    vectors = unit(noise + rng.normal(size=(64, 16))[np.r_[np.arange(24) // 3, 24:64]])
    names = [*data.names, *(f"elsewhere/other{scene}" for scene in range(100, 140))]
    np.savez(file := tmp_path / "net.npz", names=names[::-1], vectors=3 * vectors[::-1])
    rows = table("json", "--features", file, name="scenes")["features"][str(file)]
    assert list(rows) == ROWS

    def score(features):
        ranked = np.argsort(-unit(features)[::3] @ unit(features).T, axis=1)
        return query_scores("map", ranked, data.queries).mean()

    offsets, covariance = vectors[:24] - vectors[24:].mean(axis=0), np.cov(vectors[24:].T, ddof=0)
    assert rows["Baseline"]["map"] == pytest.approx(score(vectors[:24]))
    for row in ("LDA", "Linear SLEM"):
        ridged = covariance + rows[row]["regularization"] * np.eye(16)
        assert rows[row]["map"] == pytest.approx(score(np.linalg.solve(ridged, offsets.T).T))
    assert all(rows[row]["map"] > rows["Baseline"]["map"] + 0.2 for row in ROWS[1:])


def test_built_in_features_make_a_column_each(table):
    text = table("text", "--features global spoc vlad --low-rank cholesky --max-negatives 12")
    header, _, *lines = (line.split("|")[1:-1] for line in text.splitlines() if "|" in line)
    assert list(map(str.strip, header[1:])) == [
        "global",
        "spoc",
        "vlad",
        "slides, VLAD",
        "slides, SPoC",
    ]
    assert [line[0].strip() for line in lines] == ROWS
    assert all(float(cell) > 80 for cell in lines[0][1:4])
    assert "12 negatives" in text


def test_netvlad_without_weights_is_called_untrained(table, tiny_backbone, monkeypatch):
    def whole_map(params, pixels):
        feature_map = tiny_backbone.apply(params, pixels).feature_map
        return feature_map.reshape(len(pixels), -1), feature_map

    trunk = dataclasses.replace(tiny_backbone, apply=whole_map, name="tiny trunk")
    monkeypatch.setattr("experiments.harness.features.load_trunk", lambda _: trunk)
    columns = table("json", "--features netvlad --max-negatives 12")["features"]
    assert columns["netvlad (untrained)"]["Baseline"]["map"] > 0.8
    assert "alexnet=FILE" in table("error", "--features alexnet")


@pytest.mark.parametrize(("name", "metric"), [("oxford5k", "map"), ("ukbench", "ns_score")])
def test_the_data_set_is_recognised(table, name, metric):
    report = table("json", name=name)
    assert (report["dataset"], report["metric"]) == (name, metric)
    assert report["features"]["global"]["Baseline"][metric] == (4 if name == "ukbench" else 1)


def test_negatives_are_needed(commands, miniature):
    assert "--negatives" in commands.error("slem", data=miniature("holidays"))


def test_a_bad_feature_file_is_refused_before_anything_is_described(table, checkpoints):
    assert "cannot read features" in table("error", "--features global absent.npz")
    assert not checkpoints.exists()


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ({"vectors": np.ones((1, 2))}, "cannot read features"),
        ({"names": ["a"], "vectors": np.ones((2, 2))}, "one row of vectors for each name"),
        ({"names": ["a"], "vectors": np.full((1, 2), np.nan)}, "NaN"),
        ({"names": ["b"], "vectors": np.ones((1, 2))}, "0 vectors for a.jpg"),
        ({"names": ["x/a", "y/a.png"], "vectors": np.ones((2, 2))}, "2 vectors for a.jpg"),
    ],
)
def test_bad_feature_files(tmp_path, contents, cause):
    np.savez(tmp_path / "net.npz", **contents)
    with pytest.raises(InputError, match=cause):
        FeatureFile(tmp_path / "net.npz")["a.jpg"]
