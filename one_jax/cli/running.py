"""What every command does around its work: messages, errors and exit status."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable

import platformdirs

from one_jax.cli.output import discard_output
from one_jax.errors import InputError, on_the_command_line
from one_jax.report.tables import printable

_INTERRUPTED = 130


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def run_command(command: Callable[[], int | None]) -> int:
    """Run a command, and show what a user can put right as one line on standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Printable())
    loggers = [logging.getLogger(name) for name in ("one_jax", "experiments")]
    for logger in loggers:
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    # JAX would take most of a GPU's memory at once, and leave none for a search during an update.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    _cache_compilations()
    _collect_garbage_rarely()
    try:
        with on_the_command_line():
            status = command() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        discard_output()
        return 0
    except InputError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        remedy = "check the path, its permissions and the free space, then run this again"
        print(printable(f"error: {error.strerror or error}{place}; {remedy}"), file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted; finished work is kept, so run this again to resume", file=sys.stderr)
        return _INTERRUPTED
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True
    return 1


def _collect_garbage_rarely() -> None:
    """Importing and tracing make many lasting objects, which Python would keep looking through."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


def _cache_compilations() -> None:
    """Keep compiled programs between runs, unless the user has arranged that already."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        return
    options = {
        "jax_compilation_cache_dir": str(platformdirs.user_cache_path("one_jax") / "compiled"),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    for name, value in options.items():
        # JAX reads the environment on import, which a command puts off until it has to.
        if jax := sys.modules.get("jax"):
            jax.config.update(name, value)
        else:
            os.environ[name.upper()] = str(value)
