"""`--tfds`, on folders that tensorflow-datasets itself prepares."""

import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds

from experiments.harness.catalogue import find_benchmark
from experiments.harness.tfds import read_tfds
from one_jax.io.images import read_image
from tests.experiments.miniatures import CLASSES, save_photo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="array_record needs Linux")


def prepare(root, dataset, views, config=None):
    """The published builders need TensorFlow, so this one writes the same features without."""

    class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
        name, VERSION = dataset, tfds.core.Version("2.1.1")
        BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=config)] if config else []
        code_path = url_infos = None

        def _info(self):
            label = tfds.features.ClassLabel(num_classes=CLASSES)
            features = {"image": tfds.features.Image(), "label": label}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _downloader):
            return {split: self._generate_examples(some) for split, some in views.items()}

        def _generate_examples(self, some):
            for label, view in ((label, view) for label in range(CLASSES) for view in some):
                path = save_photo(root / "source" / f"{label}-{view}.jpg", label, view)
                yield path.name, {"image": str(path), "label": label}

    builder = Builder(data_dir=root, file_format="array_record")
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return builder.data_path


@pytest.fixture(scope="module")
def flowers(tmp_path_factory):
    views = {"train": [0, 1], "validation": [2], "test": [3, 4]}
    return prepare(tmp_path_factory.mktemp("tfds"), "oxford_flowers102", views)


def test_validation_joins_training_and_labels_follow_their_images(flowers):
    data = read_tfds(find_benchmark("flower102"), flowers)
    assert [len(part) for part in data.official[0]] == [9, 6]
    tints = [
        np.asarray(read_image(image).image).mean(axis=(0, 1)).argmax() for image in data.images
    ]
    assert tints == data.labels.tolist()


def test_flowers_runs_from_a_data_directory(commands, flowers):
    report = commands.json("flower102", "--tfds --split official", data=flowers.parents[1])
    assert (report["accuracy"], report["config"]["queries"]) == (1, 6)


def test_a_set_with_one_split_is_split_at_random(commands, tmp_path):
    prepare(tmp_path, "uc_merced", {"train": range(4)})
    report = commands.json("landuse21", "--tfds --train-per-class 3 --splits 2", data=tmp_path)
    assert (report["accuracy"], report["config"]["split"]) == (1, "random")


def test_sun_is_read_in_its_official_partition(commands, tmp_path):
    random = prepare(tmp_path, "sun397", {"train": range(3), "test": [3, 4, 5]}, "tfds")
    assert "sun397/standard-part1-120k" in commands.error("sun397", "--tfds", data=tmp_path)
    assert "holds sun397/tfds" in commands.error("sun397", "--tfds", data=random)
    prepare(tmp_path, "sun397", {"train": [0, 1], "test": [2], "other": [3]}, "standard-part1-120k")
    config = commands.json("sun397", "--tfds --split official", data=tmp_path)["config"]
    assert (config["train_images"], config["queries"]) == (6, 3)


def test_an_unprepared_folder_gets_the_command_that_prepares_it(commands, tmp_path):
    assert "tfds build oxford_iiit_pet" in commands.error("pets37", "--tfds", data=tmp_path)


def test_another_sets_folder_is_refused(commands, flowers):
    assert "oxford_flowers102" in commands.error("pets37", "--tfds --split official", data=flowers)


def test_a_missing_extra_gets_its_install_command(commands, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    assert "pip install '.[tfds]'" in commands.error("flower102", "--tfds")
