"""What every command does around its work: messages, errors and exit status."""

import atexit
import errno
import gc
import importlib.util
import logging
import os
import sys
import threading
import warnings
from collections.abc import Callable

from one_jax.cli.compilation_cache import cached_compilations
from one_jax.cli.output import discard_output
from one_jax.errors import InputError, on_the_command_line
from one_jax.report.tables import printable

_INTERRUPTED = 130
_NO_MEMORY = "there is not enough memory; free some or raise its limit, then run this again"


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
    _prepare_for_a_gpu()
    # Its remarks on broken tags name no file, and a file that cannot be read is reported anyway.
    warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
    _collect_garbage_rarely()
    _lock_bars_between_threads()
    try:
        with on_the_command_line(), cached_compilations():
            status = command() or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        discard_output()
        return 0
    except InputError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
    except MemoryError:
        print(f"error: {_NO_MEMORY}", file=sys.stderr)
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        remedy = "check the path, its permissions and the free space, then run this again"
        said = f"{error.strerror or error}{place}; {remedy}"
        said = _NO_MEMORY if error.errno == errno.ENOMEM else said
        print(printable(f"error: {said}"), file=sys.stderr)
    except KeyboardInterrupt:
        print("interrupted; run this again to go on from the last save", file=sys.stderr)
        return _INTERRUPTED
    finally:
        for logger in loggers:
            logger.removeHandler(handler)
            logger.propagate = True
    return 1


def _prepare_for_a_gpu() -> None:
    # JAX would take most of its memory at once, and leave none for a search during an update.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # What `spread` asks of the compiler, for the fits too.
    flag, own = "--xla_gpu_enable_triton_gemm", os.environ.get("XLA_FLAGS", "")
    if importlib.util.find_spec("jax_plugins") and flag not in own:
        os.environ["XLA_FLAGS"] = f"{flag}=false {own}"


def _lock_bars_between_threads() -> None:
    """tqdm's own lock is a semaphore, which Python reports as leaked when a signal ends the run."""
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())


def _collect_garbage_rarely() -> None:
    """Importing and tracing make many lasting objects, which Python would keep looking through."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
