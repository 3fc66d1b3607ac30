"""Reads files and makes columns of their pictures. It writes nothing, so any process can do it."""

import functools
import itertools
import math
import operator
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from one_jax.collection.columns import COLUMNS, Column, Descriptors, Patches, SharedPass
from one_jax.io.decoding import Pictures, Place
from one_jax.io.images import UnreadableImageError, as_drafted, content_hash
from one_jax.io.kinds import TIFF, kind_by_name, needed_switch
from one_jax.io.pictures import read_pictures
from one_jax.lazy import DECODERS, in_groups, prefetched
from one_jax.progress import count_up
from one_jax.store.spool import Spool
from one_jax.store.state import State


class Facts(NamedTuple):
    """What the catalog notes of a picture."""

    content: str
    size: tuple[int, int]
    taken: str | None
    place: Place
    length: float | None


class Job(NamedTuple):
    """A file, and the `places` of its pictures if it is indexed already.

    Another release of a decoder might choose other frames, so a further column reads those.
    """

    file: Path
    places: Sequence[Place] | None = None


class Description(NamedTuple):
    """Of one file. Each column has a row for each picture."""

    pictures: list[Facts]
    columns: dict[str, Any]


Descriptions: TypeAlias = Iterator[Description | UnreadableImageError]
# A file's number, and one of its pictures with what was made of it so far.
_Made: TypeAlias = tuple[int, Facts | UnreadableImageError, Any]


class Describer:
    """The rows of a long file wait in `folder`."""

    def __init__(self, state: State, folder: Path) -> None:
        self._state, self._folder, self._loaded = state, folder, dict[str, Column]()

    def pictures(self, file: Path, places: Any = None, **options: Any) -> Pictures:
        if places is None and kind_by_name(file) is TIFF and not self._state.documents:
            places = [Place()]
        limit = {"max_pixels": self._state.max_pixels}
        for place, picture in read_pictures(file, places, **limit | options):
            yield Place() if places == [Place()] else place, picture

    def columns(self, names: Sequence[str]) -> list[Column]:
        for kind in COLUMNS:
            if kind.name in names and kind.name not in self._loaded:
                self._loaded[kind.name] = (
                    Patches(self._descriptors) if kind is Patches else kind(self._state)
                )
        return [self._loaded[name] for name in names]

    @property
    def _descriptors(self) -> Any:
        return self.columns([Descriptors.name])[0]

    @functools.cached_property
    def _shared(self) -> SharedPass:
        return SharedPass(self._descriptors, cast(Patches, self._loaded[Patches.name]))

    def __call__(
        self, jobs: Sequence[Job], names: Sequence[str], progress: bool = False
    ) -> Descriptions:
        for alone, run in itertools.groupby(jobs, lambda job: is_long(job.file)):
            for some in ([job] for job in run) if alone else [list(run)]:
                made = self._made(some, names, alone)
                made = count_up(
                    made,
                    "this file",
                    show=progress and alone and sys.stderr.isatty(),
                    unit="picture",
                )
                for _, pictures in itertools.groupby(made, operator.itemgetter(0)):
                    yield self._gathered(pictures, names)

    def _made(self, jobs: Sequence[Job], names: Sequence[str], alone: bool) -> Iterable[_Made]:
        columns, parts = self.columns(names), {}
        if {Descriptors.name, Patches.name} <= set(names) and self._descriptors.regions.pooled:
            parts = self._shared.parts
            columns = [self._shared, *(own for own in columns if own.name not in parts)]
        side, batch = max(c.side for c in columns), max(c.batch for c in columns)
        # A file that only lacks a column passed the limit when it was added.
        limit: Any = {} if Descriptors.name in names else {"max_pixels": math.inf}

        def decoded(number: int) -> Iterator[_Made]:
            try:
                content = None
                for place, found in self.pictures(*jobs[number], at_least=side, **limit):
                    # Only now, so that a file past a limit is refused quickly.
                    content = content or content_hash(jobs[number].file)
                    notes = found.notes
                    yield (
                        number,
                        Facts(content, found.full_size, notes.taken, place, notes.length),
                        found,
                    )
            except UnreadableImageError as error:
                yield number, error, None

        def prepared(own: _Made) -> _Made:
            made = {c.name: c.make(as_drafted(own[2], c.side)) for c in columns if own[2]}
            return own[0], own[1], made

        def begun(number: int) -> Iterator[_Made]:
            """A TIFF's later pages are read as they are needed, since they may be many."""
            return itertools.chain([next(pictures := map(prepared, decoded(number)))], pictures)

        def finished(group: list[_Made]) -> list[_Made]:
            readable = [made for *_, made in group if made]
            for column in columns:
                results = column.finish([made[column.name] for made in readable])
                for made, result in zip(readable, results, strict=True):
                    made[column.name] = result
            for made in readable:
                made |= {name: made[SharedPass.name][rows] for name, rows in parts.items()}
            return group

        threads = {"workers": DECODERS, "ahead": 2 * max(batch, DECODERS)}
        stream: Iterator[_Made] = (
            prefetched(prepared, decoded(0), **threads)
            if alone
            else itertools.chain.from_iterable(prefetched(begun, range(len(jobs)), **threads))
        )
        return in_groups(finished, stream, batch, max(column.calls for column in columns))

    def _gathered(
        self, pictures: Iterable[_Made], names: Sequence[str]
    ) -> Description | UnreadableImageError:
        facts, spools = [], {name: Spool(self._folder) for name in names}
        for _, own, made in pictures:
            if isinstance(own, UnreadableImageError):
                return own
            facts.append(own)
            for name, spool in spools.items():
                spool.append(np.asarray(made[name])[None])
        return Description(facts, {name: spool.rows() for name, spool in spools.items()})


def is_long(file: str | Path) -> bool:
    """Whether it is likely to have many pictures. It is then described and committed by itself."""
    return needed_switch(file) is not None
