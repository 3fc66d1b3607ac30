"""Each photo's label, from its folder or from a spreadsheet."""

import csv
import io
import logging
import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import webencodings

from one_jax.collection.roots import Roots
from one_jax.errors import InputError, option
from one_jax.report.tables import from_spreadsheet
from one_jax.store.values import tidy

log = logging.getLogger(__name__)

FOLDERS, NO_LABELS = "folders", "none"
MAX_LABELS_BYTES = 2**29
_COLUMNS = "path", "label"
_DELIMITERS = ",;\t|"
# Titles and notes may stand above the header.
_HEADER_WITHIN = 50


def read_labels(source: str, roots: Roots, paths: Collection[str]) -> dict[str, str]:
    """Labels for those of `paths` that have one. `source` is `folders` or a CSV file."""
    if source == FOLDERS:
        folders = {path: posixpath.dirname(path).partition("/")[2] for path in paths}
        return {path: tidy(folder) for path, folder in folders.items() if folder}
    file, finder = Path(source), PhotoFinder(roots, Path(source).parent, paths)
    root = " or ".join(map(str, roots.folders.values()))
    labels: dict[str, str] = {}
    unknown = []
    for line, written, label in _read_rows(file, finder.find):
        matches = finder.find(written)
        if len(matches) > 1:
            raise InputError(
                f"{file}, line {line}: {written} could be {roots.named(matches[0])} or "
                f"{roots.named(matches[1])}; write its exact path"
            )
        if not matches:
            unknown.append(f"{written} on line {line}")
        elif labels.setdefault(matches[0], label) != label:
            raise InputError(
                f"{file}, line {line}: {written} is labelled both {labels[matches[0]]!r} and "
                f"{label!r}; keep one"
            )
    if not labels:
        example = f", such as {unknown[0]}" if unknown else ""
        raise InputError(
            f"no row of {file} labels a photo in {root}{example}; "
            "write each path relative to that folder, with its label beside it"
        )
    if unknown:
        log.warning("%d rows of %s name no photo, such as %s", len(unknown), file, unknown[0])
    return labels


class PhotoFinder:
    """Finds the photos that a path may mean, as people and other systems write paths."""

    def __init__(self, roots: Roots, beside: Path, paths: Collection[str]) -> None:
        self._roots, self._bases = roots, (os.path.abspath(beside), os.getcwd())
        self._exact = set(paths)
        self._loose = defaultdict(list)
        for path in paths:
            self._loose[tidy(path).casefold()].append(path)

    def find(self, written: str) -> list[str]:
        for spellings in self._spellings(written):
            if exact := [spelling for spelling in spellings if spelling in self._exact]:
                return exact
            if loose := [p for s in spellings for p in self._loose.get(tidy(s).casefold(), ())]:
                return loose
        return []

    def _spellings(self, written: str) -> Iterator[list[str]]:
        # A spreadsheet's guard against formulas is no part of a name.
        for text in dict.fromkeys((written, from_spreadsheet(written))):
            plain = posixpath.normpath(text.strip().replace("\\", "/"))
            for path in text, plain:
                yield [f"{number}/{path}" for number in self._roots.folders]
            for base in self._bases:
                yield from ([path] for path in self._roots.paths_of(os.path.join(base, plain)))


def _read_rows(file: Path, names_photo: Callable[[str], object]) -> Iterator[tuple[int, str, str]]:
    """The line number, path and label of each row that has both."""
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
            if spilt or "\n" in path + label.strip() or "\r" in path + label.strip():
                raise csv.Error(f"the cells do not line up with the header: {row}"[:200])
            if path.strip() and tidy(label) and _header_names(row) != header:
                yield line, path, tidy(from_spreadsheet(label))
            line = start + 2 + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: {error}; put quotes around a cell that holds {delimiter!r}, "
            "close every quote, and keep each cell on one line"
        ) from error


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
            f"there is no labels file {file}; use {option('labels', FOLDERS)}, "
            f"{option('labels', NO_LABELS)} or {option('labels', 'FILE.csv')}"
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
