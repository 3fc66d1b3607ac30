import os
import subprocess
import sys

import pytest

_SCRIPT = """
import warnings
from one_jax.cli.running import run_command

def command():
    import jax
    jax.monitoring.register_event_listener(lambda name, **_: "cache_hits" in name and print("hit"))
    print(jax.jit(lambda x: 3 * x)(2))
    warnings.warn("another matter")

run_command(command)
"""


@pytest.fixture
def run(tmp_path):
    def ran():
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
        command = sys.executable, "-c", _SCRIPT
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        *said, other = done.stderr.removesuffix('  warnings.warn("another matter")\n').splitlines()
        assert "another matter" in other
        return done.stdout.split(), said

    return ran


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_entry_that_was_cut_short_is_replaced_in_silence(run, tmp_path, share):
    assert run() == (["6"], [])
    [entry] = (tmp_path / "compiled").iterdir()
    os.truncate(entry, int(share * entry.stat().st_size))
    assert run() == (["6"], [])
    assert run() == (["hit", "6"], [])


def test_a_cache_that_cannot_be_written_costs_one_line(run, tmp_path):
    (tmp_path / "compiled").touch()
    printed, [line] = run()
    assert (printed, "cannot be kept" in line) == (["6"], True)
