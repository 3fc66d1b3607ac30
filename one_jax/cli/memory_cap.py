"""Ends a command in one line when it outgrows a limit such as `ulimit -v`.

Libraries then fail in every way, from an odd exception to an abort that nothing in the process can
catch. So under such a limit, and only then, the command runs as a child of a process that watches.
"""

import ctypes
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import IO

_STOPS = ("SIGINT", "SIGTERM", "SIGHUP")
# OpenBLAS asks for a buffer of up to this size, and asks again for ever if it is refused.
_BUFFER_BYTES = 2**27
_STUCK_SECONDS, _BUSY_SHARE = 20, 0.1


def watched(command: Callable[[], int]) -> int:
    if not (caps := _caps()):
        return command()
    (heard, told), log = os.pipe(), tempfile.TemporaryFile()  # noqa: SIM115
    if child := os.fork():
        os.close(told)
        return _outcome(child, heard, log, caps)
    _prepare_child(log)
    try:
        status = command()
    except SystemExit:
        os.write(told, b"done")
        raise
    except BaseException:  # A panic in Rust is no `Exception`.
        try:
            os.write(2, traceback.format_exc().encode(errors="backslashreplace"))
        finally:
            os._exit(1)
    os.write(told, b"done")
    return status


def _caps() -> dict[str, int]:
    """In bytes, by psutil's name for what each one limits. Only Linux enforces both."""
    if sys.platform != "linux":
        return {}
    import resource

    kinds = {"vms": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}
    limits = {name: resource.getrlimit(kind)[0] for name, kind in kinds.items()}
    return {name: own for name, own in limits.items() if own != resource.RLIM_INFINITY}


def _prepare_child(log: IO[bytes]) -> None:
    """It dies with its parent, and what libraries write to standard error goes to the log."""
    set_parent_death_signal = 1
    ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    os.dup2(log.fileno(), 2)


def _outcome(child: int, heard: int, log: IO[bytes], caps: dict[str, int]) -> int:
    stops, passed_on = [getattr(signal, name) for name in _STOPS], []

    def pass_on(number: int, _: object) -> None:
        passed_on.append(number)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in stops:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, pass_on)
    status, cap = _exit_status(child, caps), min(caps.values())
    log.seek(0)
    if passed_on or -status in stops or (status >= 0 and os.read(heard, 1)):
        # A command that failed has said why, in its one line.
        sys.stderr.buffer.write(b"" if status else log.read())
        return status if status >= 0 else 128 - status
    with tempfile.NamedTemporaryFile(prefix="one-jax-", suffix=".log", delete=False) as kept:
        kept.write(log.read() + f"\nexit status {status}\n".encode())
    print(
        f"error: the command failed, perhaps because its memory is limited to {cap / 1e9:,.1f} GB; "
        f"raise that limit (ulimit -v or -d), or see {kept.name} for the details",
        file=sys.stderr,
    )
    return 1


def _exit_status(child: int, caps: dict[str, int]) -> int:
    """A child is killed if it runs on just below a cap, with no new memory, input or output."""
    import psutil

    process, last, worked, stuck = psutil.Process(child), None, 0.0, 0
    if not hasattr(process, "io_counters"):  # On such a kernel, hashing would look like a hang.
        return int(process.wait())
    while True:
        with suppress(psutil.TimeoutExpired):
            return int(process.wait(1))
        with suppress(psutil.Error):  # It has just ended.
            now = memory, _ = process.memory_info(), process.io_counters()
            is_full = any(cap - getattr(memory, name) < _BUFFER_BYTES for name, cap in caps.items())
            before, worked = worked, sum(process.cpu_times()[:2])
            is_stuck = is_full and now == last and worked - before > _BUSY_SHARE
            last, stuck = now, stuck + 1 if is_stuck else 0
            if stuck >= _STUCK_SECONDS:
                process.kill()
