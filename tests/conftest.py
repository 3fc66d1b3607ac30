"""Four simulated devices, a checkpoints folder for each test, and the optional real data."""

import os
from pathlib import Path

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("ONE_JAX_CHECKPOINTS", str(tmp_path / "checkpoints"))
    return tmp_path / "checkpoints"


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ONE_JAX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real photographs: set ONE_JAX_TEST_DATA to their folder")
    return Path(folder).absolute()
