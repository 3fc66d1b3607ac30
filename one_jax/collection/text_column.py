"""Gives each indexed picture its meaning, which words can be compared with."""

import logging
import time

import numpy as np

from one_jax.backbone_specs import SIGLIP
from one_jax.collection import limits
from one_jax.collection.roots import Roots
from one_jax.collection.sharing import WorkQueue
from one_jax.progress import track
from one_jax.store.meanings import StoredMeanings, add_meanings, compact_meanings
from one_jax.store.writer import Writer

log = logging.getLogger(__name__)


def announce_download(weights: str | None) -> None:
    from one_jax.io.weights import cached_file

    if weights is None and not cached_file(str(SIGLIP.repository)):
        log.warning("words need %s from Hugging Face: 1.5 GB, downloaded once", SIGLIP.repository)


def fill_text_column(writer: Writer, roots: Roots, queue: WorkQueue, progress: bool) -> int:
    """Returns how many pictures were described. An offline one waits for a later run."""
    entries = writer.catalog.entries().values()
    known = StoredMeanings(writer.folder, writer.state.text_parts).rows()
    online = (entry for entry in entries if not roots.is_offline(entry.path))
    wanted = {entry.content: entry.path for entry in online if entry.content not in known}
    added = _describe(writer, roots, wanted, queue, progress) if wanted else 0
    stored = StoredMeanings(writer.folder, writer.state.text_parts)
    rows = stored.rows()
    compact_meanings(
        writer, stored, {e.content: rows[e.content] for e in entries if e.content in rows}
    )
    return added


def _describe(
    writer: Writer, roots: Roots, wanted: dict[str, str], queue: WorkQueue, progress: bool
) -> int:
    from one_jax.collection.describers import MeaningDescriber

    describer = MeaningDescriber(writer.state)
    if writer.state.text_hash is None:
        writer.edit(text_hash=describer.backbone.fingerprint)
    results = queue.describe(describer, writer.state, list(map(roots.file, wanted.values())))
    shown = track(results, len(wanted), "describing for words", show=progress)
    pending: dict[str, np.ndarray] = {}
    added, committed = 0, time.monotonic()
    for number, ((content, path), result) in enumerate(zip(wanted.items(), shown, strict=True), 1):
        if isinstance(result, dict):
            pending[content] = result["meaning"]
        else:
            log.warning("words cannot find %s: %s", roots.printed(path), result.reason)
        due = number == len(wanted) or time.monotonic() - committed > limits.COMMIT_SECONDS
        if pending and due:
            add_meanings(writer, list(pending), np.array(list(pending.values())))
            added, pending, committed = added + len(pending), {}, time.monotonic()
    return added
