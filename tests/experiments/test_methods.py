"""The methods and flags that all benchmarks share."""

import json
import subprocess
import sys

import numpy as np
import pytest
from sklearn.svm import LinearSVC

import one_jax as oj
from experiments.harness.catalogue import find_benchmark
from experiments.harness.costs import STAGES
from experiments.harness.splits import detail_queries, query_images, random_splits
from tests.experiments import miniatures

OFFICIAL = "--split official"


def described(backbone, images):
    regions = oj.grid_regions(layers=2, pooled=True)
    return oj.describe(backbone, images, regions).astype(np.float16).astype(float)


def paper_vectors(descriptors, training):
    flat = descriptors[training].reshape(-1, descriptors.shape[-1])
    axes = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)[2]
    rotated = (descriptors - flat.mean(axis=0)) @ axes.T
    rooted = np.sign(rotated) * np.abs(rotated) ** 0.5
    return rooted / np.linalg.norm(rooted, axis=-1, keepdims=True)


def region_minima(queries, regions):
    return np.square(queries[:, :, None] - regions.reshape(-1, regions.shape[-1])).sum(-1).min(-1)


def test_classification_scores_equal_brute_force(commands, miniature, tiny_backbone):
    flags = "--method fused --train-per-class 6 --splits 2 --global-weight 0.3"
    scores = commands.json("landuse21", flags, data=miniature("classes"))["scores"]
    data = find_benchmark("landuse21").read(miniature("classes"))
    descriptors, labels = described(tiny_backbone, data.images), data.labels
    whole = descriptors[:, 0] / np.linalg.norm(descriptors[:, 0], axis=1, keepdims=True)
    for number, (train, test) in enumerate(
        random_splits(labels, train=6, test=None, count=2, seed=0)
    ):
        vectors = paper_vectors(descriptors, train)
        minima = np.array(
            [region_minima(vectors[test], vectors[train[labels[train] == c]]) for c in range(3)]
        )
        alone, regions = minima[..., 0], minima[..., 1:].mean(axis=-1)
        predicted = {
            "global": alone.argmin(axis=0),
            "regions": regions.argmin(axis=0),
            "one": (0.3 * alone + 0.7 * regions).argmin(axis=0),
            "svm": LinearSVC(C=10).fit(whole[train], labels[train]).predict(whole[test]),
        }
        for row, found in predicted.items():
            expected = (found == labels[test]).mean()
            assert scores[row]["accuracy_by_split"][number] == pytest.approx(expected), row


def test_map_equals_brute_force(commands, miniature, tiny_backbone):
    report = commands.json("holidays", "--global-weight 0", data=miniature("scenes"))
    descriptors = described(tiny_backbone, sorted(miniature("scenes").glob("jpg/*")))
    vectors, precisions = paper_vectors(descriptors, np.arange(24) % 3 > 0), []
    for query in range(0, 24, 3):
        distances = [region_minima(vectors[[query], 1:], image).mean() for image in vectors]
        order = [image for image in np.argsort(distances) if image != query]
        ranks = sorted(order.index(query + n) for n in (1, 2))
        areas = [((j / r if r else 1) + (j + 1) / (r + 1)) / 2 for j, r in enumerate(ranks)]
        precisions.append(np.mean(areas))
    assert report["map"] == pytest.approx(np.mean(precisions), abs=1e-6)
    assert report["map"] < 0.9


@pytest.mark.parametrize("method", ["svm", "bovw", "fused"])
def test_classification_methods(commands, method):
    report = commands.json("flower102", OFFICIAL, f"--method {method} --words 128")
    assert report["accuracy"] == report["scores"][method]["accuracy"] == 1
    assert all(report["timings"][s] > 0 < report["memory"][s] for s in ("describe", "fit", "query"))
    text = commands.text("flower102", OFFICIAL, f"--method {method} --words 128")
    assert "100.00%" in text


@pytest.mark.parametrize("name", ["holidays", "ukbench", "oxford5k"])
def test_retrieval_by_words_and_fusion(commands, name):
    report = commands.json(name, "--method fused --words 128")
    metric, best = ("ns_score", 4) if name == "ukbench" else ("map", 1)
    assert list(report["scores"]) == ["one", "bovw", "fused"]
    assert all(row[metric] > 0.8 * best for row in report["scores"].values())
    assert report[metric] == report["scores"]["fused"][metric]
    assert ("default settings" in commands.err) == (name == "ukbench")
    assert "bag of visual words" in commands.text(name, "--method bovw --words 128 --idf plain")


def test_the_text_report_has_three_scores_the_paper_and_the_costs(commands):
    text = commands.text("flower102", OFFICIAL)
    for part in ("one official split", "tiny, 6 pooled regions", "reduced copy: 18 of 8,189"):
        assert part in text
    for part in ("global descriptor alone", "pooled regions alone", "86.24%", "not vgg19", *STAGES):
        assert part in text


def test_the_papers_pipeline_runs_on_another_backbone_and_shrinks_to_fit(commands):
    flags = "--pq --train-per-class 2 --splits 2 --images-per-class 3"
    report = commands.json("flower102", flags, recipe="--preset paper --backbone tiny")
    config = report["config"]
    assert (config["regions"], config["mode"], config["split"]) == (220, "cropped", "random")
    assert report["accuracy"] == 1
    assert {name: change["from"] for name, change in report["shrunk"].items()} == {
        "dim": 512,
        "segments": 32,
        "codewords": 4096,
    }
    assert "codewords shrinks from 4096 to 256" in commands.err
    assert report["memory"]["index"] <= 6 * 220 * config["segments"] * 2


def test_a_second_run_fits_and_describes_nothing(commands, checkpoints):
    def files():
        return {path: path.stat().st_mtime_ns for path in checkpoints.rglob("*") if path.is_file()}

    first = commands.json("holidays", "--pq --segments 4 --codewords 16")
    stored = files()
    assert commands.json("holidays", "--pq --segments 4 --codewords 16")["map"] == first["map"]
    assert files() == stored


def test_distractors_join_the_database_and_are_never_right(commands, tmp_path):
    for view in range(3):
        miniatures.save_photo(tmp_path / "more" / f"{view}.jpg", 0, 0)
    report = commands.json("holidays", "--distractors", tmp_path / "more")
    assert (report["config"]["images"], report["config"]["distractors"]) == (15, 3)
    # Three copies of the first query come before its one right answer.
    assert report["map"] == pytest.approx((1 / 8 + 3) / 4)


@pytest.mark.parametrize(
    ("name", "flags"),
    [("holidays", "linear"), ("oxford5k", "gaussian"), ("ukbench", "polynomial --pq")],
)
def test_reranking(commands, miniature, name, flags):
    report = commands.json(name, f"--rerank {flags} --negatives", miniature("unrelated"))
    metric, best = ("ns_score", 4) if name == "ukbench" else ("map", 1)
    assert report[metric] == report["scores"]["reranked"][metric] > 0.9 * best
    assert report["config"]["regularization"] > 0


def test_selective_search_takes_the_place_of_the_grid(commands):
    report = commands.json("holidays", "--proposals selective-search")
    assert (report["config"]["proposals"], report["config"]["regions"]) == ("selective-search", 6)
    assert report["map"] > 0.9


@pytest.mark.parametrize("recipe", ["--backbone tiny", "--preset paper --backbone tiny --layers 1"])
def test_own_boxes_may_differ_in_number(commands, miniature, tmp_path, recipe):
    names = find_benchmark("flower102").read(miniature("flower102")).names
    boxes = {name: [[0, 0, 48, 40], [20, 10, 96, 90]][: n % 3] for n, name in enumerate(names)}
    (file := tmp_path / "boxes.json").write_text(json.dumps(boxes))
    assert commands.json("flower102", OFFICIAL, "--proposals", file, recipe=recipe)["accuracy"] == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("[1, 2]", "cannot read boxes"),
        ('{"jpg/100000.jpg": [[1, 2, 3]]}', "cannot read boxes"),
        ('{"jpg/100000.jpg": []}', "no entry for jpg/100001.jpg"),
        ('{"jpg/100000.jpg": [[50, 0, 10, 40]]}', "gives jpg/100000.jpg the box"),
    ],
)
def test_bad_boxes(commands, tmp_path, contents, cause):
    (file := tmp_path / "boxes.json").write_text(contents)
    assert cause in commands.error("holidays", "--proposals", file)


@pytest.mark.parametrize(
    ("name", "flags", "cause"),
    [
        ("flower102", f"{OFFICIAL} --dim 17", "above the rank"),
        ("flower102", "--pq --dim 10 --segments 4", "use 8 or 12"),
        ("flower102", f"{OFFICIAL} --pq --segments 32", "use at most 16"),
        ("flower102", f"{OFFICIAL} --pq --codewords 100", "72 training vectors"),
        ("flower102", "", "--train-per-class 5"),
        ("flower102", "--layers 7", "use 1 to 6"),
        ("flower102", f"{OFFICIAL} --backbone lenet", "dinov2-small"),
        ("flower102", "--rerank linear", "only for retrieval"),
        ("flower102", "--seed -1", "0 or more"),
        ("flower102", f"{OFFICIAL} --classes 1 --method svm", "two or more"),
        ("flower102", f"{OFFICIAL} --backbone resnet50 --weights absent", "no weights at absent"),
        ("landuse21", OFFICIAL, "--split random"),
        ("holidays", "--method svm", "needs classes"),
        ("holidays", "--splits 2", "only for classification"),
        ("holidays", "--rerank linear", "--negatives"),
        ("holidays", "--rerank linear --negatives absent", "no folder absent"),
        ("holidays", "--distractors absent", "no folder absent"),
        ("holidays", "--proposals edges", "selective-search"),
        ("holidays", "--global-weight 2", "use 0 to 1"),
        ("holidays", "--tfds", "does not have Holidays"),
    ],
)
def test_bad_flags_get_a_cause_and_a_remedy(commands, name, flags, cause):
    assert cause in commands.error(name, flags)


def test_negatives_from_the_data_set_are_refused(commands, miniature):
    flags = "--rerank linear --negatives", miniature("holidays")
    assert "unrelated images" in commands.error("holidays", *flags)


def test_a_missing_extra_gets_its_install_command(commands, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    assert "pip install '.[baselines]'" in commands.error("holidays", "--method bovw")


def test_real_flowers_from_the_command_line(data):
    flags = "--classes 4 --train-per-class 2 --test-per-class 2 --json"
    command = [sys.executable, "-m", "experiments.flower102", "--data", data / "flowers102"]
    done = subprocess.run([*command, *flags.split()], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["accuracy"] >= 7 / 8
    assert any("short side 192" in sign for sign in report["reduced_data"])


def test_detail_queries_equal_brute_force(commands, miniature, tiny_backbone):
    report = commands.json(
        "holidays", "--detail-queries --method nearest", data=miniature("scenes")
    )
    data = detail_queries(find_benchmark("holidays").read(miniature("scenes")), seed=0)
    assert {(q.box[2] - q.box[0], q.box[3] - q.box[1]) for q in data.queries} <= {
        (32, 26),
        (32, 27),
    }
    gallery, queries = (
        described(tiny_backbone, images)[:, 0]
        for images in (data.images, query_images(data, data.queries))
    )
    order = np.argsort(-queries @ (gallery / np.linalg.norm(gallery, axis=1, keepdims=True)).T)
    sources = np.arange(0, 24, 3)[:, None]
    assert report["source_first"] == (order[:, :1] == sources).mean()
    precisions = oj.average_precision(order // 3 == sources // 3, ignored=order == sources)
    assert report["map"] == pytest.approx(precisions.mean())


def test_a_detail_costs_one_pass_as_in_a_search(commands, miniature, checkpoints):
    recipe = "--preset best --backbone tiny --image-size 32"
    flags = "--detail-queries --no-verify"
    report = commands.json("holidays", flags, data=miniature("scenes"), recipe=recipe)
    counts = [len(np.load(path)) for path in (checkpoints / "descriptors").rglob("*.npy")]
    assert sorted(counts) == [56] * 8 + [report["config"]["regions"]] * 24


def test_the_default_preset_is_scored_by_class_slem_beside_plain_one(commands):
    report = commands.json("flower102", OFFICIAL, recipe="--backbone tiny")
    assert list(report["scores"]) == ["global", "regions", "one", "class_slem"]
    assert (report["scored_by"], report["accuracy"]) == ("class_slem", 1)
    alone = commands.json("flower102", OFFICIAL, "--method class-slem", recipe="--backbone tiny")
    assert alone["scores"] == {"class_slem": report["scores"]["class_slem"]}
