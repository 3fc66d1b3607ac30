"""Each benchmark's reader and protocol, on a miniature in its official layout."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from experiments.harness.catalogue import CLASSIFICATION, RETRIEVAL, find_benchmark
from experiments.harness.datasets import Query
from experiments.harness.intervals import margin
from experiments.harness.scoring import query_scores
from experiments.harness.splits import query_images, random_splits, validation_set
from tests.experiments.miniatures import CLASSES, PER_CLASS, TRAINING, photo


def shown(path):
    """Which scene and view a file holds, found from its pixels alone."""
    pixels = np.asarray(Image.open(path).convert("RGB"), float)
    keys = [(scene, view) for scene in range(CLASSES) for view in range(PER_CLASS)]
    return min(keys, key=lambda key: np.abs(pixels - np.asarray(photo(*key))).mean())


@pytest.mark.parametrize(
    ("name", "views"),
    [
        ("flower102", [({0, 1, 2, 3}, {4, 5})]),
        ("landuse21", []),
        ("indoor67", [({0, 1, 2, 3}, {4})]),
        ("sun397", [({0, 1, 2, 3}, {4, 5}), ({2, 3, 4, 5}, {0, 1})]),
        ("pets37", [({0, 1, 2, 3}, {4, 5})]),
        ("birds200", [({0, 1, 2, 3}, {4, 5})]),
    ],
)
def test_labels_and_official_splits_belong_to_the_right_files(miniature, name, views):
    data = find_benchmark(name).read(miniature(name))
    scenes, found = np.transpose([shown(path) for path in data.images])
    assert len(scenes) == CLASSES * PER_CLASS
    assert data.labels.tolist() == scenes.tolist()
    assert [tuple(set(found[part]) for part in split) for split in data.official] == views


@pytest.mark.parametrize("name", CLASSIFICATION)
def test_every_classification_set_runs_with_the_default_preset(commands, name):
    random = f"--train-per-class {TRAINING} --splits 2" if name == "landuse21" else ""
    report = commands.json(name, random, recipe="--backbone tiny")
    assert report["accuracy"] == report["mean_class_accuracy"] == 1
    assert report["config"]["train_images"] == CLASSES * TRAINING
    assert report["config"]["split"] == ("random" if random else "official")
    assert report["paper"]["scores"].keys() == {"one", "svm", "fused"}


@pytest.mark.parametrize(("name", "queries"), [("holidays", 4), ("ukbench", 12), ("oxford5k", 2)])
def test_every_retrieval_set_runs_with_the_default_preset(commands, name, queries):
    report = commands.json(name, recipe="--backbone tiny")
    assert report["config"]["queries"] == queries
    assert report["ns_score"] > 3.6 if name == "ukbench" else report["map"] > 0.9


def test_a_holidays_query_is_left_out_of_its_own_ranking(miniature):
    data = find_benchmark("holidays").read(miniature("holidays"))
    assert [data.names[q.image][-10:-4] for q in data.queries] == [f"100{n}00" for n in range(4)]
    assert [len(query.positives) for query in data.queries] == [1, 2, 3, 2]
    ranked = np.array([[0, 1, 5, 6], [0, 5, 1, 6]])
    assert query_scores("map", ranked, [data.queries[0]] * 2).tolist() == [1, 0.25]


def test_a_ukbench_query_counts_itself_and_thumbnails_are_passed_over(miniature):
    data = find_benchmark("ukbench").read(miniature("ukbench"))
    assert {Path(path).parent.name for path in data.images} == {"full"}
    ranked = np.array([[5, 4, 0, 7, 6]])
    assert query_scores("ns_score", ranked, [data.queries[5]]).tolist() == [3]


def test_oxford_counts_good_and_ok_deletes_junk_and_cuts_the_query(miniature):
    data = find_benchmark("oxford5k").read(miniature("oxford5k"))
    query = data.queries[0]
    assert data.names[query.image] == "all_souls_000000.jpg"
    assert (query.positives.tolist(), query.ignored.tolist()) == ([0, 1, 2, 3], [4, 5])
    assert query_images(data, [query])[0].size == (92, 72)
    assert query_scores("map", np.array([[4, 0, 5, 1, 2, 3, 9]]), [query]).tolist() == [1]


def test_right_answers_below_the_ranked_depth_still_count_against_a_query():
    query = Query(0, np.array([1, 2]), np.zeros(0, int))
    assert query_scores("map", np.array([[1, 7]]), [query]).tolist() == [0.5]


@pytest.mark.parametrize("name", RETRIEVAL)
def test_settings_are_never_chosen_on_a_test_query(miniature, name):
    data = find_benchmark(name).read(miniature(name))
    tested, chosen_on = {query.image for query in data.queries}, validation_set(data).queries
    assert bool(chosen_on) == (name != "ukbench")
    for query in chosen_on:
        assert not tested & {query.image, *query.positives}
        assert tested <= set(query.ignored)


@pytest.mark.parametrize("test", [None, 2])
def test_random_splits_take_the_same_number_from_each_class(test):
    labels = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [9, 12, 20]))
    splits = random_splits(labels, train=5, test=test, count=10, seed=1)
    for train, tested in splits:
        assert np.bincount(labels[train]).tolist() == [5, 5, 5]
        assert np.bincount(labels[tested]).tolist() == ([2, 2, 2] if test else [4, 7, 15])
        assert not set(train) & set(tested)
    assert len({tuple(split.train) for split in splits}) == 10
    np.testing.assert_array_equal(
        splits[0].train, random_splits(labels, train=5, test=test, count=1, seed=1)[0].train
    )


def test_margin_is_students_interval():
    assert margin([1, 2, 3]) == pytest.approx(4.3027 / 3**0.5, abs=1e-4)
    assert margin([1]) == 0


@pytest.mark.parametrize(
    ("name", "lost", "cause"),
    [
        ("flower102", "jpg/image_00007.jpg", "image_00007.jpg"),
        ("flower102", "setid.mat", "no setid.mat"),
        ("indoor67", "Images/bakery/room 1.jpg", "incomplete"),
        ("sun397", "Testing_02.txt", "no Testing_02.txt"),
        ("pets37", "images/Bengal_2.jpg", "incomplete"),
        ("birds200", "CUB_200_2011/train_test_split.txt", "no train_test_split.txt"),
        ("holidays", "jpg/100100.jpg", "100100.jpg"),
        ("ukbench", "full/ukbench00005.jpg", "incomplete"),
        ("oxford5k", "all_souls_000003.jpg", "all_souls_000003.jpg"),
        ("oxford5k", "gt/all_souls_1_junk.txt", "no all_souls_1_junk.txt"),
    ],
)
def test_a_missing_file_is_named(commands, miniature, tmp_path, name, lost, cause):
    copy = shutil.copytree(miniature(name), tmp_path / "copy")
    (copy / lost).unlink()
    assert cause in commands.error(name, data=copy)


@pytest.mark.parametrize("contents", [b"", b"\xff\xfe\x00 junk"])
@pytest.mark.parametrize(
    ("name", "damaged"),
    [
        ("flower102", "imagelabels.mat"),
        ("flower102", "jpg/image_00002.jpg"),
        ("indoor67", "TrainImages.txt"),
        ("sun397", "Training_01.txt"),
        ("pets37", "annotations/test.txt"),
        ("birds200", "CUB_200_2011/images.txt"),
        ("oxford5k", "gt/all_souls_1_query.txt"),
    ],
)
def test_a_damaged_file_is_named(commands, miniature, tmp_path, name, damaged, contents):
    copy = shutil.copytree(miniature(name), tmp_path / "copy")
    (copy / damaged).write_bytes(contents)
    assert Path(damaged).name in commands.error(name, data=copy, recipe="--backbone tiny")


@pytest.mark.parametrize("name", [*CLASSIFICATION, *RETRIEVAL])
def test_a_wrong_folder_is_named(commands, tmp_path, name):
    assert f"no folder {tmp_path / 'absent'}" in commands.error(name, data=tmp_path / "absent")
    assert str(tmp_path) in commands.error(name, data=tmp_path)
