"""Gives each entry what the file's pixels do not: its source's label, and a date besides EXIF's."""

import logging
import posixpath
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

from one_jax.collection.labels.sources import FOLDERS, XMP, folder_label, keyword_label
from one_jax.collection.roots import Roots
from one_jax.io.annotations import Sidecars, embedded_xmp, noted_date, sidecar_xmp
from one_jax.io.folders import Listing
from one_jax.io.xmp import MalformedXmpError
from one_jax.store.records import Entry

log = logging.getLogger(__name__)


@dataclass
class Annotator:
    """A file is read again only if its name or its sidecars have changed.

    Attributes:
        rows: as `sheet_labels` gives them, if the source is a sheet.
        several: the photos whose label was chosen from several keywords.
    """

    roots: Roots
    listing: Listing
    source: str | None
    rows: Mapping[str, tuple[str | None, str | None]] = field(default_factory=dict)
    several: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._sidecars = Sidecars(self.listing.others)

    def unsupported(self) -> dict[str, int]:
        """How many files of each suffix are neither indexed nor their sidecars."""
        read = {own for path in self.listing.images for own in self._sidecars.of(path)}
        others = {path: stamp for path, stamp in self.listing.others.items() if path not in read}
        return dict(Listing(others=others).unsupported.most_common())

    def __call__(self, entry: Entry) -> Entry:
        if self.source != XMP:
            by_folder = self.source == FOLDERS and (folder_label(entry.path), None)
            given, named_as = by_folder or self.rows.get(entry.path, (None, None))
            if (given, named_as) != (entry.given, entry.named_as):
                entry = entry._replace(given=given, named_as=named_as)
            if entry.taken:
                return entry._replace(beside=None) if entry.beside else entry
        if entry.path not in self.listing.images:
            return entry
        sidecars = self._sidecars.of(entry.path)
        stamps = [(posixpath.basename(own), *self.listing.others[own]) for own in sidecars]
        seen = posixpath.basename(entry.path), stamps, self.source == XMP
        beside = 1 + zlib.crc32(ascii(seen).encode())
        return entry if beside == entry.beside else self._read(entry, sidecars, beside)

    def _read(self, entry: Entry, sidecars: list[str], beside: int | None) -> Entry:
        photo, files, packets = self.roots.file(entry.path), map(self.roots.file, sidecars), []
        takeout = []
        for file in *files, photo:
            try:
                if file != photo and file.suffix.lower() == ".json":
                    takeout.append(file)
                else:
                    packets.append(embedded_xmp(file) if file == photo else sidecar_xmp(file))
            except (OSError, MalformedXmpError) as error:
                reason = getattr(error, "strerror", error)
                log.warning("the keywords and date in %s cannot be read: %s", file, reason)
                beside = None
        # What was read before stands, until all can be read again.
        dated = (not beside and entry.dated) or noted_date(photo, packets, takeout)
        if self.source == XMP and beside:
            entry = entry._replace(given=keyword_label(packets, entry))
            first = next((own for own in packets if own.keywords is not None), None)
            if first and not first.label and len(first.keywords or ()) > 1:
                self.several.append(entry.path)
        return entry._replace(dated=None if entry.taken else dated, beside=beside)
