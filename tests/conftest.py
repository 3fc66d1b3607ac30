"""Four simulated devices, a backbone that needs no weights, and the optional real data."""

import contextlib
import os
import shutil
from pathlib import Path

import jax
import pytest

import one_jax.io.weights
from tests import tiny

jax.config.update("jax_num_cpu_devices", 4)
# Workers and their subprocesses share any GPU.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

# With cores of its own, a worker's idle threads do not spin on another's.
if (worker := os.environ.pop("PYTEST_XDIST_WORKER", None)) and hasattr(os, "sched_setaffinity"):
    cores, workers = sorted(os.sched_getaffinity(0)), int(os.environ["PYTEST_XDIST_WORKER_COUNT"])
    os.sched_setaffinity(0, cores[int(worker.removeprefix("gw")) % workers :: workers] or cores)

# Most of the suite's time is compilation, and many tests compile the same programs.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(Path(__file__).parents[1] / ".jax_cache"))
jax.config.update("jax_compilation_cache_dir", os.environ["JAX_COMPILATION_CACHE_DIR"])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

# Before any other module imports it, so that `--backbone tiny` works in every command.
one_jax.io.weights.load_backbone = tiny.also_loading_tiny(one_jax.io.weights.load_backbone)


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("ONE_JAX_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real photographs: set ONE_JAX_TEST_DATA to their folder")
    return Path(folder).absolute()


@pytest.fixture(scope="session")
def tiny_backbone():
    return tiny.backbone()


@pytest.fixture(scope="module")
def browser():
    """For a module only, since Playwright keeps an event loop running in its thread."""
    if not (program := shutil.which("chromium")):
        pytest.skip("needs a browser: install chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = "--disable-gpu", "--disable-quic", "--disable-background-networking"
        yield playwright.chromium.launch(executable_path=program, args=flags)


@pytest.fixture(scope="session")
def compilations():
    """`with compilations() as compiled:` lists the programs that the block had to make."""
    programs = []

    def note(event, _seconds, **details):
        # Lowering comes before the look-up in the cache on disk, so a hit there still counts.
        if event == "/jax/core/compile/jaxpr_to_mlir_module_duration":
            programs.append(details.get("fun_name"))

    # Once for all the tests, since JAX 0.7 cannot take a listener away.
    jax.monitoring.register_event_duration_secs_listener(note)

    @contextlib.contextmanager
    def recording():
        start, compiled = len(programs), []
        yield compiled
        compiled += programs[start:]

    return recording
