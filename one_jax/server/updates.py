"""Runs the index's updates in the background, and remembers how the last one went."""

import dataclasses
import logging
import threading
from pathlib import Path
from typing import Any

from one_jax.collection.updating.plan import AtMost, MassDropError
from one_jax.collection.updating.update import index_folder
from one_jax.errors import BusyError, InputError
from one_jax.progress import listening
from one_jax.store.catalog import CATALOG, Catalog

log = logging.getLogger(__name__)


class Updates:
    """With a `folder`, the index need not exist yet."""

    def __init__(self, index: Path, folder: Path | None, weights: str | None) -> None:
        self._index, self._folder, self._weights = index, folder, weights if folder else None
        self.status: dict[str, Any] = {"running": False}
        self._turn = threading.Lock()

    def start(self, **options: Any) -> None:
        """The options are `index_folder`'s, and `drop`: how many photos may go."""
        if not self._turn.acquire(blocking=False):
            raise BusyError("an update is already running; wait for it to finish")
        self._note("looking for changes", 0, 0)
        threading.Thread(target=self._run, kwargs=options, daemon=True).start()

    def run_if_free(self) -> bool:
        """For a watcher. A run that changes nothing leaves the last result on show."""
        before = self.status
        return self._turn.acquire(blocking=False) and self._run(
            unless_news=before.get("result") and before
        )

    def forget_error(self) -> None:
        if "error" in self.status:
            self.status = {"running": False}

    def _run(self, drop: int = 0, unless_news: Any = None, **options: Any) -> bool:
        """False if another process had the index."""
        outcome: dict[str, Any] = {"error": "the update failed; the server's log says why"}
        try:
            self._note("looking for changes", 0, 0)
            before = (
                Catalog.copy_of(self._index).skipped() if (self._index / CATALOG).exists() else {}
            )
            with listening(self._note):
                update = index_folder(
                    self._folder,
                    self._index,
                    prune=AtMost(drop),
                    weights=self._weights,
                    progress=False,
                    **options,
                )
            new = Catalog.copy_of(self._index).skipped().keys() - before.keys()
            outcome = {"result": dataclasses.asdict(update), "newly_skipped": len(new)}
            changed = update.described, update.renamed, update.relabelled, update.dropped, new
            outcome = unless_news if unless_news and not any(changed) else outcome
        except (InputError, OSError) as error:
            outcome = {"error": str(error)}
            if isinstance(error, MassDropError):
                outcome["would_drop"] = error.count
            return not isinstance(error, BusyError)
        except Exception:  # A watcher goes on.
            log.exception("the update failed")
        finally:
            self.status = {"running": False, **outcome}
            self._turn.release()
        return True

    def _note(self, action: str, done: int, total: int) -> None:
        self.status = {"running": True, "action": action, "done": done, "total": total}
