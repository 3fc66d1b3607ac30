"""Notices that an index's files have changed. It walks them, which works on a network drive too."""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event

from one_jax.collection.roots import Roots
from one_jax.collection.updating.exclusions import Exclusions
from one_jax.errors import InputError
from one_jax.io.folders import Stamp, find_images
from one_jax.store.catalog import Catalog

_LEAST_SECONDS = 1.0
# The pause between two walks is so many times a walk, which keeps the disk mostly idle.
_IDLE_RATIO = 10
# Files that are still changing after so many walks are taken in as they are.
_PATIENCE = 15


def watch(index: Path, folder: Path | None, update: Callable[[], bool], stop: Event) -> None:
    """Call `update` once the files have settled after a change, and again if it says False."""
    indexed, last, waited, pause = None, None, 0, 0.0
    while not stop.wait(pause):
        start, now = time.monotonic(), _fingerprint(index, folder)
        pause = max(_LEAST_SECONDS, _IDLE_RATIO * (time.monotonic() - start))
        waited = waited + 1 if now not in (indexed, None) else 0
        if waited and (now == last or waited > _PATIENCE) and update():
            indexed, waited = now, 0
        last = now


def _fingerprint(index: Path, folder: Path | None) -> bytes | None:
    """None if there is no file, as when the drive is away."""
    listing, sheet = None, None
    with suppress(InputError, OSError):
        if state := (catalog := Catalog.copy_of(index)).state():
            exclusions = Exclusions(state.exclude)
            listing = Roots(catalog, state.roots).walk(
                exclusions.covers, [index, *exclusions.folders]
            )
            sheet = os.path.isabs(state.labels or "") and Stamp.of(os.stat(str(state.labels)))
    listing = listing or (find_images(folder, avoid=[index]) if folder else None)
    if not listing or not (files := listing.images | listing.others):
        return None
    return hashlib.sha256(ascii((files, sheet)).encode()).digest()
