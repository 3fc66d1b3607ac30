"""Compiles the kernels for this processor when they are first needed, and keeps the result.

It imports no JAX, so that `one-jax info` can say which kernels are in use.
"""

import ctypes
import functools
import hashlib
import importlib.util
import logging
import os
import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs
from filelock import FileLock

log = logging.getLogger(__name__)

_SOURCES = Path(__file__).parent
_FLAGS = "-std=c++17 -O3 -shared -fPIC -fno-strict-aliasing -ffp-contract=fast -fno-math-errno -w"
# Python does not look for MinGW's own libraries, and GCC there misaligns AVX vectors on the stack.
_WINDOWS_FLAGS = "-static -Wa,-muse-unaligned-vector-move"


class Build(NamedTuple):
    """The loaded library, or else why there is none."""

    library: ctypes.CDLL | None
    reason: str = ""


@functools.cache
def native_build() -> Build:
    if os.environ.get("ONE_JAX_NATIVE") == "0":
        return Build(None, "ONE_JAX_NATIVE is 0")
    try:
        return build(compile_command())
    except (OSError, ValueError) as error:
        return _failed(f"the kernels cannot be compiled: {error}")


def compile_command() -> list[str]:
    """The compiler and its flags."""
    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    target = os.environ.get("ONE_JAX_CXXFLAGS", "-march=native" if on_x86 else "-mcpu=native")
    flags = f"{_FLAGS} {_WINDOWS_FLAGS * (sys.platform == 'win32')} {target}"
    # A path may hold spaces, and anything else is a command with arguments, such as `ccache g++`.
    compiler = os.environ.get("CXX", "").strip() or "c++"
    return [*([compiler] if shutil.which(compiler) else _words(compiler)), *_words(flags)]


def build(command: list[str]) -> Build:
    """No failure is remembered, since nothing would tell when its cause had been mended."""
    jaxlib = importlib.util.find_spec("jaxlib")
    assert jaxlib
    assert jaxlib.origin
    headers = Path(jaxlib.origin).with_name("include")
    sources = [*sorted(_SOURCES.glob("*.[ch]*")), headers / "xla/ffi/api/c_api.h"]
    # Machines that share a home folder may not share a processor.
    recipe = repr((command, platform.machine(), sorted(cpu_flags()))).encode()
    key = _digest(b"".join([recipe, *map(Path.read_bytes, sources)]))
    stem = platformdirs.user_cache_path("one_jax") / "kernels" / key
    if library := _load_kept(stem):
        return Build(library)
    if not shutil.which(command[0]):
        reason = "there is no C++ compiler; install g++ or clang, or name one in CXX"
        if _kept(stem):
            return _failed(f"the kept kernels do not load, and {reason}")
        return Build(None, reason)
    stem.parent.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "ST_NOEXEC") and os.statvfs(stem.parent).f_flag & os.ST_NOEXEC:
        return _failed(f"{stem.parent} is mounted noexec; set XDG_CACHE_HOME to another folder")
    with FileLock(stem.with_suffix(".lock")):
        if library := _load_kept(stem):  # Another process was compiling them.
            return Build(library)
        return _compile([*command, "-I", str(headers), str(_SOURCES / "kernels.cc")], stem)


def _compile(command: list[str], stem: Path) -> Build:
    failure, unfinished = stem.with_suffix(".log"), stem.with_suffix(".part")
    if unusable := _kept(stem):
        log.info("compiling the kernels again, since the kept ones do not load")
    elif failure.exists():
        log.info("compiling the kernels again, since the last try failed")
    else:
        log.info("compiling kernels for this processor; this is done once")
    done = subprocess.run([*command, "-o", unfinished], capture_output=True)
    if done.returncode:
        failure.write_bytes(done.stderr)
        return _failed(f"compiling failed, and {failure} says why")
    for file in *unusable, failure:
        file.unlink(missing_ok=True)
    built = unfinished.replace(f"{stem}-{_digest(unfinished.read_bytes())}.so")
    try:
        return Build(ctypes.CDLL(str(built)))
    except OSError as error:
        return _failed(f"the compiled kernels do not load ({error})")


def _load_kept(stem: Path) -> ctypes.CDLL | None:
    for file in _kept(stem):
        # A whole library may need a newer libc. One that is cut short would crash the loader.
        with suppress(OSError):
            if file.stem.endswith(_digest(file.read_bytes())):
                return ctypes.CDLL(str(file))
    return None


def _kept(stem: Path) -> list[Path]:
    """A library's name ends in the digest of its bytes."""
    return list(stem.parent.glob(f"{stem.name}-*.so"))


def _failed(reason: str) -> Build:
    log.warning("JAX runs alone, which is slower, since %s; ONE_JAX_NATIVE=0 stops trying", reason)
    return Build(None, reason)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _words(text: str) -> list[str]:
    """As a shell splits them. On Windows, a backslash is part of a path and escapes nothing."""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":
        words.escape = ""
    return list(words)


@functools.cache
def cpu_flags() -> frozenset[str]:
    """The instruction sets that Linux lists."""
    try:
        with open("/proc/cpuinfo") as lines:
            listed = (line for line in lines if line.startswith(("flags", "Features")))
            return frozenset(next(listed, "").split())
    except OSError:
        return frozenset()
