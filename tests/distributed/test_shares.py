import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.distributed.processes import answers

# Gloo picks its own interface, so it gets a network that has loopback alone.
ISOLATED = "unshare", "--map-root-user", "--net", "--pid", "--kill-child"


def two_processes(scenario):
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("needs a network namespace, which unshare cannot make here")
    environment = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    command = [*ISOLATED, sys.executable, "-m", "tests.distributed.processes", scenario]
    root = Path(__file__).parents[2]
    return json.loads(subprocess.check_output(command, cwd=root, env=environment, timeout=900))


def assert_same(found, expected):
    for (ids, distances), ranking in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ids, ranking.ids)
        np.testing.assert_allclose(distances, ranking.distances, atol=1e-4)


def test_two_processes_give_the_answer_of_one():
    for output, status in two_processes("finish"):
        assert status == 0
        [line] = [line for line in output.splitlines() if line.startswith("[[[")]
        assert_same(json.loads(line), answers())


def test_a_lost_process_ends_the_run_and_damages_nothing(checkpoints, monkeypatch):
    (output, survivor), (_, lost) = two_processes("lose one")
    assert (lost, survivor != 0, "[[[" in output) == (-signal.SIGKILL, True, False)
    cached = {path: path.stat().st_mtime_ns for path in checkpoints.rglob("*.npy")}
    resumed = answers()
    assert len(cached) == 11
    assert cached == {path: path.stat().st_mtime_ns for path in checkpoints.rglob("*.npy")}
    monkeypatch.setenv("ONE_JAX_CHECKPOINTS", str(checkpoints / "fresh"))
    assert_same(resumed, answers())
