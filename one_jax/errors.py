"""The error that a user can put right, and the words for its remedy."""

import contextlib
import importlib
import shlex
import subprocess
import sys
import threading
from collections.abc import Iterator
from types import ModuleType

_COMMAND_LINE = threading.Event()


class InputError(ValueError):
    """Bad input. The message names the cause and the remedy, so commands print it alone."""


class TooLittleDataError(InputError):
    """A size that there is too little data for."""


class BusyError(InputError):
    """Another writer has the index."""


class NoSuchPhotoError(InputError):
    def __init__(self, id: int) -> None:
        super().__init__(f"the index has no photo with the id {id}; it may have been removed")


def import_extra(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the '{extra}' extra ({error}); "
            f"in the one_jax folder, run: pip install '.[{extra}]'"
        ) from error


@contextlib.contextmanager
def on_the_command_line() -> Iterator[None]:
    """Within this, messages name flags and commands in place of arguments and functions."""
    _COMMAND_LINE.set()
    try:
        yield
    finally:
        _COMMAND_LINE.clear()


def spelt(python: str, command: str) -> str:
    """A remedy, as whoever reads the message would type it."""
    return command if _COMMAND_LINE.is_set() else python


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def clock(seconds: float, tenths: bool = False) -> str:
    """A time in a video, as a player shows it.

    >>> clock(102.34, tenths=True), clock(59.96, tenths=True), clock(3723)
    ('1:42.3', '1:00.0', '1:02:03')
    """
    whole, tenth = divmod(round(seconds * 10), 10) if tenths else (round(seconds), 0)
    hours, minutes = divmod(whole // 60, 60)
    start = f"{hours}:{minutes:02}" if hours else minutes
    return f"{start}:{whole % 60:02}" + f".{tenth}" * tenths


def option(name: str, value: object = None) -> str:
    """An argument or its flag. A value in capitals stands for one of the user's choice.

    >>> option("prune", True), option("labels", "folders"), option("weights", "FILE")
    ('prune=True', "labels='folders'", 'weights=FILE')
    >>> with on_the_command_line():
    ...     option("prune", True), option("labels", "folders"), option("rerank")
    ('--prune', '--labels folders', '--rerank')
    """
    flag = f"--{name.replace('_', '-')}"
    if value is None:
        return spelt(f"{name}=", flag)
    literal = value if str(value).partition(".")[0].isupper() else repr(value)
    return spelt(f"{name}={literal}", flag if value is True else f"{flag} {value}")


def index_command(index: object, folder: object = None, switch: str = "") -> str:
    """What makes, updates or repairs an index, with any `switch` turned on."""
    photos = "None" if folder is None else "FOLDER" if folder == "FOLDER" else repr(str(folder))
    # Windows' command prompt knows no single quotes.
    join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    typed = join(["one-jax", "index", *([str(folder)] if folder else []), "--index", str(index)])
    argument, flag = (f", {switch}=True", f" --{switch}") if switch else ("", "")
    return spelt(f"index_folder({photos}, {str(index)!r}{argument})", typed + flag)
