import errno
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from one_jax import InputError
from one_jax.io import images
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
        ("os.kill(os.getpid(), 9)", "exit status -9"),
        ("__import__('atexit').register(os.abort) and 0", "exit status -6"),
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


def test_what_a_library_says_is_passed_on_after_a_success():
    assert watching("os.write(2, b'warning') and 0").communicate() == ("", "warning")


@pytest.mark.parametrize("error", [MemoryError(), OSError(errno.ENOMEM, "Cannot allocate memory")])
def test_running_out_of_memory_without_a_cap_is_one_line(error):
    start = "from one_jax.cli.running import run_command\n"
    code = f"{start}def fail(): raise {error!r}\nraise SystemExit(run_command(fail))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: there is not enough memory; free some")


@pytest.mark.parametrize(
    ("error", "lacking", "blamed"),
    [
        (MemoryError(), [], True),
        (MemoryError(), ["_AMPLE_BYTES"], False),
        (OSError(errno.ENOMEM, "Cannot allocate memory"), ["_AMPLE_BYTES"], False),
        (OSError("out of memory when reading image file"), ["_AMPLE_BYTES"], False),
        (OSError("broken data stream"), ["_AMPLE_BYTES"], True),
        (OSError("broken data stream"), ["_AMPLE_BYTES", "_SCANT_BYTES"], False),
    ],
)
def test_a_picture_is_not_blamed_for_a_lack_of_memory(monkeypatch, error, lacking, blamed):
    picture = scenery(0)
    monkeypatch.setattr(picture, "load", mock.Mock(side_effect=error))
    for name in lacking:
        monkeypatch.setattr(images, name, 2**60)
    with pytest.raises(InputError, match="replace" if blamed else "nearly used up") as raised:
        images.read_image(picture)
    assert isinstance(raised.value, images.UnreadableImageError) == blamed


@pytest.mark.parametrize(
    ("step", "status"), [("None", 1), ("os.read(zeros, 1)", 0), ("time.sleep(0.1)", 0)]
)
def test_only_a_command_that_spins_at_the_cap_is_stopped(step, status):
    code = f"""
import mmap, os, sys, time, psutil
from one_jax.cli import memory_cap
memory_cap._STUCK_SECONDS = 1
def work():
    held = mmap.mmap(-1, memory_cap._caps()["vms"] - psutil.Process().memory_info().vms - 2**24)
    zeros, end = os.open("/dev/zero", os.O_RDONLY), time.monotonic() + {60 if status else 3.5}
    while time.monotonic() < end:
        {step}
sys.exit(memory_cap.watched(work))
"""
    running = capped(500_000, "-c", code)
    assert running.communicate()[1].startswith("error: the command failed, perhaps" * status)
    assert running.returncode == status


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_a_signal_reaches_the_command(number, status):
    running = watching("time.sleep(0.5) or print(flush=True) or time.sleep(100)")
    running.stdout.readline()
    running.send_signal(number)
    # The pipes close only once the child has gone too.
    assert running.communicate(timeout=30) == ("", "")
    assert running.returncode == status
