"""Warns of what an update did to the labels that a person may not expect."""

import logging
from collections.abc import Sequence

from one_jax.collection.labels.names import warn_of_case
from one_jax.collection.labels.sources import XMP
from one_jax.collection.updating.annotator import Annotator
from one_jax.errors import counted
from one_jax.store.catalog import Catalog
from one_jax.store.history import Merges, waiting_labels
from one_jax.store.records import Entry

log = logging.getLogger(__name__)


class LabelReport:
    """It is made before the update changes anything."""

    def __init__(self, catalog: Catalog, annotator: Annotator) -> None:
        self.catalog, self.annotator = catalog, annotator
        self.classes, self.waiting = catalog.classes(), waiting_labels(catalog)

    def explain_merges(
        self,
        edited: dict[str, Entry],
        entries: dict[str, Entry],
        wanted: Sequence[str],
        labels_given: bool,
    ) -> None:
        """A source that has just been given or changed may name a class that has been merged."""
        merges, source = Merges(self.catalog, self.annotator.source), self.annotator.source
        names = {entry.given for old, entry in edited.items() if entry.given != entries[old].given}
        rows = self.annotator.rows
        names |= {rows[path][0] for path in (rows if labels_given else wanted) if path in rows}
        elsewhere = merges.of_other_sources()
        for name in sorted(filter(None, names)):
            if (merged := merges.of_source(name)) != name:
                log.warning("%r in %s is stored as %r, since it was merged", name, source, merged)
            elif name in elsewhere and name not in self.classes:
                log.warning(
                    "%r is a class again; it was merged into %r before the labels came from %s",
                    *(name, elsewhere[name], source),
                )

    def explain_renames(self, edited: dict[str, Entry], entries: dict[str, Entry]) -> None:
        lost = [
            old for old, e in edited.items() if e.path != old and entries[old].given and not e.given
        ]
        if lost and self.annotator.source == XMP:
            log.warning(
                "%s left a sidecar behind when renamed, such as %s, and lost its label; "
                "rename the sidecar too",
                *(counted(len(lost), "photo"), self.annotator.roots.last_named(lost[0])),
            )

    def conclude(self) -> int:
        """Returns how many labels wait for their pictures."""
        warn_of_case(self.catalog.classes(), self.classes)
        if several := self.annotator.several:
            some, first = counted(len(several), "photo"), self.annotator.roots.printed(several[0])
            log.warning("the first of several keywords labels %s, such as %s", some, first)
        waiting = waiting_labels(self.catalog)
        if new := sorted(set(waiting) - set(self.waiting), key=str):
            (path, label, _), some = new[0], counted(len(new), "typed label")
            log.warning(
                "no picture was found for %s, such as %r of %s; each is kept, and returns with "
                "its picture. If a photo was edited and not recognised, label it anew",
                *(some, label, self.annotator.roots.last_named(path)),
            )
        return len(waiting)
