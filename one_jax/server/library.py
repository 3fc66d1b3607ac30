"""The index as the server holds it: always at its latest commit, with queues for slow work."""

import asyncio
import copy
import logging
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

from one_jax.collection.browsing.photos import BrowsedCollection
from one_jax.collection.browsing.views import View
from one_jax.collection.updating.watching import watch
from one_jax.errors import InputError
from one_jax.server.updates import Updates
from one_jax.store.catalog import CATALOG, Catalog
from one_jax.store.history import history_token
from one_jax.store.last_update import last_update
from one_jax.store.thumbnails import Thumbnails

log = logging.getLogger(__name__)

Result = TypeVar("Result")

# How often it looks whether a drive has come or gone.
_DRIVE_SECONDS = 0.5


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
    """With a `folder` of photos, its index need not exist yet."""

    def __init__(self, index: Path, weights: str | None = None, folder: Path | None = None) -> None:
        self.index, self._folder, self._weights = index, folder, weights
        self._lock, self._looked, self._is_stale = threading.Lock(), 0.0, False
        # A folder's index is opened by the first request that finds it there.
        self._seen = None if folder else self._stamp(index)
        self._photos = None if folder else self._opened()
        self._drives: Any = None
        # An update by another user, or on another machine, cannot reach these.
        self.thumbnails = Thumbnails(index)
        if self._photos is not None:
            self.thumbnails.sweep(self._photos.snapshot.catalog)
        # One question at a time already takes every core. Finding copies can take minutes.
        self.questions, self.scans = Queue(1, 32), Queue(1, 8)
        # A fit to many labels takes a while, and searches go on meanwhile.
        self.predictions = Queue(1, 32)
        self.pictures, self.writes = Queue(min(os.cpu_count() or 1, 4), 96), Queue(1, 32)
        self.updates, self.is_watching = Updates(index, folder, weights), False

    def photos(self) -> BrowsedCollection:
        """A request keeps the photos that it got. Only labels that are typed meanwhile may show."""
        with self._lock:
            if (stamp := self._stamp(self.index)) != self._seen:
                self._refresh()
                self._seen = stamp
            if self._photos is None:
                raise InputError("no photo has been indexed yet; wait for the first ones")
            if time.monotonic() - self._looked > _DRIVE_SECONDS:
                self._photos.snapshot.look_for_drives()
                self._looked = time.monotonic()
            return self._photos

    def catalog(self) -> Catalog:
        """As it is now, even if it has no photos to ask about."""
        with suppress(InputError):
            held = self.photos().snapshot.catalog
            if not self._is_stale:
                return held
        return Catalog.copy_of(self.index)

    def state(self) -> dict[str, Any]:
        try:
            snapshot, catalog = self.photos().snapshot, self.catalog()
        except InputError:
            return {
                "images": 0,
                "layout": "",
                "history": "",
                "offline": [],
                "text": False,
                "patches": False,
            }
        offline = [str(snapshot.roots.folders[number]) for number in sorted(snapshot.roots.offline)]
        # A drive that comes back, or an update from elsewhere, answers the last failure.
        note = last_update(self.index)
        before, self._drives = self._drives, (set(offline), note["updated"])
        if before and (before[1] != self._drives[1] or not set(offline) >= before[0]):
            self.updates.forget_error()
        tokens = {"layout": catalog.layout().hex(), "history": history_token(catalog)}
        abilities = {"text": snapshot.state.text, "patches": bool(snapshot.state.patch_coder)}
        return {
            "images": catalog.count(),
            **tokens,
            "offline": offline,
            **abilities,
            **note,
        }

    def queue_for(self, view: View) -> Queue:
        return (
            self.predictions if view.needs_predictions or view.group is not None else self.pictures
        )

    def watch(self, stop: threading.Event) -> None:
        """Update the index as its files change."""
        arguments = self.index, self._folder, self.updates.run_if_free, stop
        threading.Thread(target=watch, args=arguments, daemon=True).start()
        self.is_watching = True

    async def write(self, change: Callable[[], Result], queue: Queue | None = None) -> Result:
        try:
            return await (queue or self.writes).run(change)
        finally:
            self._seen = None  # Two commits may fall within one tick of the file's clock.

    def _opened(self) -> BrowsedCollection:
        return BrowsedCollection(self.index, weights=self._weights, progress=False)

    def _refresh(self) -> None:
        old, self._is_stale = self._photos, False
        changes = None if old is None else old.snapshot.state.changes
        try:
            self._photos = self._opened() if old is None else copy.copy(old).refresh()
        except InputError as error:  # The last good state still answers.
            log.log(logging.DEBUG if old is None else logging.WARNING, "%s", error)
            self._is_stale = True
        else:
            if self._photos.snapshot.state.changes != changes:
                self.thumbnails.sweep(self._photos.snapshot.catalog)

    @staticmethod
    def _stamp(index: Path) -> tuple[int, int, int] | None:
        # Opening the file here would release the locks that SQLite holds on it in other threads.
        try:
            status = (index / CATALOG).stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns
