"""Everything that a person has said about the photos, as numbered steps.

A step is never rewritten. Undoing one only marks it, and each photo's label is worked out again
from the steps that stand, so the result is as if that step had never been taken.
"""

import datetime
import functools
import os
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from one_jax.store.catalog import Catalog, no_index
from one_jax.store.locking import shared_catalog
from one_jax.store.records import Entry
from one_jax.store.schema import STANDS, transaction
from one_jax.store.selection import Condition, among
from one_jax.store.values import PREDICTED, TYPED, as_bytes, as_text

# A person's word counts before a prediction, whichever came last.
LAST_WORD = f"""LEFT JOIN label_changes AS said ON said.rowid = (
    SELECT rowid FROM label_changes WHERE anchor = anchors.id AND {STANDS}
    ORDER BY predicted, step DESC LIMIT 1)"""


class Step(NamedTuple):
    """One change that a person made.

    Attributes:
        number: never used twice.
        time: local, in ISO 8601.
        summary: what was done, in words.
        relabelled: how many photos' labels it changed then.
        undone: whether it has been taken back.
    """

    number: int
    time: str
    summary: str
    relabelled: int
    undone: bool


class Waiting(NamedTuple):
    """A typed label whose picture is in no indexed file, and the path that it last had."""

    path: str | None
    label: str
    anchor: int


class Merges:
    """The merges that stand. Those of one step take place at once, so two classes can swap."""

    def __init__(self, catalog: Catalog, source: str | None) -> None:
        self.steps: dict[int, dict[bytes, bytes]] = defaultdict(dict)
        self._of_source: set[int] = set()
        query = f"SELECT step, old, new, source FROM merges WHERE {STANDS} ORDER BY step"
        for step, old, new, own in catalog.select(query):
            self.steps[step][old] = new
            if own == (source and as_bytes(source)):
                self._of_source.add(step)
        self.applied = functools.cache(self._applied)

    def of_source(self, label: str) -> str:
        """What becomes of a label that the source gives."""
        return as_text(self.applied(as_bytes(label), None))

    def of_other_sources(self) -> dict[str, str]:
        others = (own for step, own in self.steps.items() if step not in self._of_source)
        return {as_text(old): as_text(new) for own in others for old, new in own.items()}

    def _applied(self, label: bytes, said_in: int | None) -> bytes:
        """A typed label takes part in later merges, and a source's in those made of that source."""
        for step, names in self.steps.items():
            if step in self._of_source if said_in is None else step >= said_in:
                label = names.get(label, label)
        return label


class History:
    """Changes the catalog within the transaction of `recording`."""

    def __init__(self, catalog: Catalog) -> None:
        if (state := catalog.state()) is None:
            raise no_index(catalog.folder)
        self.catalog, self.state, self._source = catalog, state, state.labels
        self._run, self._run_many = catalog.connection.execute, catalog.connection.executemany

    def add_labels(
        self,
        summary: str,
        labels: Mapping[int, str | None],
        merges: Mapping[str, str] | None = None,
        predicted: bool = False,
        dismissed: Iterable[Waiting] = (),
    ) -> Step:
        """Labels by id, of which None takes one away, and then merges."""
        number, merges = self._begin(summary), merges or {}
        self._run_many("INSERT OR IGNORE INTO anchors (image) VALUES (?)", zip(labels))
        self._run_many(
            "INSERT INTO label_changes SELECT ?, id, ?, ? FROM anchors WHERE image = ?",
            ((number, label and as_bytes(label), predicted, id) for id, label in labels.items()),
        )
        cleared = ((number, own.anchor) for own in dismissed)
        self._run_many("INSERT INTO label_changes VALUES (?, ?, NULL, FALSE)", cleared)
        source = self._source and as_bytes(self._source)
        rows = ((number, as_bytes(old), as_bytes(new), source) for old, new in merges.items())
        self._run_many("INSERT INTO merges VALUES (?, ?, ?, ?)", rows)
        changed = self._settle([number])
        self._run("UPDATE steps SET relabelled = ? WHERE number = ?", (changed, number))
        return steps(self.catalog, number)[0]

    def tell_apart(self, summary: str, entries: Iterable[Entry]) -> int:
        """No two of these are to be reported as duplicates. Returns the step's number."""
        number = self._begin(summary)
        rows = ((number, bytes.fromhex(entry.content), entry.id) for entry in entries)
        self._run_many("INSERT INTO told_apart VALUES (?, ?, ?)", rows)
        return number

    def mark(self, numbers: Collection[int], undone: bool) -> int:
        """Undo or redo some steps. Returns how many photos' labels this changes."""
        order = 1 + (self.catalog.value("SELECT max(undone) FROM steps") or 0) if undone else None
        self._run_many(
            "UPDATE steps SET undone = ? WHERE number = ?", ((order, n) for n in numbers)
        )
        return self._settle(numbers)

    def latest(self, undone: bool) -> int | None:
        """The last step that stands, or the one that was undone last."""
        query = "SELECT number FROM steps WHERE (undone NOT NULL) = ? ORDER BY undone DESC, 1 DESC"
        number: int | None = self.catalog.value(f"{query} LIMIT 1", undone)
        return number

    def name_heirs(self, heirs: Mapping[str, int]) -> None:
        """As in `Catalog.heirs`."""
        rows = [(bytes.fromhex(content), heir) for content, heir in heirs.items()]
        self._run_many("REPLACE INTO heirs SELECT ?, id FROM images WHERE id = ?", rows)

    def _begin(self, summary: str) -> int:
        now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
        added = self._run(
            "INSERT INTO steps VALUES (NULL, ?, ?, 0, NULL)", (now, as_bytes(summary))
        )
        return added.lastrowid or 0

    def _settle(self, numbers: Collection[int]) -> int:
        own = among("step", numbers)
        named = f"SELECT image FROM anchors JOIN label_changes ON anchor = id WHERE {own.sql}"
        touched = Condition(f"images.id IN ({named})", own.parameters)
        if self.catalog.value(f"SELECT 1 FROM merges WHERE {own.sql}", *own.parameters):
            touched = Condition("anchors.id NOT NULL OR given IN (SELECT old FROM merges)")
        self._run("INSERT INTO revisions (token) VALUES (?)", (uuid.uuid4().bytes,))
        return relabel(self.catalog, self._source, touched)


@contextmanager
def recording(index: str | os.PathLike[str]) -> Iterator[History]:
    """One transaction. It adds no file, so it needs no writer's lock, and an update may run."""
    with shared_catalog(Path(index).expanduser()) as catalog, transaction(catalog.connection):
        yield History(catalog)


def steps(catalog: Catalog, number: int | None = None) -> list[Step]:
    """All of them from the first on, or the one with that number."""
    only = "" if number is None else f"WHERE number = {number if abs(number) < 2**63 else 0:d}"
    return [
        Step(own, time, as_text(summary), relabelled, undone is not None)
        for own, time, summary, relabelled, undone in catalog.select(f"SELECT * FROM steps {only}")
    ]


def history_token(catalog: Catalog) -> str:
    """It changes with every step, undo and redo."""
    return f"{catalog.value('SELECT max(number) FROM steps')} {catalog.revision()}"


def relabel(catalog: Catalog, source: str | None, condition: Condition) -> int:
    """Work out some images' labels: typed, or else the source's, or else predicted.

    Returns how many have changed.
    """
    merges, revision = Merges(catalog, source), catalog.revision()
    query = f"""SELECT images.id, given, images.label, origin, step, said.label, predicted
        FROM images LEFT JOIN anchors ON image = images.id {LAST_WORD} WHERE {condition.sql}"""
    updates, changed = [], 0
    found = catalog.select(query, *condition.parameters)
    for id, given, label, origin, step, said, predicted in found:
        new: tuple[bytes | None, str | None]
        if step is None or (predicted and given):
            new = given and merges.applied(given, None), None
        else:
            new = said and merges.applied(said, step), PREDICTED if predicted else TYPED
        if new != (label, origin):
            updates.append((*new, revision, id))
            changed += new[0] != label
    update = "UPDATE images SET (label, origin, revised) = (?, ?, ?) WHERE id = ?"
    catalog.connection.executemany(update, updates)
    return changed


def waiting_labels(catalog: Catalog) -> list[Waiting]:
    last = "SELECT path FROM traces WHERE anchor = anchors.id ORDER BY traces.rowid DESC LIMIT 1"
    query = f"""SELECT ({last}), step, label, id FROM anchors {LAST_WORD}
        WHERE image IS NULL AND label NOT NULL AND NOT predicted ORDER BY 1"""
    merges = Merges(catalog, None)
    return [
        Waiting(path and as_text(path), as_text(merges.applied(label, step)), anchor)
        for path, step, label, anchor in catalog.select(query)
    ]
