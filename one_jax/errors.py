"""The error that a user can put right."""

import importlib
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, so commands print it alone."""


class TooLittleDataError(InputError):
    """A size that this data cannot bear, though other data could."""


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the '{extra}' extra ({error}); "
            f"in the one_jax folder, run: pip install '.[{extra}]'"
        ) from error
