"""How a command ends that runs until it is stopped."""

import os
import shutil
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

_SIGNALS = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"


@contextmanager
def until_stopped(then: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """A private folder, which is deleted before `then` is called, however the command is stopped.

    A signal ends the process at once: an index survives even a kill, a search for copies could take
    minutes to finish, and JAX's import does not survive an exception.
    """
    folder = Path(tempfile.mkdtemp(prefix="one-jax-"))

    def clean_up() -> None:
        shutil.rmtree(folder, ignore_errors=True)
        then()

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        clean_up()
        os._exit(0 if number == signal.SIGINT else 128 + number)

    # Each system has only some of them, and `nohup` has its reasons to ignore one.
    known = (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name))
    before = {n: signal.signal(n, stop) for n in known if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield folder
    finally:
        clean_up()
        for number, handler in before.items():
            signal.signal(number, handler)
