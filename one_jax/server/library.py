"""The index as the server holds it: always at its latest commit, with queues for slow work."""

import asyncio
import copy
import dataclasses
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from one_jax.collection.browsing import BrowsedCollection
from one_jax.collection.updating.update import index_folder
from one_jax.errors import BusyError, InputError
from one_jax.progress import listening
from one_jax.store.catalog import CATALOG, Catalog
from one_jax.store.thumbnails import Thumbnails

log = logging.getLogger(__name__)

Result = TypeVar("Result")


class Queue:
    """Runs jobs on a few threads, and turns a job away when too many are waiting."""

    def __init__(self, workers: int, depth: int) -> None:
        self._pool, self._room = ThreadPoolExecutor(workers), depth

    async def run(self, job: Callable[[], Result]) -> Result:
        if not self._room:
            raise HTTPException(503, "too many requests are waiting; try again in a moment")
        self._room -= 1
        try:
            return await asyncio.wrap_future(self._pool.submit(job))
        finally:
            self._room += 1


class Library:
    def __init__(self, index: Path, weights: str | None = None) -> None:
        self.index, self._lock, self._seen = index, threading.Lock(), self._stamp(index)
        self._photos = BrowsedCollection(index, weights=weights, progress=False)
        self._is_stale = False
        # An update by another user, or on another machine, cannot reach these.
        self.thumbnails = Thumbnails(index)
        self.thumbnails.sweep(self._photos.snapshot.catalog)
        # One question at a time already takes every core. Finding copies can take minutes.
        self.questions, self.scans = Queue(1, 32), Queue(1, 2)
        # A fit to many labels takes a while, and searches go on meanwhile.
        self.predictions = Queue(1, 32)
        self.pictures, self.writes = Queue(min(os.cpu_count() or 1, 4), 96), Queue(1, 32)
        self.update: dict[str, Any] = {"running": False}

    def photos(self) -> BrowsedCollection:
        """A request keeps the photos that it got. Only labels that are typed meanwhile may show."""
        with self._lock:
            if (stamp := self._stamp(self.index)) != self._seen:
                changes, self._is_stale = self._photos.snapshot.state.changes, False
                try:
                    self._photos = copy.copy(self._photos).refresh()
                except InputError as error:  # The last good state still answers.
                    log.warning("%s", error)
                    self._is_stale = True
                self._seen = stamp
                if self._photos.snapshot.state.changes != changes:
                    self.thumbnails.sweep(self._photos.snapshot.catalog)
            return self._photos

    def catalog(self) -> Catalog:
        """As it is now, even if it has no photos to ask about."""
        held = self.photos().snapshot.catalog
        return Catalog.copy_of(self.index) if self._is_stale else held

    async def write(self, change: Callable[[], Result], queue: Queue | None = None) -> Result:
        try:
            return await (queue or self.writes).run(change)
        finally:
            self._seen = None  # Two commits may fall within one tick of the file's clock.

    def start_update(self) -> None:
        if self.update["running"]:
            raise BusyError("an update is already running; wait for it to finish")
        self.update = {"running": True, "action": "looking for changes", "done": 0, "total": 0}
        threading.Thread(target=self._run_update, daemon=True).start()

    def _run_update(self) -> None:
        def note(action: str, done: int, total: int) -> None:
            self.update = {"running": True, "action": action, "done": done, "total": total}

        outcome: dict[str, Any] = {"error": "the update failed; the server's log says why"}
        try:
            with listening(note):
                update = index_folder(None, self.index, progress=False)
            outcome = {"result": dataclasses.asdict(update)}
        except (InputError, OSError) as error:
            outcome = {"error": str(error)}
        finally:
            self.update = {"running": False, **outcome}

    @staticmethod
    def _stamp(index: Path) -> tuple[int, int, int] | None:
        # Opening the file here would release the locks that SQLite holds on it in other threads.
        try:
            status = (index / CATALOG).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
