"""The notebooks run here, and install themselves beside what Colab comes with."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pytest

ROOT = Path(__file__).parents[1]
each_notebook = pytest.mark.parametrize("name", ["one", "slem", "sweep", "locate"])


def run_and_draw(name, folder, **options):
    notebook = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=folder, **options)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any("image/png" in output.get("data", ()) for output in outputs)
    assert not [output.text for output in outputs if "Warning" in output.get("text", "")]


@each_notebook
@pytest.mark.usefixtures("real_weights")
def test_it_runs_from_top_to_bottom_and_draws(name, tmp_path):
    run_and_draw(name, tmp_path)


@each_notebook
def test_on_colab_it_installs_an_uploaded_wheel_and_upgrades_nothing(name, tmp_path, monkeypatch):
    if not (colab := os.environ.get("ONE_JAX_TEST_COLAB")):
        pytest.skip("needs Colab's packages and our wheel: set ONE_JAX_TEST_COLAB to their folder")
    python = f"{colab}/bin/python"
    shutil.copy(*Path(colab).glob("one_jax-*.whl"), tmp_path)
    (kernel := tmp_path / "kernels" / "colab").mkdir(parents=True)
    start = [python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": start, "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    run_and_draw(name, tmp_path, kernel_name="colab")
    installed = subprocess.check_output([python, "-m", "pip", "freeze"], text=True).splitlines()
    pins = [line for line in (ROOT / ".ci/colab.txt").read_text().splitlines() if "==" in line]
    assert set(pins) <= set(installed)
