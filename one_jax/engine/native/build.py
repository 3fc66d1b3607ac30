"""Compiles the kernels for this processor when they are first needed, and keeps the result.

It imports no JAX, so that `one-jax info` can say which kernels are in use.
"""

import functools
import hashlib
import importlib.util
import logging
import os
import platform
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_FLAGS = "-std=c++17 -O3 -shared -fPIC -fno-strict-aliasing -ffp-contract=fast -fno-math-errno -w"
_THIS_PROCESSOR = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"


class Build(NamedTuple):
    """The compiled library, or else why there is none."""

    path: Path | None
    reason: str = ""


@functools.cache
def native_build() -> Build:
    if os.environ.get("ONE_JAX_NATIVE") == "0":
        return Build(None, "ONE_JAX_NATIVE is 0")
    try:
        return build(
            os.environ.get("CXX", "c++"), os.environ.get("ONE_JAX_CXXFLAGS", _THIS_PROCESSOR)
        )
    except OSError as error:
        return Build(None, f"they cannot be compiled: {error}")


def build(compiler: str, target: str) -> Build:
    """`target` holds the compiler's flags for the processor."""
    jaxlib = importlib.util.find_spec("jaxlib")
    assert jaxlib
    assert jaxlib.origin
    headers = Path(jaxlib.origin).with_name("include")
    sources = [*sorted(_SOURCES.glob("*.[ch]*")), headers / "xla/ffi/api/c_api.h"]
    # Machines that share a home folder may not share a processor.
    recipe = repr((compiler, target, _FLAGS, platform.machine(), sorted(cpu_flags()))).encode()
    key = hashlib.sha256(b"".join([recipe, *map(Path.read_bytes, sources)])).hexdigest()[:16]
    library = platformdirs.user_cache_path("one_jax") / "kernels" / f"{key}.so"
    if library.exists():
        return Build(library)
    command = [
        *shlex.split(f"{compiler} {_FLAGS} {target}"),
        "-I",
        str(headers),
        str(_SOURCES / "kernels.cc"),
    ]
    if not shutil.which(command[0]):
        return Build(None, "there is no C++ compiler; install g++ or clang, or name one in CXX")
    library.parent.mkdir(parents=True, exist_ok=True)
    failure, unfinished = library.with_suffix(".log"), library.with_suffix(".part")
    with FileLock(library.with_suffix(".lock")):
        if not library.exists() and not failure.exists():
            log.info("compiling kernels for this processor; this is done once")
            done = subprocess.run([*command, "-o", unfinished], capture_output=True)
            if done.returncode == 0:
                unfinished.replace(library)
            else:
                failure.write_bytes(done.stderr)
    if library.exists():
        return Build(library)
    return Build(None, f"compiling failed; {failure} says why, and deleting it tries again")


@functools.cache
def cpu_flags() -> frozenset[str]:
    """The instruction sets that Linux lists."""
    try:
        with open("/proc/cpuinfo") as lines:
            listed = (line for line in lines if line.startswith(("flags", "Features")))
            return frozenset(next(listed, "").split())
    except OSError:
        return frozenset()
