"""What the catalog's tables hold, as values."""

from typing import Any, NamedTuple

from one_jax.io.decoding import Place
from one_jax.io.folders import Stamp
from one_jax.settings import READING_VERSION
from one_jax.store.values import as_bytes, as_number, as_text

# An update writes these. The rest are the id, and what `history.relabel` works out.
FILE_COLUMNS = "path, size, modified_ns, content, width, height, given, taken, reading"
FILE_COLUMNS += ", named_as, dated, beside, length"
ENTRY_COLUMNS = f"{FILE_COLUMNS}, id, label, origin"


class Entry(NamedTuple):
    """An indexed file, or one of its pictures.

    Attributes:
        path: the number of its root, a slash, and its path within that.
        stamp: the file's, when it was last looked at.
        content: SHA-256.
        size: upright width and height.
        given: the label that the index's source of labels gives it.
        taken: its EXIF date, if it has one.
        reading: the `READING_VERSION` that its rows and its date agree with.
        named_as: the path that a CSV knows it by, if it has been renamed since.
        dated: a date from its XMP, a sidecar or its name, if it has none in EXIF.
        beside: a checksum of its name and its sidecars' stamps, when those were last read.
        length: a video's seconds, or the pages of a PDF or a TIFF.
        id: the file's, which lasts while its rows move; 0 until it is stored.
        label: typed, or else `given` and perhaps merged, or else predicted.
        origin: of the label: `TYPED`, `PREDICTED` or None.
        place: the picture's, in the file.
    """

    path: str
    stamp: Stamp
    content: str
    size: tuple[int, int]
    given: str | None
    taken: str | None = None
    reading: int = READING_VERSION
    named_as: str | None = None
    dated: str | None = None
    beside: int | None = None
    length: float | None = None
    id: int = 0
    label: str | None = None
    origin: str | None = None
    place: Place = Place()

    def to_fields(self) -> tuple[Any, ...]:
        """Those of `FILE_COLUMNS`."""
        stamp = self.stamp.size, as_number(self.stamp.modified_ns)
        given, named_as = (text and as_bytes(text) for text in (self.given, self.named_as))
        file = as_bytes(self.path), *stamp, bytes.fromhex(self.content), *self.size
        noted = named_as, self.dated, self.beside, self.length
        return *file, given, self.taken, self.reading, *noted

    @classmethod
    def from_fields(cls, fields: Any) -> "Entry":
        """Those of `ENTRY_COLUMNS`."""
        path, size, time, content, width, height, *rest = fields
        file = as_text(path), Stamp(size, int(time)), content.hex(), (width, height)
        texts: list[Any] = [as_text(own) if type(own) is bytes else own for own in rest]
        return cls(*file, *texts)


class Segment(NamedTuple):
    """Immutable columns of one family. `live` of its `rows` still belong to a picture."""

    id: int
    folder: str
    family: str
    rows: int
    live: int
    columns: frozenset[str]
    bytes: int


class StoredFile(NamedTuple):
    """`family` is None for a model's. `stamp` is how the file stood when it was last checked."""

    folder: str
    name: str
    bytes: int
    sha256: str
    family: str | None
    stamp: str | None
