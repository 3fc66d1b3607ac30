import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    python("-m", "hatchling", "build", "--target=wheel", f"--directory={folder}", cwd=ROOT)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_the_wheel_has_every_file_of_the_packages(unpacked):
    for package in ("one_jax", "experiments"):
        for file in (ROOT / package).rglob("*.*"):
            assert file.suffix == ".pyc" or (unpacked / file.relative_to(ROOT)).is_file()
    assert not (unpacked / "experiments" / "__init__.py").exists()
    assert any(unpacked.glob("*.dist-info/licenses/LICENSE"))


def test_importing_every_export_touches_no_device_and_no_other_framework(unpacked):
    script = """
import json, sys
from one_jax import *
import one_jax, experiments.flower102
from jax._src import xla_bridge
loaded = [name for name in ("torch", "tensorflow", "sklearn", "fastapi") if name in sys.modules]
print(json.dumps([one_jax.__file__, xla_bridge.backends_are_initialized(), loaded]))
"""
    found = json.loads(python("-c", script, cwd=unpacked))
    assert found == [str(unpacked / "one_jax" / "__init__.py"), False, []]
