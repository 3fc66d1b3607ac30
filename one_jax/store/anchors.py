"""Ties typed labels to pictures, and not to paths.

Labels are said of an anchor, which is on one indexed file or on none. When that file goes or
changes, the anchor keeps a trace of it, by which an update can recognise the picture again.
"""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from one_jax.io.folders import Stamp
from one_jax.store.catalog import Catalog
from one_jax.store.family import Family
from one_jax.store.history import LAST_WORD
from one_jax.store.schema import SKETCHES, STANDS
from one_jax.store.selection import among
from one_jax.store.values import as_bytes, as_text

_ANCHOR = "(SELECT id FROM anchors WHERE image = ?)"


class Trace(NamedTuple):
    """A file as it was. Of a label that waited in format 2, only the content and size are known.

    Attributes:
        waits: whether its anchor is on no file now.
        is_typed: whether its anchor has a label that a person gave.
        was_named: whether a person has said anything of it, even in a step that is undone.
        departed: the value of `State.changes` then.
        sketch: None if the index had none that could be read.
    """

    anchor: int
    waits: bool
    is_typed: bool
    was_named: bool
    departed: int
    path: str
    stamp: Stamp
    content: str
    size: tuple[int, int]
    taken: str | None
    sketch: bytes | None


class Reunion(NamedTuple):
    """The image is the picture of that trace. If it is that very file, the trace is `spent`."""

    trace: Trace
    image: int
    spent: bool = False


def traces(catalog: Catalog) -> list[Trace]:
    """From the latest back."""
    query = f"""SELECT traces.anchor, image IS NULL, label NOT NULL AND NOT predicted,
        EXISTS (SELECT * FROM label_changes AS own WHERE own.anchor = id AND NOT own.predicted),
        departed, path, size, modified_ns, content, width, height, taken, sketch
        FROM traces JOIN anchors ON traces.anchor = id {LAST_WORD} ORDER BY traces.rowid DESC"""
    found = []
    for *marks, departed, path, size, time, content, width, height, taken, sketch in catalog.select(
        query
    ):
        file = as_text(path or b""), Stamp(size, int(time or 0)), content.hex(), (width, height)
        found.append(Trace._make((*marks, departed or 0, *file, taken, sketch)))
    return found


def spoken_for(catalog: Catalog) -> set[int]:
    """The images that a person has labelled, or taken a label from."""
    query = f"""SELECT image FROM anchors JOIN label_changes ON anchor = id
        WHERE image NOT NULL AND NOT predicted AND {STANDS}"""
    return {image for (image,) in catalog.select(query)}


def leave_traces(catalog: Catalog, paths: Iterable[str], changes: int, detach: bool = True) -> None:
    """Of those of these files that have an anchor, while their rows are still there."""
    query = "SELECT image FROM anchors JOIN images ON image = images.id WHERE path = ?"
    if not catalog.value("SELECT 1 FROM anchors LIMIT 1"):
        return
    ids = [id for path in paths for (id,) in catalog.select(query, as_bytes(path))]
    sketches = sketches_of(catalog, ids) if ids else {}
    catalog.connection.executemany(
        f"""INSERT INTO traces SELECT {_ANCHOR}, path, size, modified_ns, content, width, height,
        taken, ?, ? FROM images WHERE id = ?""",
        ((id, sketches.get(id), changes, id) for id in ids),
    )
    if detach:
        catalog.connection.executemany("UPDATE anchors SET image = NULL WHERE image = ?", zip(ids))


def attach(catalog: Catalog, reunion: Reunion) -> None:
    """An anchor that is on another file stays there, and this one gets a copy of its labels."""
    run, anchor, image = catalog.connection.execute, reunion.trace.anchor, reunion.image
    place = catalog.value("SELECT image FROM anchors WHERE id = ?", anchor)
    if place not in (None, image):
        original, anchor = anchor, run("INSERT INTO anchors VALUES (NULL, NULL)").lastrowid or 0
        copied = "SELECT step, ?, label, predicted FROM label_changes WHERE anchor = ?"
        run(f"INSERT INTO label_changes {copied}", (anchor, original))
    if place != image:
        # Whatever has been said of that file joins the picture's history.
        for table in "label_changes", "traces":
            run(f"UPDATE {table} SET anchor = ? WHERE anchor = {_ANCHOR}", (anchor, image))
        run("DELETE FROM anchors WHERE image = ?", (image,))
        run("UPDATE anchors SET image = ? WHERE id = ?", (image, anchor))
    if reunion.spent:
        content = bytes.fromhex(reunion.trace.content)
        run("DELETE FROM traces WHERE anchor = ? AND content = ?", (reunion.trace.anchor, content))


def sketches_of(catalog: Catalog, ids: Collection[int]) -> dict[int, bytes]:
    """By id."""
    with suppress(OSError, ValueError, EOFError, IndexError):  # They may be damaged, or absent.
        family = Family(catalog, catalog.segments(SKETCHES))
        entries = family.entries(among("id", ids))
        found = family.column("sketches")[np.array(list(entries), int)]
        return {entry.id: own.tobytes() for entry, own in zip(entries.values(), found, strict=True)}
    return {}
