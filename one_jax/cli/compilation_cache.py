"""Keeps JAX's compiled programs between runs, and replaces one that is damaged."""

import functools
import glob
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

log = logging.getLogger(__name__)

_FAULT = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.+?)'")


@contextmanager
def cached_compilations() -> Iterator[None]:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay.

    It warns of such an entry before it compiles anew, and then writes one if there is none.
    """
    folder, show = _choose_folder(), warnings.showwarning

    @functools.cache
    def say_once() -> None:
        log.warning(
            "compiled programs cannot be kept in %s, so each run starts slowly; "
            "check its permissions and the free space",
            folder,
        )

    def heal(message: Warning | str, *details: Any, **more: Any) -> None:
        if not (fault := _FAULT.match(str(message))):
            show(message, *details, **more)
        elif fault[1] == "writing" or not _forget(folder, fault[2]):
            say_once()

    with warnings.catch_warnings():
        warnings.filterwarnings("always", _FAULT.pattern)
        warnings.showwarning = heal
        yield


def _forget(folder: Path, program: str) -> bool:
    """JAX does not say which of a program's shapes it could not read, so they all go.

    Returns whether there is now room for a new entry.
    """
    try:
        for entry in folder.glob(f"{glob.escape(program)}-*-cache"):
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return folder.is_dir()


def _choose_folder() -> Path:
    """The user's own, if they have arranged one."""
    if (own := os.environ.get("JAX_COMPILATION_CACHE_DIR")) is not None:
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        return Path(own)
    folder = platformdirs.user_cache_path("one_jax") / "compiled"
    options = {
        "jax_compilation_cache_dir": str(folder),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in options.items():
        # JAX reads the environment on import, which a command puts off until it has to.
        if jax := sys.modules.get("jax"):
            jax.config.update(name, value)
        else:
            os.environ[name.upper()] = str(value)
    return folder
