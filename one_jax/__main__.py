"""The `one-jax` command, which is also `python -m one_jax`."""

import os
import signal
import sys

from one_jax.cli.memory_cap import watched


def run() -> int:
    signal.signal(signal.SIGINT, _leave)
    return watched(_main)


def _main() -> int:
    from one_jax.cli.main import main

    return main()


def _leave(*_: object) -> None:
    """At once: an index survives even a kill, and JAX's import does not survive an exception."""
    # Under a cap on memory, Ctrl-C comes both from the terminal and from the process that watches.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.write(sys.stderr.fileno(), b"\ninterrupted; run this again to go on from the last save\n")
    os._exit(130)


if __name__ == "__main__":
    raise SystemExit(run())
