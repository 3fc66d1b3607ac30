import os
import subprocess
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE


@pytest.fixture
def launch(tmp_path):
    if not (installed := os.environ.get("ONE_JAX_TEST_INSTALL")):
        pytest.skip("needs the wheel in an environment: set ONE_JAX_TEST_INSTALL to its folder")
    ours = "JAX_", "XLA_", "ONE_JAX_", "PYTHON"
    plain = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    plain |= {"XDG_CACHE_HOME": str(Path(installed, "cache")), "HF_HUB_CACHE": HF_HUB_CACHE}

    def launched(*arguments, **environment):
        command, pipe = [Path(installed, "bin", "one-jax"), *arguments], subprocess.PIPE
        return subprocess.Popen(
            command, cwd=tmp_path, env=plain | environment, stdout=pipe, stderr=pipe, text=True
        )

    return launched
