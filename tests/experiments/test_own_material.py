"""One's own folder, backbone and descriptors."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from experiments.harness.catalogue import find_benchmark
from experiments.harness.splits import random_splits
from experiments.run import run
from experiments.sweep import sweep
from one_jax import Backbone
from tests.experiments.miniatures import save_photo

NETWORK = """
import numpy as np

def make():
    return lambda params, pixels: pixels[:, ::56, ::56] @ params * {scale}, np.eye(3, dtype="f4")
"""


@pytest.fixture
def classes(tmp_path):
    for scene, view in np.ndindex(3, 4):
        save_photo(tmp_path / "classes" / f"class{scene}" / f"{view}.png", scene, view)
    return tmp_path / "classes"


def test_a_folder_is_classified_or_searched(commands, classes):
    assert commands.json("folder", "--splits 2", data=classes)["accuracy"] == 1
    report = commands.json("folder", "--retrieval", data=classes)
    assert (report["map"], report["top1"], report["config"]["queries"]) == (1, 1, 3)


def test_train_and_test_folders_are_the_split(commands, tmp_path):
    for scene, view in np.ndindex(3, 4):
        part = ("train", "train", "val", "test")[view]
        save_photo(tmp_path / "set" / part / f"class{scene}" / f"{view}.png", scene, view)
    config = commands.json("folder", "--split official", data=tmp_path / "set")["config"]
    assert (config["classes"], config["train_images"], config["queries"]) == (3, 9, 3)
    save_photo(tmp_path / "set" / "test" / "clas0" / "0.png", 0, 9)
    assert "no training images of clas0" in commands.error("folder", data=tmp_path / "set")


def test_queries_seek_their_namesakes(commands, tmp_path):
    for scene, (view, part) in zip(
        [0, 1, 2] * 2, [(0, "Reference")] * 3 + [(1, "Query")] * 3, strict=True
    ):
        save_photo(tmp_path / "set" / f"kind{scene % 2}" / part / f"{scene // 2}.png", scene, view)
    report = commands.json("folder", "--verify", data=tmp_path / "set")
    assert (report["top1"], report["config"]["images"], report["config"]["queries"]) == (1, 3, 3)
    save_photo(tmp_path / "set" / "kind0" / "Query" / "7.png", 3, 0)
    assert "7.png has no answer" in commands.error("folder", data=tmp_path / "set")


def test_a_backbone_comes_from_a_file_and_an_edit_is_noticed(commands, classes, tmp_path):
    prints = []
    for scale in 1, 2:
        (file := tmp_path / f"net{scale}.py").write_text(NETWORK.format(scale=scale))
        report = commands.json(
            "folder", f"--backbone {file}:make --splits 1", data=classes, recipe=""
        )
        assert report["accuracy"] == 1
        prints.append(report["provenance"]["weights_sha256"])
    assert prints[0] != prints[1]
    assert "defines no other" in commands.error("folder", f"--backbone {file}:other", data=classes)
    assert "FILE.py:NAME" in commands.error("folder", "--backbone absent:make", data=classes)


def test_a_backbone_comes_from_python(classes, tiny_backbone):
    colours = (lambda _, pixels: pixels.mean(axis=(1, 2))), None
    report = run("folder", classes, backbone=colours, mode="cropped", layers=2, splits=1)
    assert report["accuracy"] == 1
    bare = Backbone(apply=lambda _, pixels: pixels[:, ::8, ::8] + 3, size=32)
    assert run("folder", classes, backbone=bare, baselines=["gem"], splits=1)["accuracy"] == 1
    result = sweep(classes, {"layers": [1, 2]}, backbone=tiny_backbone, splits=1)
    assert [row["score"] for row in result.rows] == [1, 1]


@pytest.mark.parametrize("shape", [(5,), (60, 5)])
def test_descriptors_follow_the_listed_order(commands, classes, tmp_path, shape):
    data = find_benchmark("folder").read(classes)
    listed = commands.text("folder", "--list-images", data=classes).splitlines()
    assert listed == list(map(str, data.images))
    vectors = np.random.default_rng(0).normal(size=(12, *shape))
    np.save(file := tmp_path / "own.npy", vectors)
    flags = f"--descriptors {file} --splits 4"
    report = commands.json("folder", flags, "--baselines", data=classes, recipe="")
    firsts, expected = vectors.reshape(12, -1, 5)[:, 0], []
    for train, test in random_splits(data.labels, train=2, test=None, count=4, seed=0):
        peer = KNeighborsClassifier(1, metric="cosine").fit(firsts[train], data.labels[train])
        expected.append(peer.score(firsts[test], data.labels[test]))
    assert report["scores"]["nearest"]["accuracy_by_split"] == pytest.approx(expected)
    swept = commands.json("sweep", flags, "--vary dim 2 4 --out", tmp_path, data=classes, recipe="")
    assert len(swept["rows"]) == 2
    np.save(file, vectors[1:])
    assert "--list-images" in commands.error("folder", flags, data=classes, recipe="")
