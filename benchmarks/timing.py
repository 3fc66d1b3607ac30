"""What every benchmark shares: interleaved timing, the machine's ceiling, and the output."""

import argparse
import contextlib
import importlib.metadata
import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import psutil

from one_jax.backbone_specs import find_spec
from one_jax.core.linalg import HIGHEST
from one_jax.engine.native import calls as native
from one_jax.errors import InputError
from one_jax.lazy import cores

ONE_JAX = sys.executable, "-m", "one_jax"
# OpenMP and BLAS threads spin for a while after their work, which would slow the next contender.
_SETTLE_SECONDS = 0.2
_LIBRARIES = ("jax", "numpy", "torch", "faiss-cpu", "onnxruntime", "openvino")


def interleaved(
    contenders: Mapping[str, Callable[[], Any]], *, rounds: int = 5, warm_up: bool = True
) -> dict[str, float]:
    """Each contender's best time in seconds. They take turns, so drift reaches all alike."""
    if warm_up:
        for run in contenders.values():
            jax.block_until_ready(run())
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(_SETTLE_SECONDS)
            best[name] = min(best[name], seconds(run))
    return best


def seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    jax.block_until_ready(run())
    return time.perf_counter() - start


def process(*command: Any) -> dict[str, float]:
    """The time and the peak memory of a command."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as running:
        while running.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, running.memory_info().rss)
            time.sleep(0.01)
    if running.returncode:
        raise subprocess.CalledProcessError(running.returncode, command)
    return {"seconds": time.perf_counter() - started, "peak_bytes": peak}


def ceiling(precision: str) -> float:
    """GFLOP/s of one large matrix product in `float32` or `bfloat16`, on all local devices."""
    cpu = jax.default_backend() == "cpu"
    side = 2048 if cpu else 8192
    # A GPU multiplies equal numbers faster than real ones.
    square = jax.random.normal(jax.random.key(0), (side, side), precision)
    exactness = HIGHEST if precision == "float32" else None
    multiply = jax.jit(
        lambda a, b: jnp.matmul(a, b, precision=exactness, preferred_element_type=jnp.float32)
    )
    best = min(seconds(lambda: multiply(square, square)) for _ in range(12))
    # Simulated CPU devices share the same cores.
    return 2 * side**3 / best / 1e9 * (1 if cpu else jax.local_device_count())


def share_of_ceiling(backbone: str, passes_a_second: float, precision: str) -> float:
    return passes_a_second * find_spec(backbone).gflop / ceiling(precision)


def best_ceiling() -> float:
    return max(map(ceiling, ("float32", "bfloat16")))


def machine() -> dict[str, Any]:
    versions = {}
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[library] = importlib.metadata.version(library)
    devices = [device.device_kind for device in jax.local_devices()]
    return {
        "cpu": _cpu_name(),
        "cores": cores(),
        "devices": devices,
        "kernels": "native" if native.available() else "jax",
        "versions": versions,
    }


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    made.add_argument("--json", action="store_true", help="print one JSON object")
    return made


def positive(text: str) -> int:
    """An argument's type."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is out of range; use 1 or more")
    return int(text)


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run_benchmark(
    measure: Callable[[argparse.Namespace], dict[str, Any]], options: argparse.Namespace
) -> None:
    """Print what `measure` returns. Its `ratios` map names to a peer's time divided by ours."""
    # Peers and child processes need their share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = measure(options) | {"machine": machine()}
    except InputError as error:
        sys.exit(f"error: {error}")
    print(json.dumps(result, default=float) if options.json else _outline(result))


def _outline(result: Mapping[str, Any], indent: str = "") -> str:
    def line(name: str, value: Any) -> str:
        if isinstance(value, Mapping) and value:
            return f"{indent}{name}\n{_outline(value, indent + '  ')}"
        return f"{indent}{name}: {f'{value:.5g}' if isinstance(value, float) else value}"

    return "\n".join(line(*item) for item in result.items())


def _cpu_name() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
