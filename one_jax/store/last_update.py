"""A note of an index's last update. It is no part of a commit, nor needed for anything."""

import datetime
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from one_jax.io.files import replacing

_NOTE = "last-update.json"


def note_update(index: Path, left_out: dict[str, int], unsupported: dict[str, int]) -> None:
    time = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    note = {"updated": time, "left_out": left_out, "unsupported": unsupported}
    with suppress(OSError), replacing(index / _NOTE) as file:
        file.write(json.dumps(note).encode())


def last_update(index: Path) -> dict[str, Any]:
    note: dict[str, Any] = {"updated": None, "left_out": {}, "unsupported": {}}
    with suppress(OSError, ValueError, TypeError):
        note |= json.loads((index / _NOTE).read_bytes())
    return note
