"""Reads files and makes columns of their pictures. It writes nothing, so any process can do it."""

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from one_jax.collection.columns import COLUMNS, Column, Descriptors, Patches, SharedPass
from one_jax.io.images import UnreadableImageError, as_drafted, content_hash
from one_jax.io.pictures import Place, read_pictures
from one_jax.lazy import DECODERS, in_groups, prefetched
from one_jax.store.state import State


class Facts(NamedTuple):
    """What the catalog notes of a picture."""

    content: str
    size: tuple[int, int]
    taken: str | None
    place: Place


class Description(NamedTuple):
    """Of one file. Each column has a row for each picture."""

    pictures: list[Facts]
    columns: dict[str, np.ndarray]


Descriptions: TypeAlias = Iterator[Description | UnreadableImageError]
# A file's number, and one of its pictures with what was made of it so far.
_Made: TypeAlias = tuple[int, Facts | UnreadableImageError, dict[str, Any]]


class Describer:
    def __init__(self, state: State) -> None:
        self._state, self._loaded = state, dict[str, Column]()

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

    def __call__(self, files: Sequence[Path], names: Sequence[str]) -> Descriptions:
        columns, parts = self.columns(names), {}
        if {Descriptors.name, Patches.name} <= set(names) and self._descriptors.regions.pooled:
            parts = self._shared.parts
            columns = [self._shared, *(own for own in columns if own.name not in parts)]
        side, batch = max(c.side for c in columns), max(c.batch for c in columns)
        # A file that only lacks a column passed the limit when it was added.
        limit = self._state.max_pixels if Descriptors.name in names else math.inf

        def decoded(number: int) -> Iterator[_Made]:
            try:
                content = content_hash(file := files[number])
                for place, found in read_pictures(file, Place(), at_least=side, max_pixels=limit):
                    facts = Facts(content, found.full_size, found.notes.taken, place)
                    yield (
                        number,
                        facts,
                        {c.name: c.make(as_drafted(found, c.side)) for c in columns},
                    )
            except UnreadableImageError as error:
                yield number, error, {}

        def begun(number: int) -> Iterator[_Made]:
            """A file's later pictures are read as they are needed, since they may be many."""
            return itertools.chain([next(pictures := decoded(number))], pictures)

        def finished(group: list[_Made]) -> list[_Made]:
            readable = [made for *_, made in group if made]
            for column in columns:
                results = column.finish([made[column.name] for made in readable])
                for made, result in zip(readable, results, strict=True):
                    made[column.name] = result
            for made in readable:
                made |= {name: made[SharedPass.name][rows] for name, rows in parts.items()}
            return group

        ahead = 2 * max(batch, DECODERS)
        each = prefetched(begun, range(len(files)), workers=DECODERS, ahead=ahead)
        calls = max(column.calls for column in columns)
        stream = in_groups(finished, itertools.chain.from_iterable(each), batch, calls)
        for _, pictures in itertools.groupby(stream, operator.itemgetter(0)):
            _, facts, made = zip(*pictures, strict=True)
            if isinstance(facts[-1], UnreadableImageError):
                yield facts[-1]
            else:
                yield Description(list(facts), {n: np.stack([m[n] for m in made]) for n in names})
