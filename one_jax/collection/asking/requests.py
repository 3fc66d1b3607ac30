"""What a command, a route or a method asks for, as one value that is checked as it is made."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Self

from one_jax.errors import InputError, option, spelt
from one_jax.settings import (
    SLEM_KINDS,
    UNKNOWN_RATE,
    check_choice,
    check_count,
    check_rate,
    check_words,
)
from one_jax.store.selection import EVERYTHING, Selection, listed
from one_jax.store.values import tidy

MAX_NAMES = 10_000


@dataclass(frozen=True, kw_only=True)
class Question:
    queries: Any = None
    exhaustive: bool = False
    selection: Selection = EVERYTHING

    @classmethod
    def of(cls, **options: Any) -> Self:
        """With the filters among the options."""
        names = {field.name for field in dataclasses.fields(Selection)} & options.keys()
        return cls(selection=Selection(**{name: options.pop(name) for name in names}), **options)


@dataclass(frozen=True, kw_only=True)
class SearchRequest(Question):
    """`Collection.search_each` and `search_words` say what the options mean."""

    text: Any = ()
    avoid: Any = ()
    top_k: int = 10
    box: Any = None
    rerank: str | None = None
    verify: bool = True
    found_only: bool = False

    def __post_init__(self) -> None:
        vars(self).update(text=listed(self.text), avoid=listed(self.avoid))
        check_count("top_k", self.top_k)
        for words in (*self.text, *self.avoid):
            check_words(words)
        if self.rerank is not None:
            check_choice("rerank", self.rerank, SLEM_KINDS)
        if self.queries is None and not self.text:
            raise InputError(f"give a picture to search for, or words with {option('text')}")
        if self.queries is None and self.box:
            raise InputError(f"{option('box')} is a part of a picture; give one, or leave it out")
        if self.has_words and (self.rerank or self.found_only):
            both = f"{option('rerank')} and {option('found_only')}"
            raise InputError(f"{both} are for pictures alone; leave them out")
        if self.found_only and not self.verify:
            raise InputError(f"{option('found_only')} needs verification; leave one of the two out")

    @property
    def has_words(self) -> bool:
        return bool(self.text or self.avoid)


@dataclass(frozen=True, kw_only=True)
class ClassifyRequest(Question):
    """Without `queries`, the selected photos are classified. With them, those are the examples."""

    classes: Any = None
    unlabelled: bool = False
    top_k: int = 3
    examples: bool = False
    boxes: bool = False
    unknown_rate: float | None = None

    @property
    def rate(self) -> float:
        return UNKNOWN_RATE if self.unknown_rate is None else self.unknown_rate

    def __post_init__(self) -> None:
        check_rate(self.rate)
        if self.classes is not None and self.unknown_rate:
            raise InputError(
                f"a rate takes examples; with names, give {option('unknown_rate', 0)} or none"
            )
        check_count("top_k", self.top_k)
        stored, named = self.queries is None, self.classes is not None
        if stored != self.unlabelled and not (stored and named):
            either = spelt("unlabelled=True", "--unlabelled")
            raise InputError(f"give either pictures to classify or {either}")
        if named and self.boxes:
            raise InputError(f"names say nothing of where; leave out {option('boxes', True)}")
        if named and self.selection and not stored:
            raise InputError("names alone classify these pictures, so leave the filters out")
        if named:
            given = [self.classes] if isinstance(self.classes, str) else self.classes
            names = list(dict.fromkeys(filter(None, (tidy(str(name)) for name in given))))
            if not 2 <= len(names) <= MAX_NAMES:
                raise InputError(
                    f"there are {len(names)} names of classes; give from 2 to {MAX_NAMES:,}"
                )
            vars(self).update(classes=names)


@dataclass(frozen=True, kw_only=True)
class LocateRequest(Question):
    """`Collection.locate` says what the options mean."""

    box: Any = None
    examples: Any = None
    unwanted: Any = None
    top_k: int = 10
    tiles: int = 0
    found_only: bool = False

    def __post_init__(self) -> None:
        check_count("top_k", self.top_k)
        if self.tiles:
            check_count("tiles", self.tiles)
        is_empty = self.queries is None or (
            isinstance(self.queries, list | tuple) and not self.queries
        )
        if is_empty == (self.examples is None) or (is_empty and self.box is not None):
            raise InputError(
                f"give either pictures of the thing or {option('examples', 'FILE.json')}"
            )
        vars(self).update(box=None if self.box is None else tuple(self.box))


@dataclass(frozen=True, kw_only=True)
class InspectRequest(Question):
    """Without `queries`, the selected photos are inspected, and the oddest `top_k` returned."""

    top_k: int | None = None

    def __post_init__(self) -> None:
        if self.top_k is not None:
            check_count("top_k", self.top_k)
        if self.queries is not None and (self.top_k or self.exhaustive):
            top = spelt("top_k=", "--top")
            raise InputError(
                f"{top} and {option('exhaustive')} are for the index's own photos; leave them out"
            )
