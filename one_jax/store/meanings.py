"""The column for words: each picture's SigLIP vector, by its content.

It lies apart from the segments, so that it can be added to an index without rewriting any of them.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.store.columns import Column
from one_jax.store.files import SEGMENTS, map_column, write_folder
from one_jax.store.writer import Writer

_CONTENTS, _MEANINGS = "contents", "meanings"
# The parts are rewritten as one when there are more than this, or this share of them is dead.
_MAX_PARTS, _DEAD_SHARE = 16, 0.1
_BLOCK_ROWS = 4096


class StoredMeanings:
    """Mapped at once, so that the files outlive their deletion by a writer."""

    def __init__(self, index: Path, folders: Sequence[str]) -> None:
        self._contents = [map_column(index, folder, _CONTENTS) for folder in folders]
        parts = [map_column(index, folder, _MEANINGS) for folder in folders]
        self.vectors: Any = (
            Column([part.view for part in parts], list(map(len, parts))) if parts else ()
        )

    def rows(self) -> dict[str, int]:
        contents = (content for part in self._contents for content in part.tolist())
        return {content.decode(): row for row, content in enumerate(contents)}


def add_meanings(writer: Writer, contents: Sequence[str], vectors: np.ndarray) -> None:
    columns = {_CONTENTS: [np.array(contents, "S64")], _MEANINGS: [vectors.astype(np.float16)]}
    files = write_folder(writer.folder, SEGMENTS, columns)
    writer.add_files(
        files, text_parts=[*writer.state.text_parts, files[0].folder], label_model=None
    )


def compact_meanings(writer: Writer, stored: StoredMeanings, live: Mapping[str, int]) -> None:
    few = len(writer.state.text_parts) <= _MAX_PARTS
    if not live or (few and len(live) >= (1 - _DEAD_SHARE) * len(stored.vectors)):
        return
    _rewrite(writer, stored, live)


def forget_meanings(writer: Writer, contents: Collection[str]) -> None:
    if not contents:
        return
    stored = StoredMeanings(writer.folder, writer.state.text_parts)
    rows = stored.rows()
    live = {content: row for content, row in rows.items() if content not in contents}
    if len(live) < len(rows):
        _rewrite(writer, stored, live, label_model=None)


def _rewrite(writer: Writer, stored: StoredMeanings, live: Mapping[str, int], **state: Any) -> None:
    if not live:
        return writer.add_files([], text_parts=[], **state)
    rows = np.split(np.array(list(live.values())), range(_BLOCK_ROWS, len(live), _BLOCK_ROWS))
    columns = {
        _CONTENTS: [np.array(list(live), "S64")],
        _MEANINGS: (stored.vectors[some] for some in rows),
    }
    files = write_folder(writer.folder, SEGMENTS, columns, len(live))
    return writer.add_files(files, text_parts=[files[0].folder], **state)
