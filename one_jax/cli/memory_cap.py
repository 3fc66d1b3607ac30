"""Ends a command in one line when it outgrows a limit such as `ulimit -v`.

Libraries then fail in every way, from an odd exception to an abort that nothing in the process can
catch. So under such a limit, and only then, the command runs as a child of a process that watches.
"""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress


def watched(command: Callable[[], int]) -> int:
    if not (cap := _cap()):
        return command()
    heard, told = os.pipe()
    if child := os.fork():
        os.close(told)
        return _outcome(child, heard, cap)
    _prepare_child()
    try:
        status = command()
    except SystemExit:
        os.write(told, b"\n")
        raise
    except BaseException as error:  # A panic in Rust is no `Exception`.
        last_words = str(error).strip().partition("\n")[0][:200]
        os.write(told, f" ({type(error).__name__}: {last_words})".encode(errors="replace"))
        os._exit(1)
    os.write(told, b"\n")
    return status


def _cap() -> int | None:
    """In bytes. Only Linux enforces both of these."""
    if sys.platform != "linux":
        return None
    import resource

    limits = (resource.getrlimit(own)[0] for own in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((own for own in limits if own != resource.RLIM_INFINITY), default=None)


def _prepare_child() -> None:
    """It dies with its parent, and only Python's own messages reach standard error."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _outcome(child: int, heard: int, cap: int) -> int:
    passed_on = []

    def pass_on(number: int, _: object) -> None:
        passed_on.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    said = os.read(heard, 2**12).decode()
    if passed_on or said == "\n":
        return status if status >= 0 else 128 - status
    print(
        f"error: the command failed{said}, most likely because its memory is limited to "
        f"{cap / 1e9:,.1f} GB; raise that limit (ulimit -v or -d), then run this again",
        file=sys.stderr,
    )
    return 1
