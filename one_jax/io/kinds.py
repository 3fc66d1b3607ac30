"""The kinds of file that hold several pictures."""

import os
import re
from collections.abc import Callable, Sequence
from typing import IO, Any, NamedTuple

from one_jax.io.decoding import Pictures, Place
from one_jax.io.documents import pdf_pictures, tiff_pictures

VIDEOS, DOCUMENTS = "videos", "documents"


class Kind(NamedTuple):
    """A kind of file.

    Attributes:
        switch: the setting that lets an index take it.
        suffixes: by which a file is known.
        mark: matches its first bytes, by which it is known without a name.
        pictures: yields those at some places, or else all that are to be indexed. It takes the
            open file, the places, and `read_image`'s `at_least` and `max_pixels`. The first
            picture is the file's cover, and an empty `Place` asks for it.
    """

    switch: str
    suffixes: tuple[str, ...]
    mark: bytes
    pictures: Callable[[IO[bytes], Sequence[Place] | None, int | None, float], Pictures]


def _video_pictures(*arguments: Any) -> Pictures:
    from one_jax.io import keyframes  # It takes SciPy, which a list of files does not wait for.

    return keyframes.video_pictures(*arguments)


VIDEO = Kind(
    VIDEOS,
    (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".mts", ".m2ts"),
    rb"....(ftyp(?!crx)|moov|mdat|wide)|\x1aE\xdf\xa3|RIFF....AVI ",
    _video_pictures,
)
PDF = Kind(DOCUMENTS, (".pdf",), b"%PDF-", pdf_pictures)
# Without its switch, a TIFF is a photo of its first page.
TIFF = Kind(DOCUMENTS, (".tif", ".tiff"), b"(?!)", tiff_pictures)
KINDS = VIDEO, PDF, TIFF


def kind_by_name(path: str | os.PathLike[str]) -> Kind | None:
    suffix = os.path.splitext(path)[1].lower()
    return next((kind for kind in KINDS if suffix in kind.suffixes), None)


def kind_by_mark(head: bytes) -> Kind | None:
    return next((kind for kind in KINDS if re.match(kind.mark, head, re.S)), None)


def needed_switch(path: str | os.PathLike[str]) -> str | None:
    """What an index needs to take a file of that name at all."""
    return kind.switch if (kind := kind_by_name(path)) and kind is not TIFF else None
