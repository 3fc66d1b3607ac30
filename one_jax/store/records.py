"""What the catalog's tables hold, as values."""

from typing import Any, NamedTuple

from one_jax.io.folders import Stamp
from one_jax.io.pictures import Place
from one_jax.settings import READING_VERSION
from one_jax.store.values import as_bytes, as_number, as_text

ENTRY_COLUMNS = "path, size, modified_ns, content, width, height, label, taken, reading"


class Entry(NamedTuple):
    """An indexed file, or one of its pictures.

    Attributes:
        path: the number of its root, a slash, and its path within that.
        stamp: the file's, when it was last looked at.
        content: SHA-256.
        size: upright width and height.
        label: typed, or else from the index's source of labels.
        taken: its EXIF date, if it has one.
        reading: the `READING_VERSION` that its rows and its date agree with.
        id: the file's, which lasts while its rows move; 0 until it is stored.
        place: the picture's, in the file.
    """

    path: str
    stamp: Stamp
    content: str
    size: tuple[int, int]
    label: str | None
    taken: str | None = None
    reading: int = READING_VERSION
    id: int = 0
    place: Place = Place()

    def to_fields(self) -> tuple[Any, ...]:
        """Those of `ENTRY_COLUMNS`."""
        stamp = self.stamp.size, as_number(self.stamp.modified_ns)
        content, label = bytes.fromhex(self.content), self.label and as_bytes(self.label)
        return as_bytes(self.path), *stamp, content, *self.size, label, self.taken, self.reading

    @classmethod
    def from_fields(cls, fields: Any) -> "Entry":
        """Those of `ENTRY_COLUMNS`, and the id."""
        path, size, time, content, width, height, label, *rest = fields
        stamp, label = Stamp(size, int(time)), label and as_text(label)
        return cls(as_text(path), stamp, content.hex(), (width, height), label, *rest)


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
