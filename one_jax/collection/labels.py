"""Each photo's label, from its folder or from a spreadsheet."""

import csv
import io
import logging
import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

import webencodings

from one_jax.errors import InputError, option

log = logging.getLogger(__name__)

FOLDERS, NO_LABELS = "folders", "none"
MAX_LABELS_BYTES = 2**29
_COLUMNS = "path", "label"
_DELIMITERS = ",;\t|"
# Titles and notes may stand above the header.
_HEADER_WITHIN = 50


def read_labels(source: str, root: Path, paths: Collection[str]) -> dict[str, str]:
    """Labels for those of `paths` that have one. `source` is `folders` or a CSV file."""
    if source == FOLDERS:
        return {path: _tidy(posixpath.dirname(path)) for path in paths if "/" in path}
    file, finder = Path(source), _Finder(root, Path(source).parent, paths)
    labels: dict[str, str] = {}
    unknown = []
    for line, written, label in _read_rows(file):
        matches = finder.find(written)
        if len(matches) > 1:
            raise InputError(
                f"{file}, line {line}: {written} could be {matches[0]} or {matches[1]}; "
                f"write its exact path within {root}"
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


class _Finder:
    """Finds the photo that a path means, as people and other systems write paths."""

    def __init__(self, root: Path, beside: Path, paths: Collection[str]) -> None:
        self._roots = os.path.abspath(root), os.path.realpath(root)
        self._bases = os.path.abspath(beside), os.getcwd()
        self._exact = set(paths)
        self._loose = defaultdict(list)
        for path in paths:
            self._loose[_tidy(path).casefold()].append(path)

    def find(self, written: str) -> list[str]:
        for spelling in self._spellings(written):
            if spelling in self._exact:
                return [spelling]
            if matches := self._loose.get(_tidy(spelling).casefold()):
                return matches
        return []

    def _spellings(self, written: str) -> Iterator[str]:
        yield written
        yield (path := posixpath.normpath(written.strip().replace("\\", "/")))
        for base in self._bases:
            for root in self._roots:
                yield Path(os.path.relpath(os.path.join(base, path), root)).as_posix()


def _read_rows(file: Path) -> Iterator[tuple[int, str, str]]:
    """The line number, path and label of each row that has both."""
    lines = io.StringIO(_read_text(file), newline="").readlines()
    start, delimiter, header = _find_header(file, lines)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True)
    line = start + 2
    try:
        for row in rows:
            cells = row + [""] * len(header)
            path, label = (cells[header.index(name)] for name in _COLUMNS)
            spilt = any(map(str.strip, cells[len(header) :]))
            if spilt or "\n" in path + label.strip() or "\r" in path + label.strip():
                raise csv.Error(f"the cells do not line up with the header: {row}"[:200])
            if path.strip() and _tidy(label) and _header_names(row) != header:
                yield line, path, _tidy(label)
            line = start + 2 + rows.line_num
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: {error}; put quotes around a cell that holds {delimiter!r}, "
            "close every quote, and keep each cell on one line"
        ) from error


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


def _tidy(text: str) -> str:
    """macOS stores an accent apart from its letter, and keyboards type the two as one."""
    return unicodedata.normalize("NFC", text).strip()
