"""The segments of one family as a single table, and the picture that each of its rows holds."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from one_jax.io.decoding import Place
from one_jax.store.catalog import Catalog
from one_jax.store.columns import StoredColumn, Subset
from one_jax.store.files import map_column
from one_jax.store.records import ENTRY_COLUMNS, Entry, Segment
from one_jax.store.selection import EVERY_IMAGE, EXAMPLES, Condition
from one_jax.store.values import as_bytes, as_text

_OWNED = "FROM owners JOIN images ON image = id"


class Family:
    """Rows are numbered through all the segments, dead ones included.

    If they are `held`, the files stay mapped, and outlive their deletion by a writer. Otherwise
    each is mapped only while it is read, which keeps memory level.
    """

    def __init__(self, catalog: Catalog, segments: Sequence[Segment], held: bool = False) -> None:
        self.catalog, self.segments = catalog, segments
        self._starts = np.cumsum([0, *(segment.rows for segment in segments)])
        self._start_of = {s.id: int(n) for s, n in zip(segments, self._starts, strict=False)}
        self._map: Callable[..., np.ndarray] = functools.partial(map_column, catalog.folder)
        if held:
            maps = {(s.folder, n): self._map(s.folder, n) for s in segments for n in s.columns}
            self._map = lambda *file: maps[file]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def has_column(self, name: str) -> bool:
        return bool(self.segments) and all(name in segment.columns for segment in self.segments)

    def column(self, name: str) -> StoredColumn:
        parts = [functools.partial(self._map, s.folder, name) for s in self.segments]
        return StoredColumn(parts, self._starts)

    def column_for(self, other: "Family", name: str) -> Subset:
        """With a row for each of another family's."""
        own, theirs = self.shared_with(other)
        found = np.full(len(other), -1)
        found[theirs] = own
        return Subset(self.column(name), found)

    def arrays(self, name: str) -> tuple[np.ndarray, ...]:
        return tuple(self._map(segment.folder, name) for segment in self.segments)

    def renumbered(self, own: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each segment, the `new` number of each row that is among `own`, and else -1."""
        numbers = np.full(len(self), -1, np.int32)
        numbers[own] = new
        return tuple(np.split(numbers, self._starts[1:-1]))

    def shared_with(self, other: "Family") -> tuple[np.ndarray, np.ndarray]:
        """The rows, here and there, of the pictures that both have."""
        own_live, their_live = self._live, other._live
        keys, their_keys = (ids << 32 | pictures for _, ids, pictures in (own_live, their_live))
        _, own, theirs = np.intersect1d(keys, their_keys, assume_unique=True, return_indices=True)
        return own_live[0, own], their_live[0, theirs]

    @functools.cached_property
    def live(self) -> Bool[np.ndarray, " rows"]:
        live = np.repeat([s.live == s.rows for s in self.segments], np.diff(self._starts))
        for segment in (s for s in self.segments if s.live != s.rows):
            live[self._owners(segment)[0]] = True
        return live

    def mask(self, condition: Condition) -> Bool[np.ndarray, " rows"]:
        query = f"SELECT group_concat(id) FROM images WHERE {condition.sql}"
        return np.isin(self.ids, self._numbers(query, *condition.parameters)[0], kind="table")

    def files(self) -> tuple[Int[np.ndarray, " files"], Int[np.ndarray, " files"]]:
        """Each file's id, rising, and the row of its first picture."""
        return self._files

    @functools.cached_property
    def _files(self) -> tuple[np.ndarray, np.ndarray]:
        rows, ids, _ = self._live[:, self._live[2] == 0]
        return np.sort(ids), rows[ids.argsort()]

    def of_file(self, row: int) -> Bool[np.ndarray, " rows"]:
        """The rows of the file that has this one. None has the row -1."""
        if row < 0 or self.entry(row).place == Place():
            return np.arange(len(self)) == row
        return np.asarray(self.ids == self.ids[row])

    def count_files(self, mask: Bool[np.ndarray, " rows"]) -> int:
        return int(np.count_nonzero(np.bincount(self.ids[mask])))

    def frames(self) -> Int[np.ndarray, "4 frames"]:
        """Of videos: each one's row, its file's id, and its time and the file's length in ms."""
        times = "CAST(round(time * 1000) AS INT)", "CAST(round(length * 1000) AS INT)"
        listed = ", ".join(f"group_concat({own})" for own in ("segment", "row", "image", *times))
        query = f"""SELECT {listed} FROM pictures CROSS JOIN owners USING (image, picture)
            CROSS JOIN images ON image = id WHERE time NOT NULL AND {self._own_segments}"""
        segments, rows, *rest = self._numbers(query)
        starts = self._starts[np.searchsorted(list(self._start_of), segments)]
        return np.array([starts + rows, *rest])

    def by_path(self) -> dict[str, list[int]]:
        """The rows of each file's pictures, which are stored in their order."""
        found: dict[str, list[int]] = {}
        for segment, start in self._start_of.items():
            query = f"SELECT path, row {_OWNED} WHERE segment = ? ORDER BY row"
            for path, row in self.catalog.select(query, segment):
                found.setdefault(as_text(path), []).append(start + row)
        return found

    def entry(self, row: int | np.integer) -> Entry:
        number = int(np.searchsorted(self._starts, row, side="right")) - 1
        query = f"""SELECT {ENTRY_COLUMNS}, time, page, own_width, own_height {_OWNED}
            LEFT JOIN pictures USING (image, picture) WHERE segment = ? AND row = ?"""
        where = self.segments[number].id, int(row - self._starts[number])
        [(*fields, time, page, width, height)] = self.catalog.select(query, *where)
        entry = Entry.from_fields(fields)
        return entry._replace(place=Place(time, page), size=(width, height)) if width else entry

    def entries(self, condition: Condition = EVERY_IMAGE) -> dict[int, Entry]:
        """Of files, by the row of their first picture."""
        found = self._of_files(f", {ENTRY_COLUMNS}", condition)
        return {row: Entry.from_fields(fields) for row, fields in found.items()}

    def entries_with(self, column: str, value: str | int) -> dict[int, Entry]:
        stored = as_bytes(value) if isinstance(value, str) else value
        return self.entries(Condition(f"{column} = ?", (stored,)))

    def examples(self, condition: Condition) -> dict[int, str]:
        """The labels that were not predicted, by the row of each file's first picture."""
        own = condition._replace(sql=f"{EXAMPLES.sql} AND {condition.sql}")
        return {row: as_text(label) for row, (label,) in self._of_files(", label", own).items()}

    @property
    def newest_first(self) -> Int[np.ndarray, " files"]:
        """By the photo's date, or else the file's."""
        return self._dated[0]

    @property
    def months(self) -> Int[np.ndarray, " rows"]:
        """Of those dates, as in 201907."""
        return self._dated[1]

    @functools.cached_property
    def _dated(self) -> tuple[np.ndarray, np.ndarray]:
        date = "coalesce(taken, dated, datetime(modified_ns / 1e9, 'unixepoch', 'localtime'), '')"
        month = f", CAST(replace(substr({date}, 1, 7), '-', '') AS INT)"
        found = self._of_files(month, EVERY_IMAGE, f"ORDER BY {date} DESC, path")
        rows, months = np.array(list(found), int), np.zeros(len(self), np.int32)
        months[rows] = [own for (own,) in found.values()]
        return rows, months

    def _of_files(self, columns: str, condition: Condition, order: str = "") -> dict[int, list]:
        own = f"{self._own_segments} AND picture = 0"
        query = f"SELECT segment, row{columns} {_OWNED} WHERE {own} AND {condition.sql} {order}"
        found = self.catalog.select(query, *condition.parameters)
        return {self._start_of[segment] + row: fields for segment, row, *fields in found}

    @property
    def _own_segments(self) -> str:
        """The plus keeps SQLite from reading whole segments to find a few images."""
        return f"+segment IN ({', '.join(map(str, self._start_of))})"

    @functools.cached_property
    def ids(self) -> Int[np.ndarray, " rows"]:
        """A dead row has 0, which is no id."""
        ids = np.zeros(len(self), np.int32)
        for rows, own, _ in map(self._owners, self.segments):
            ids[rows] = own
        return ids

    @property
    def _live(self) -> Int[np.ndarray, "3 live"]:
        return np.hstack(list(map(self._owners, self.segments)))

    def _owners(self, segment: Segment) -> Int[np.ndarray, "3 live"]:
        """The live rows, their files' ids, and their pictures' numbers."""
        columns = "group_concat(row + ?), group_concat(image), group_concat(picture)"
        query = f"SELECT {columns} FROM owners WHERE segment = ?"
        return np.array(self._numbers(query, self._start_of[segment.id], segment.id))

    def _numbers(self, query: str, *parameters: object) -> list[Int[np.ndarray, " values"]]:
        """As text, a column comes several times as fast as row by row."""
        [texts] = self.catalog.select(query, *parameters)
        return [np.fromstring(text or "", np.int64, sep=",") for text in texts]
