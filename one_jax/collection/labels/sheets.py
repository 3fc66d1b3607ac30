"""Reads a spreadsheet of labels, and finds the photos that its paths mean."""

import bisect
import csv
import functools
import io
import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import webencodings

from one_jax.collection.labels.names import checked_label
from one_jax.collection.roots import Roots
from one_jax.errors import InputError, option
from one_jax.report.tables import from_spreadsheet
from one_jax.store.values import PREDICTED, SOURCE, TYPED, tidy, tidy_label

log = logging.getLogger(__name__)

MAX_LABELS_BYTES = 2**29
_COLUMNS = "path", "label"
_ORIGINS = TYPED, PREDICTED, SOURCE
_FALSE = "", "false", "0"
_DELIMITERS = ",;\t|"
# Titles and notes may stand above the header.
_HEADER_WITHIN = 50


class Sheet(NamedTuple):
    """What a CSV says, by the paths of the photos that it names.

    Attributes:
        labels: None where the cell is empty.
        origins: where the label was from, if the sheet is an export that says so.
        unended: the photo of the last row, if no line break follows it.
    """

    labels: dict[str, str | None]
    origins: dict[str, str]
    unended: str | None


class _Row(NamedTuple):
    line: int
    path: str
    label: str | None
    origin: str
    is_unknown: bool
    is_ended: bool


def read_sheet(
    file: Path, roots: Roots, paths: Collection[str], may_be_empty: bool = False
) -> Sheet:
    finder, labels = PhotoFinder(roots, file.parent, paths), dict[str, str | None]()
    origins, unended, strays, named = dict[str, str](), None, [], may_be_empty
    for row in _read_rows(file, finder.find):
        matches, place = finder.find(row.path), f"{file}, line {row.line}: {row.path:.200}"
        if len(matches) > 1:
            first, second = map(roots.named, matches[:2])
            raise InputError(f"{place} could be {first} or {second}; write its exact path")
        named = named or bool(matches)
        if not matches:
            strays += [f"{row.path:.200} on line {row.line}"] * bool(row.label)
        elif row.label or not row.is_unknown:
            if (earlier := labels.get(path := matches[0])) and row.label not in (None, earlier):
                raise InputError(
                    f"{place} is labelled both {earlier!r} and {row.label!r}; keep one"
                )
            labels[path], unended = earlier or row.label, None if row.is_ended else path
            origins |= {path: row.origin} if row.origin in _ORIGINS else {}
    if not named:
        root = " or ".join(map(str, roots.folders.values()))
        example = f", such as {strays[0]}" if strays else ""
        raise InputError(
            f"no row of {file} labels a photo in {root}{example}; "
            "write each path relative to that folder, with its label beside it"
        )
    if strays:
        log.warning("%d rows of %s name no photo, such as %s", len(strays), file, strays[0])
    return Sheet(labels, origins, unended)


class PhotoFinder:
    """Finds the photos that a path may mean, as people and other systems write paths."""

    def __init__(self, roots: Roots, beside: Path, paths: Collection[str]) -> None:
        self._roots, self._bases = roots, (os.path.abspath(beside), os.getcwd())
        self._exact = paths if isinstance(paths, set | dict) else set(paths)

    def find(self, written: str) -> list[str]:
        for spellings in self._spellings(written):
            if exact := [spelling for spelling in spellings if spelling in self._exact]:
                return exact
            if loose := [p for s in spellings for p in self._loose.get(_folded(s), ())]:
                return loose
        return []

    def named(self, name: str | os.PathLike[str]) -> list[str]:
        """The one photo, or the photos of a folder, that an argument names."""
        found = self.find(os.path.abspath(file := os.path.expanduser(name))) or self.find(str(name))
        if len(found) > 1:
            first, second = map(self._roots.named, found[:2])
            raise InputError(f"{name} could be {first} or {second}; write its exact path")
        for folder in () if found else self._roots.paths_of(file):
            start, stop = (bisect.bisect_left(self._sorted, folder + end) for end in "/0")
            found += self._sorted[start:stop]
        return found

    @functools.cached_property
    def _sorted(self) -> list[str]:
        return sorted(self._exact)

    @functools.cached_property
    def _loose(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._sorted:
            found[_folded(path)].append(path)
        return found

    @functools.cached_property
    def _names(self) -> set[str]:
        return set(map(posixpath.basename, self._loose))

    def _spellings(self, written: str) -> Iterator[list[str]]:
        # A spreadsheet's guard against formulas is no part of a name.
        for text in dict.fromkeys((written, from_spreadsheet(written))):
            plain = posixpath.normpath(text.strip().replace("\\", "/"))
            for path in text, plain:
                yield [f"{number}/{path}" for number in self._roots.folders]
            for file in (os.path.join(base, plain) for base in self._bases):
                # Following links is slow, and a sheet may name many files that are not indexed.
                if _folded(posixpath.basename(plain)) in self._names or os.path.islink(file):
                    yield from ([path] for path in self._roots.paths_of(file))


def _folded(path: str) -> str:
    return tidy(path).casefold()


def _read_rows(file: Path, names_photo: Callable[[str], object]) -> Iterator[_Row]:
    """Those that have a path, and a cell for the label."""
    lines = io.StringIO(_read_text(file), newline="").readlines()
    start, delimiter, header = _find_header(file, lines)
    # An unclosed quote swallows the following lines, and then this last one too.
    body = [*lines[start + 1 :], "\n", "\n"]
    rows = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    line = start + 2
    try:
        for row in rows:
            if row and rows.line_num == len(body):
                raise csv.Error("a quote opens here and never closes")
            _check_note(body[line - start - 2 : rows.line_num], delimiter, header, names_photo)
            cells = row + [""] * len(header)
            path, label = (cells[header.index(name)] for name in _COLUMNS)
            spilt = any(map(str.strip, cells[len(header) :]))
            if "\n" in path + label.strip() or "\r" in path + label.strip():
                raise csv.Error(f"a path or a label has several lines: {row}"[:200])
            if spilt:
                raise csv.Error(f"the cells do not line up with the header: {row}"[:200])
            if path.strip() and len(row) > header.index("label") and _header_names(row) != header:
                said = dict(zip(header, _header_names(cells), strict=False))
                marks = said.get("origin", ""), said.get("unknown", "") not in _FALSE
                is_ended = body[rows.line_num - 1].endswith(("\n", "\r"))
                yield _Row(line, path, _label(file, line, label), *marks, is_ended)
            line = start + 2 + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: {error}; put quotes around a cell that holds {delimiter!r}, "
            "close every quote, and keep each cell on one line"
        ) from error


def _label(file: Path, line: int, cell: str) -> str | None:
    try:
        return checked_label(from_spreadsheet(cell).strip()) if tidy_label(cell) else None
    except InputError as error:
        raise InputError(f"{file}, line {line}: {error}") from error


def _check_note(
    lines: list[str], delimiter: str, header: list[str], names_photo: Callable[[str], object]
) -> None:
    """A note may have several lines. One that holds another photo's row had a stray quote."""
    for line in lines[1:]:
        cells = line.replace('"', "").split(delimiter)
        whole = len(cells) > max(map(header.index, _COLUMNS))
        if whole and names_photo(cells[header.index("path")]):
            raise csv.Error("a quote opens here and closes only in a later row")


def _read_text(file: Path) -> str:
    if not file.is_file():
        raise InputError(
            f"there is no labels file {file}; check its path. An index's {option('labels')} "
            "can also be folders, xmp or none"
        )
    if file.stat().st_size > MAX_LABELS_BYTES:
        raise InputError(f"{file} is above the limit of {MAX_LABELS_BYTES >> 20} MB; check it")
    try:
        return str(webencodings.decode(file.read_bytes(), "utf-8", errors="strict")[0])
    except UnicodeDecodeError as error:
        raise InputError(
            f"{file} is not UTF-8 text (byte {error.start:,} is not); save it as 'CSV UTF-8'"
        ) from error


def _find_header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_HEADER_WITHIN]):
        for delimiter in _DELIMITERS:
            cells = csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True)
            header = _header_names(next(cells, []))
            if all(name in header for name in _COLUMNS):
                if twice := [name for name in _COLUMNS if header.count(name) > 1]:
                    raise InputError(f"{file} has two columns named {twice[0]}; keep one")
                return number, delimiter, header
    raise InputError(
        f"{file} has no header with the columns path and label; add the line path,label"
    )


def _header_names(row: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]
