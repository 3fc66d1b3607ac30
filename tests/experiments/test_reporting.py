"""Baselines, intervals, provenance and saved files."""

import csv
import json
import shutil

import numpy as np
import pytest
import scipy.stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import one_jax as oj
from experiments.ablation.axes import NAMED
from experiments.harness.catalogue import find_benchmark
from experiments.harness.features import compacted
from experiments.harness.intervals import margin, paired_bootstrap, query_groups
from experiments.harness.splits import random_splits
from experiments.harness.workspace import Workspace
from one_jax.baselines.global_vectors import expanded_queries
from tests.tiny import scenery


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def test_baselines_equal_scikit_learn(commands, miniature, tiny_backbone):
    flags = "--baselines --train-per-class 6 --splits 1"
    report = commands.json("landuse21", flags, data=miniature("classes"))
    data, config = find_benchmark("landuse21").read(miniature("classes")), report["config"]
    vectors = unit(oj.describe(tiny_backbone, data.images, oj.grid_regions(layers=1))[:, 0])
    [(train, test)] = random_splits(labels := data.labels, train=6, test=None, count=1, seed=0)
    peers = {
        "knn": KNeighborsClassifier(
            *config["neighbours"], weights=lambda d: np.exp(-(d**2) / 0.14)
        ),
        "linear_probe": LogisticRegression(C=config["probe_c"][0], max_iter=1000),
    }
    expected = {
        n: p.fit(vectors[train], labels[train]).predict(vectors[test]) for n, p in peers.items()
    }
    means = unit(np.array([vectors[train][labels[train] == c].mean(axis=0) for c in range(3)]))
    expected["class_mean"] = (vectors[test] @ means.T).argmax(axis=1)
    for name, predicted in expected.items():
        accuracy = report["scores"][name]["accuracy"]
        assert accuracy == pytest.approx((predicted == labels[test]).mean()), name
        assert report["comparisons"][name]["difference"] == pytest.approx(
            report["accuracy"] - accuracy
        )
    assert report["scored_by"] == "one"
    assert "gem" in report["scores"]
    assert "query-expansion" in commands.error("landuse21", "--baselines query-expansion")


def test_retrieval_has_its_own_baselines(commands):
    report = commands.json("holidays", "--baselines")
    assert list(report["scores"]) == ["nearest", "gem", "query_expansion", "one"]
    assert min(row["map"] for row in report["scores"].values()) > 0.8


def test_expansion_weighs_neighbours_by_the_cube_of_the_cosine():
    gallery = np.array([[0.6, 0.8], [-1, 0]])
    neighbours = oj.Ranking(np.array([[0, 1]]), np.array([[0.8, 4.0]]))
    found = expanded_queries(np.array([[1.0, 0]]), gallery, neighbours)
    np.testing.assert_allclose(found[0], unit(np.array([1, 0]) + 0.6**3 * gallery[0]), atol=1e-6)


def test_fisher_vectors_classify_and_retrieve(commands, tmp_path):

    for scene, view in np.ndindex(3, 3):
        (folder := tmp_path / "set" / str(scene)).mkdir(parents=True, exist_ok=True)
        scenery(scene, (200, 150)).crop((6 * view, 0, 185 + 6 * view, 150)).save(
            folder / f"{view}.png"
        )
    assert (
        commands.json("folder", "--method fisher --splits 1", data=folder.parent)["accuracy"] == 1
    )
    assert commands.json("folder", "--method fisher --retrieval", data=folder.parent)["map"] == 1


def test_long_vectors_are_compacted_without_loss():
    groups = [unit(np.random.default_rng(n).normal(size=(n, 40))) for n in (5, 7, 2)]
    before, after = np.vstack(groups), np.vstack(compacted(*groups))
    assert after.shape == (14, 14)
    np.testing.assert_allclose(after @ after.T, before @ before.T, atol=1e-5)


def test_the_bootstrap_equals_scipys_and_keeps_groups_whole():
    first, second = np.random.default_rng(0).normal(size=(2, 80))
    found = paired_bootstrap(first, second, None, 0)
    peer = scipy.stats.bootstrap([first - second], np.mean, method="percentile", random_state=0)
    assert (found["low"], found["high"]) == pytest.approx(peer.confidence_interval, abs=0.03)
    groups = np.arange(80).repeat(4)
    assert paired_bootstrap(first[groups], second[groups], groups, 0) == pytest.approx(found)
    assert margin(first[groups], groups) == pytest.approx(margin(first))


def test_ukbench_counts_objects_and_says_what_it_is_fitted_to(commands, miniature):
    queries = find_benchmark("ukbench").read(miniature("ukbench")).queries
    assert query_groups(queries).tolist() == (np.arange(len(queries)) // 4).tolist()
    assert "fitted to the queries" in commands.text("ukbench")
    assert "fitted to the queries" not in commands.text("ukbench", "--fit-on", miniature("scenes"))


def test_provenance_follows_the_content_and_not_the_place(commands, miniature, tmp_path):
    first = commands.json("holidays", "--seed 3")["provenance"]
    assert (first["seed"], first["weights_sha256"]) == (3, {"tiny": "0"})
    assert first["versions"]["numpy"] == np.__version__
    assert first["settings"]["layers"] == 2
    copy = shutil.copytree(miniature("holidays"), tmp_path / "copy")
    prints = [commands.json("holidays", data=copy)["provenance"]["data_fingerprint"]]
    shutil.copy(*sorted(copy.rglob("*.jpg"))[:2])
    prints.append(commands.json("holidays", data=copy)["provenance"]["data_fingerprint"])
    assert first["data_fingerprint"] == prints[0] != prints[1]


def test_tables_are_saved(commands, tmp_path):
    files = [tmp_path / "new" / f"table.{kind}" for kind in ("csv", "tex", "json")]
    report = commands.json("holidays", "--baselines nearest --save", *files)
    rows = list(csv.DictReader(files[0].read_text().splitlines()))
    assert {row["method"]: float(row["map"]) for row in rows} == {
        name: row["map"] for name, row in report["scores"].items()
    }
    assert "plain nearest neighbour & " in files[1].read_text()
    assert json.loads(files[2].read_text()) == report
    assert ".csv" in commands.error("holidays", "--save", tmp_path / "table.xlsx")


def test_a_second_sweep_keeps_the_firsts_files(commands, miniature, tmp_path):
    figures = tmp_path / "figure.pdf", tmp_path / "figure.svg"
    for values in "1 2", "2 3", "1 2":
        flags = (
            f"--dataset holidays --vary layers {values} --out",
            tmp_path / "out",
            "--save",
            *figures,
        )
        assert len(commands.json("sweep", *flags, data=miniature("holidays"))["comparisons"]) == 2
    first, second = (tmp_path / "out" / f"holidays-layers{n}.md" for n in ("", "-2"))
    assert ("layers=1" in first.read_text(), "layers=3" in second.read_text()) == (True, True)
    assert len(list(first.parent.glob("*.md"))) == 2
    assert (figures[0].read_bytes()[:4], "<svg" in figures[1].read_text()) == (b"%PDF", True)


def test_proposals_keep_a_presets_tiles(miniature):
    data, recipe = (
        find_benchmark("holidays").read(miniature("holidays")),
        oj.preset("accurate", backbone="tiny", layers=2),
    )
    grid, proposed = (
        Workspace(recipe, proposals=kind).describe(data.images[:2], data.names[:2])
        for kind in ("grid", "selective-search")
    )
    tiled = np.count_nonzero(grid.regions.tiles)
    assert np.count_nonzero(proposed.regions.tiles, axis=1).tolist() == [tiled] * 2
    np.testing.assert_allclose(
        proposed.descriptors[:, -tiled:], grid.descriptors[:, -tiled:], atol=2e-3
    )


def test_the_figures_hold_the_papers_sizes():
    for name, held in ("figure5", ("codewords", 4096)), ("figure6", ("segments", 32)):
        assert {held, ("dim", 1024)} <= set(NAMED[name].settings.items())


def test_an_address_that_is_gone_is_not_tried(commands):
    assert "no longer served" in commands.error("sun397", data=False)
