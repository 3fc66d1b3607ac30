"""Lets several processes describe for one index, through a queue of files in its folder.

The process that holds the index's lock posts batches of photos, and commits the results in its own
order. The others claim batches by renaming them. Nothing waits for a claim: the writer describes a
late batch itself, so a process may die, or join, at any time.
"""

import itertools
import json
import logging
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.collection import limits
from one_jax.collection.updating.describer import (
    Describer,
    Description,
    Descriptions,
    Facts,
    Job,
    is_long,
)
from one_jax.errors import BusyError, InputError
from one_jax.io.decoding import Place
from one_jax.io.files import replacing
from one_jax.lazy import batched
from one_jax.store.catalog import Catalog
from one_jax.store.locking import locked_catalog
from one_jax.store.state import State

log = logging.getLogger(__name__)

QUEUE = "queue"
_REQUEST = "request"
_POSTED_AHEAD = 256
# The writer describes this many other batches while one is late, and then that one.
_PATIENCE = 3


class WorkQueue:
    """One process's view of the queue. `request` is what its run was asked to do.

    A run that is not `shared` posts nothing.
    """

    def __init__(self, index: Path, request: str, shared: bool) -> None:
        self.folder, self.request, self.shared = index / QUEUE, request, shared
        self.described, self._joined = Counter[str](), False
        self._describers: dict[object, Describer] = {}

    @contextmanager
    def turn_to_write(self) -> Iterator[Catalog]:
        """The locked catalog. While another process has it, a shared run helps that one."""
        with ExitStack() as held:
            for attempt in itertools.count():
                try:
                    catalog = held.enter_context(locked_catalog(self.folder.parent))
                    break
                except BusyError:
                    if not self.shared:
                        raise
                if not attempt:
                    log.info("another process is updating this index; helping it")
                self._help()
            yield catalog

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A run that does not finish leaves its request, which tells another to take over."""
        shutil.rmtree(self.folder, ignore_errors=True)
        if self.shared:
            self.folder.mkdir(exist_ok=True)
            (self.folder / _REQUEST).write_text(self.request)
        yield
        shutil.rmtree(self.folder, ignore_errors=True)

    def describer(self, state: State) -> Describer:
        # It keeps its networks, which serve for as long as these do.
        key = state.recipe, state.weights, state.text_weights, state.max_pixels, state.documents
        self._describers = {key: self._describers.get(key) or Describer(state, self.folder.parent)}
        return self._describers[key]

    def describe(
        self, state: State, jobs: Sequence[Job], names: list[str], progress: bool
    ) -> Descriptions:
        """The writer's part: what the describer alone would give."""
        if self.shared:
            return self._in_batches(state, jobs, names)
        return self.describer(state)(jobs, names, progress)

    def is_finished(self) -> bool:
        """Whether the run that this process helped has done all that it was asked too."""
        return self._joined and not (self.folder / _REQUEST).exists()

    def _help(self) -> None:
        """Another process's part: describe batches until none is posted."""
        while True:
            with suppress(FileNotFoundError):
                self._joined |= (self.folder / _REQUEST).read_text() == self.request
            if not self._describe_one():
                return

    def _in_batches(self, state: State, jobs: Sequence[Job], names: list[str]) -> Descriptions:
        describer, run, posted = self.describer(state), uuid.uuid4().hex, 0
        size = limits.SHARED_CALLS * max(column.batch for column in describer.columns(names))
        batches = list(batched(iter(jobs), size, lambda job: size if is_long(job.file) else 1))

        def task(number: int) -> Path:
            return self.folder / f"{run}-{number:09}.task"

        for number, batch in enumerate(batches):
            while posted < min(number + _POSTED_AHEAD, len(batches)):
                sized = [(os.fspath(file), _size(file), own) for file, own in batches[posted]]
                order = {"names": names, "state": state.to_json(), "files": sized}
                with replacing(task(posted)) as file:
                    file.write(json.dumps(order).encode())
                posted += 1
            found = self._collect(task(number))
            # Whether a file is unreadable is for the writer to say.
            lacking = describer([job for n, job in enumerate(batch) if n not in found], names)
            yield from (found.get(n) or next(lacking) for n in range(len(batch)))

    def _collect(self, task: Path) -> dict[int, Description]:
        """What others have described of a batch, by place. If none has claimed it, none will."""
        result, found = task.with_suffix(".npz"), dict[int, Any]()
        with suppress(FileNotFoundError):
            task.unlink()
            return found
        for _ in range(_PATIENCE):
            if result.exists() or not self._describe_one():
                break
        with suppress(FileNotFoundError), np.load(result) as arrays:
            found = _unpacked(arrays)
        result.unlink(missing_ok=True)
        return found

    def _describe_one(self) -> bool:
        for task in sorted(self.folder.glob("*.task")):
            try:
                claimed = task.rename(task.with_suffix(".claimed"))
                order = json.loads(claimed.read_bytes())
                claimed.unlink()
            except FileNotFoundError:
                continue
            arrays = self._described(**order)
            # The run may have ended meanwhile.
            with suppress(FileNotFoundError), replacing(task.with_suffix(".npz")) as file:
                np.savez(file, **arrays)
            return True
        return False

    def _described(self, names: list[str], state: str, files: list[Any]) -> dict[str, Any]:
        seen = {
            n: Job(Path(file), places and [Place(*own) for own in places])
            for n, (file, size, places) in enumerate(files)
            if _size(file) == size
        }
        if not (seen or self._describers):
            raise InputError(
                f"this process does not see the writer's {files[0][0]}; mount the photos at "
                "the same path on every machine"
            )
        results = self.describer(State.from_json(state))(list(seen.values()), names)
        readable = {n: own for n, own in zip(seen, results, strict=True) if isinstance(own, tuple)}
        self.described.update(dict.fromkeys(names, len(readable)))
        return _packed(readable)


def _packed(found: dict[int, Description]) -> dict[str, Any]:
    arrays = {
        f"{n} {name}": rows[:] for n, own in found.items() for name, rows in own.columns.items()
    }
    return arrays | {"facts": json.dumps({n: own.pictures for n, own in found.items()})}


def _unpacked(arrays: Any) -> dict[int, Description]:
    return {
        int(n): Description(
            [
                Facts(own, tuple(size), taken, Place(*place), length)
                for own, size, taken, place, length in pictures
            ],
            {key.split(" ", 1)[1]: arrays[key] for key in arrays if key.startswith(f"{n} ")},
        )
        for n, pictures in json.loads(str(arrays["facts"])).items()
    }


def _size(file: str | Path) -> int:
    try:
        return os.stat(file).st_size
    except OSError:
        return -1
