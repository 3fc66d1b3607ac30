import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.tiny import scenery

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limits")


@pytest.fixture(autouse=True)
def own_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))


def capped(kilobytes, *command, flag="-v"):
    script = f'ulimit {flag} {kilobytes}; exec "$@"'
    return subprocess.Popen(
        ["bash", "-c", script, "-", sys.executable, *map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def watching(code, flag="-v"):
    start = "import os, sys, time; from one_jax.cli.memory_cap import watched; "
    return capped(10**8, "-c", f"{start}sys.exit(watched(lambda: {code}))", flag=flag)


@pytest.mark.parametrize("kilobytes", [300_000, 700_000])
def test_too_little_memory_to_start_is_one_line(tmp_path, kilobytes):
    (photos := tmp_path / "photos").mkdir()
    scenery(0).save(photos / "0.jpg")
    running = capped(kilobytes, "-m", "one_jax", "index", photos, "--index", tmp_path / "index")
    [line] = running.communicate(timeout=120)[1].splitlines()
    assert running.returncode == 1
    assert line.startswith("error: ")
    assert "memory" in line


@pytest.mark.parametrize("flag", ["-v", "-d"])
@pytest.mark.parametrize(
    ("code", "details"),
    [
        ("os.write(2, b'Check failed') and os.abort()", "Check failed"),
        ("os._exit(127)", "exit status 127"),
        ("{}['absent']", "KeyError: 'absent'"),
    ],
)
def test_any_other_failure_is_one_line_that_names_its_details(code, details, flag):
    running = watching(code, flag)
    [line] = running.communicate()[1].splitlines()
    assert running.returncode == 1
    assert line.startswith("error: the command failed, perhaps because its memory is limited")
    assert details in Path(line.split(" see ")[1].removesuffix(" for the details")).read_text()


def test_a_command_that_is_killed_is_not_said_to_have_failed():
    running = watching("os.kill(os.getpid(), 15)")
    assert running.communicate() == ("", "")
    assert running.returncode == 143


@pytest.mark.parametrize("end", ["3", "sys.exit(3)"])
def test_a_command_that_fits_keeps_its_output_and_status(end):
    running = watching(f"print('out') or print('said', file=sys.stderr) or {end}")
    assert running.communicate() == ("out\n", "said\n")
    assert running.returncode == 3


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_reaches_the_command(number, status):
    running = watching("time.sleep(0.5) or print(flush=True) or time.sleep(100)")
    running.stdout.readline()
    running.send_signal(number)
    # The pipes close only once the child has gone too.
    assert running.communicate(timeout=30) == ("", "")
    assert running.returncode == status
