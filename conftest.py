"""What the tests share with the examples in docstrings and in the manual."""

import doctest
import re

import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image

import one_jax


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE_JAX_CHECKPOINTS", str(tmp_path / "checkpoints"))
    return tmp_path / "checkpoints"


@pytest.fixture(scope="session")
def real_weights():
    try:
        return one_jax.load_backbone("dinov2-small")
    except one_jax.InputError as error:
        pytest.skip(f"needs published weights: {error}")


@pytest.fixture
def example_photos(real_weights, tmp_path, monkeypatch):
    """A working directory with `photos/` of two classes, and `detail.jpg` of a cat."""
    monkeypatch.chdir(tmp_path)
    for label, pixels in ("cat", skimage.data.chelsea()), ("cup", skimage.data.coffee()):
        (folder := tmp_path / "photos" / label).mkdir(parents=True)
        for number in range(3):
            Image.fromarray(pixels[:, 70 * number :][:, :300]).save(folder / f"{number}.jpg")
    Image.fromarray(skimage.data.chelsea()[70:170, 120:240]).save("detail.jpg")


@pytest.fixture(autouse=True)
def docstring_setting(request):
    example = getattr(request.node, "dtest", None)
    if isinstance(example, doctest.DocTest):
        example.globs.update(jax=jax, jnp=jax.numpy, np=np)
        source = "".join(step.source for step in example.examples)
        if re.search("_backbone|index_folder|find_duplicates|ImageClassifier", source):
            request.getfixturevalue("example_photos")
