"""The `one-jax` command, which is also `python -m one_jax`."""

import os
import signal


def run() -> int:
    signal.signal(signal.SIGINT, _leave)
    from one_jax.cli.main import main

    return main()


def _leave(*_: object) -> None:
    """At once: an index survives even a kill, and JAX's import does not survive an exception."""
    os.write(2, b"\ninterrupted; run this again to go on from the last save\n")
    os._exit(130)


if __name__ == "__main__":
    raise SystemExit(run())
