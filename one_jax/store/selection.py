"""Which photos a question is about, as one value, and the SQL that finds them."""

import datetime
import fnmatch
import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from one_jax.errors import InputError, option
from one_jax.store.values import PREDICTED, as_bytes, as_number, as_text, tidy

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
        after: from this date on, such as `2019-07`: the photo's, or else the file's.
        before: up to that date.
        name: a part of the file's name, in either case, or any of several.
    """

    under: Any = None
    label: Any = None
    after: Any = None
    before: Any = None
    name: Any = None

    def __post_init__(self) -> None:
        start, stop = _moment("after", self.after), _moment("before", self.before)
        if start and stop and start >= stop:
            raise InputError(f"no date is from {start} and before {stop}; check their order")
        under = [os.fspath(f) if isinstance(f, os.PathLike) else str(f) for f in listed(self.under)]
        label = [tidy(str(own)) for own in listed(self.label)]
        if "" in under:  # As from a shell variable that is not set.
            raise InputError(f"a folder in {option('under')} is empty text; give its path")
        name = tuple(tidy(str(own)).casefold() for own in _given(self.name))
        if "" in name:
            raise InputError(f"{option('name')} is empty text; give a part of a file's name")
        checked = {"under": tuple(under), "label": tuple(label), "name": name}
        vars(self).update(checked, after=start, before=stop)
        if sum(map(len, checked.values())) > _MAX_VALUES:
            raise InputError(f"the filters take up to {_MAX_VALUES:,} values; give fewer")

    def __bool__(self) -> bool:
        return any(vars(self).values())


class Condition(NamedTuple):
    """On the table `images`. Each filter but the name has an index there."""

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
        date = "coalesce(taken, dated)"
        sql = (
            f"{date} >= ? AND {date} < ? OR {date} IS NULL AND modified_ns >= ? AND modified_ns < ?"
        )
        parts.append(Condition(sql, (str(start or ""), str(stop or "~"), *times)))
    if selection.name:
        named = [Condition("is_named(path, ?)", (as_bytes(own),)) for own in selection.name]
        parts.append(_joined("OR", named))
    return _joined("AND", parts)


def is_named(path: bytes, part: bytes) -> bool:
    """A function of the catalog's. A part with `*` or `?` may also match the whole name.

    >>> [is_named(b"1/trip/IMG_07.JPG", part) for part in (b"img_0", b"*.jpg", b"trip")]
    [True, True, False]
    """
    name, text = tidy(as_text(path.rpartition(b"/")[2])).casefold(), as_text(part)
    return text in name or (("*" in text or "?" in text) and fnmatch.fnmatchcase(name, text))


def among(column: str, numbers: Iterable[int]) -> Condition:
    """As one parameter, since SQLite limits their number."""
    return Condition(f"{column} IN (SELECT value FROM json_each(?))", (json.dumps([*numbers]),))


def within(folder: str) -> Condition:
    return Condition("path > ? AND path < ?", (as_bytes(f"{folder}/"), as_bytes(f"{folder}0")))


def starting(start: str) -> Condition:
    return Condition("path > ? AND path < ?", (as_bytes(start), as_bytes(start) + b"\xff"))


def labelled(labels: Sequence[str]) -> Condition:
    return Condition(f"label IN ({', '.join('?' * len(labels))})", tuple(map(as_bytes, labels)))


def listed(values: Any) -> list[Any]:
    """One path, text or number, several, or none."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(values)
    return [] if values in (None, "") else [values]


def _given(values: Any) -> list[Any]:
    return [values] if values == "" else listed(values)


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
EXAMPLES = Condition(f"label NOT NULL AND origin IS NOT '{PREDICTED}'")
_PLACED = "id IN (SELECT image FROM pictures WHERE NOT picture AND {} NOT NULL)"
TIMED, PAGED = (Condition(_PLACED.format(column)) for column in ("time", "page"))
FIRST_PAGE_ONLY = Condition("length > 1 AND id NOT IN (SELECT image FROM pictures)")
PHOTOS = Condition("id NOT IN (SELECT image FROM pictures WHERE NOT picture)")
UNANSWERED, CLEARED = (Condition(f"label IS NULL AND origin {own} NULL") for own in ("IS", "NOT"))
UNLABELLED = Condition("label IS NULL")
PREDICTIONS = Condition("origin = ?", (PREDICTED,))
