"""The label that an index's source gives each photo: its folder, its keywords, or a sheet's row."""

import logging
import os
import posixpath
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from one_jax.collection.labels.names import checked_label
from one_jax.collection.labels.sheets import Sheet, read_sheet
from one_jax.collection.roots import Roots
from one_jax.errors import InputError, option
from one_jax.io.xmp import Xmp
from one_jax.store.records import Entry
from one_jax.store.values import PREDICTED, tidy_label

log = logging.getLogger(__name__)

FOLDERS, XMP, NO_LABELS = "folders", "xmp", "none"


def folder_label(path: str) -> str | None:
    return tidy_label(posixpath.dirname(path).partition("/")[2]) or None


def keyword_label(packets: Sequence[Xmp], entry: Entry) -> str | None:
    """Of the first packet with a list: the keyword that an export wrote, or else its first.

    If this index made that export, the entry keeps what it had, or no undo could go back to that.
    """
    packet = next((own for own in packets if own.keywords is not None), Xmp())
    if packet.label and (packet.label == entry.label or packet.source == (entry.given or "")):
        return entry.given
    # A prediction must not come back as an example.
    keywords = [own for own in packet.keywords or () if own != packet.label]
    keywords = [packet.label] if packet.label and not packet.predicted else keywords
    for keyword in keywords:
        with suppress(InputError):
            return checked_label(keyword)
    return None


def sheet_labels(
    file: Path, roots: Roots, photos: Mapping[str, Entry | None], must_exist: bool
) -> dict[str, tuple[str | None, str | None]]:
    """By path, each photo's label, and the path of its row if that is another.

    `photos` has the entry of each that this sheet was read for before. Such a photo keeps its row
    when it is renamed, and its label when its row is gone.
    """
    known = {path: entry for path, entry in photos.items() if entry and entry.given}
    names = {path: entry.named_as or entry.path for path, entry in known.items()}
    if not (must_exist or os.path.exists(file)):
        remedy = f"give {option('labels')} again"
        log.warning("the labels stay as they are, since %s is gone; %s", file, remedy)
        return {path: (known[path].given, None if n == path else n) for path, n in names.items()}
    sheet = read_sheet(file, roots, {*photos, *names.values()}, may_be_empty=bool(known))
    rows = _whole_rows(file, sheet, {names[path]: entry for path, entry in known.items()})
    # An unchanged row is still about the renamed photo, whatever has taken its name since.
    holders = {n: p for p, n in names.items() if n != p and rows.get(n) == known[p].given}
    freed = [path for path in holders.values() if path in rows and path not in holders]
    while freed:  # It has a row under its new name.
        if (
            holders.pop(name := names[freed.pop()], None)
            and holders.get(names.get(name, "")) == name
        ):
            freed.append(name)
    labels, unnamed = dict[str, tuple[str | None, str | None]](), []
    for path in photos:
        name = names.get(path, path)
        if path in rows and path not in holders:
            labels[path] = rows[path], None
        elif name != path and name in rows and (name in holders or name not in photos):
            labels[path] = rows[name], name
        elif path in known:
            labels[path] = known[path].given, None if name == path else name
            unnamed.append(path)
    if unnamed:
        log.warning(
            "%s no longer names %d photos, such as %s, which keep their labels; to take a label "
            "away, leave its cell empty",
            *(file, len(unnamed), roots.named(unnamed[0])),
        )
    return labels


def _whole_rows(file: Path, sheet: Sheet, known: Mapping[str, Entry]) -> dict[str, str | None]:
    """Without predictions, or a last row that was cut off within its label."""
    rows = sheet.labels | {p: None for p, own in sheet.origins.items() if own == PREDICTED}
    if sheet.unended and sheet.unended in known:
        now, before = rows[sheet.unended] or "", known[sheet.unended].given or ""
        if (
            now != before
            and before.startswith(now)
            and (not now or Counter(rows.values())[now] < 2)
        ):
            log.warning(
                "%s seems cut short; if its last row is whole, end it with a new line", file
            )
            rows[sheet.unended] = before
    return rows
