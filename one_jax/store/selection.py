"""Which photos a question is about, as one value, and the SQL that finds them."""

import datetime
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from one_jax.errors import InputError, option
from one_jax.store.values import as_bytes, as_number, tidy

_DATE = re.compile(
    r"(\d{4})(?:[-/:.](\d\d?)(?:[-/:.](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d))?)?)?)?"
)
_MAX_VALUES = 10_000
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(frozen=True)
class Selection:
    """The photos that pass every filter. It is false if it has none.

    Attributes:
        under: a folder, or any of several.
        label: a label, or any of several.
        after: from this date on, such as `2019-07`: by EXIF, or else the file's.
        before: up to that date.
    """

    under: Any = None
    label: Any = None
    after: Any = None
    before: Any = None

    def __post_init__(self) -> None:
        start, stop = _moment("after", self.after), _moment("before", self.before)
        if start and stop and start >= stop:
            raise InputError(f"no date is from {start} and before {stop}; check their order")
        under = [os.fspath(f) if isinstance(f, os.PathLike) else str(f) for f in listed(self.under)]
        label = [tidy(str(own)) for own in listed(self.label)]
        if "" in under:  # As from a shell variable that is not set.
            raise InputError(f"a folder in {option('under')} is empty text; give its path")
        vars(self).update(under=tuple(under), label=tuple(label), after=start, before=stop)
        if len(self.under) + len(self.label) > _MAX_VALUES:
            raise InputError(f"a filter takes up to {_MAX_VALUES:,} folders and labels; give fewer")

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Condition(NamedTuple):
    """On the table `images`. Each filter has an index there."""

    sql: str = "TRUE"
    parameters: tuple[Any, ...] = ()


def compiled(selection: Selection) -> Condition:
    """Its folders must be as the catalog spells them."""
    parts = [EVERY_IMAGE]
    if selection.under:
        parts.append(_joined("OR", list(map(within, selection.under))))
    if selection.label:
        parts.append(labelled(selection.label))
    if selection.after or selection.before:
        start, stop = selection.after, selection.before
        times = _nanoseconds(start) if start else -1e99, _nanoseconds(stop) if stop else 1e99
        sql = "taken >= ? AND taken < ? OR taken IS NULL AND modified_ns >= ? AND modified_ns < ?"
        parts.append(Condition(sql, (str(start or ""), str(stop or "~"), *times)))
    return _joined("AND", parts)


def within(folder: str) -> Condition:
    return Condition("path > ? AND path < ?", (as_bytes(f"{folder}/"), as_bytes(f"{folder}0")))


def labelled(labels: Sequence[str]) -> Condition:
    return Condition(f"label IN ({', '.join('?' * len(labels))})", tuple(map(as_bytes, labels)))


def listed(values: Any) -> list[Any]:
    """One path, text or number, several, or none."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values in (None, "") else [values]


def _joined(word: str, conditions: list[Condition]) -> Condition:
    """By halves, since SQLite limits an expression's depth."""
    if not (half := len(conditions) // 2):
        return conditions[0]
    left, right = _joined(word, conditions[:half]), _joined(word, conditions[half:])
    return Condition(f"(({left.sql}) {word} ({right.sql}))", left.parameters + right.parameters)


def _moment(name: str, date: Any) -> datetime.datetime | None:
    """The start of a year, a month, a day or a minute."""
    if date is None:
        return None
    text = date.isoformat()[:19] if isinstance(date, datetime.date) else str(date).strip()
    if found := _DATE.fullmatch(text):
        parts: list[Any] = [int(p or n) for p, n in zip(found.groups(), "011000", strict=True)]
        with suppress(ValueError):
            return datetime.datetime(*parts)
    raise InputError(
        f"{option(name, text)} is no date, or is ambiguous; "
        "write it as 2019, 2019-07 or 2019-07-06, with the year first"
    )


def _nanoseconds(local: datetime.datetime) -> float:
    moment = local.replace(tzinfo=datetime.UTC)
    with suppress(OSError, OverflowError, ValueError):  # Windows has no local time before 1970.
        moment = local.astimezone()
    return as_number(int((moment - EPOCH).total_seconds()) * 10**9)


EVERYTHING, EVERY_IMAGE = Selection(), Condition()
