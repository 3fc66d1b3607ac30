"""What people and programs have noted of a photo: in its header, in sidecars, and in its name."""

import datetime
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import ExifTags, IptcImagePlugin

from one_jax.io import xmp
from one_jax.io.decoding import exif_tags, open_header
from one_jax.io.xmp import MalformedXmpError, Xmp

_IPTC_KEYWORDS = 2, 25
# Google cuts a longer name short before it adds a copy's number and ".json".
_GOOGLE_LENGTH = 46
_GOOGLE_NAME = re.compile(r"(.*?)(?:-edited|-bearbeitet|-modifié)?(\(\d+\))?(\.[^.]*)?", re.S)
_XMP_DATE = re.compile(r"(\d{4})(?:[-:](\d\d)(?:[-:](\d\d)(?:[T ](\d\d):(\d\d)(?::(\d\d))?)?)?)?")
_NAMED_DATE = re.compile(
    r"(?<!\d)(?P<year>(?:19|20)\d\d)(?P<gap>[-_. ]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d)"
    r"(?:(?:[-_ T]|\sat\s)?(?P<hour>[01]?\d|2[0-3])(?P<colon>[-_.:]?)(?P<minute>[0-5]\d)(?P=colon)"
    r"(?P<second>[0-5]\d)(?:\d{3})?(?:\s?(?P<half>[AP])M)?)?(?!\d)"
)
# A hash, a UUID or a site's number of a photo may hold eight digits that read as a date.
_SERIAL = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=\d*[a-f])[0-9a-f]{16}|^\d+_[0-9a-f]{10}", re.I)
_FIRST_DIGITAL_YEAR = 1990


class Sidecars:
    """Finds a photo's sidecars among some paths, which have `/` between their parts."""

    def __init__(self, paths: Iterable[str]) -> None:
        own = (path for path in paths if path.lower().endswith((".xmp", ".json")))
        self._known = {_folded(path): path for path in own}

    def of(self, photo: str) -> list[str]:
        """The most particular first: `a.jpg.xmp`, then `a.xmp`, then Google Takeout's JSON."""
        if not self._known:
            return []
        folder, _, name = _folded(photo).rpartition("/")
        names = [f"{name}.xmp", f"{os.path.splitext(name)[0]}.xmp", *_takeout_names(name)]
        found = (self._known.get(f"{folder}/{own}".lstrip("/")) for own in names)
        return list(dict.fromkeys(filter(None, found)))


def embedded_xmp(photo: Path) -> Xmp:
    """With the keywords of IPTC or of Windows, if XMP has none. Damaged metadata says nothing."""
    found = Xmp()
    with photo.open("rb") as file, suppress(Exception):  # Parsers raise errors of every kind.
        image: Any = open_header(file, math.inf)
        with suppress(MalformedXmpError):
            if packet := image.info.get("xmp") or image.info.get("XML:com.adobe.xmp"):
                packet = packet.encode() if isinstance(packet, str) else packet
                found = xmp.read_xmp(packet.strip(b"\0 \r\n"))
        if not found.keywords:
            found = found._replace(keywords=_other_keywords(image))
    return found


def sidecar_xmp(sidecar: Path) -> Xmp:
    return xmp.read_xmp(read_sidecar(sidecar))


def read_sidecar(sidecar: Path) -> bytes:
    """No more than shows that it is above the limit."""
    with sidecar.open("rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, xmp.MAX_BYTES) + 1)


def noted_date(photo: Path, packets: Sequence[Xmp], takeout: Sequence[Path]) -> str | None:
    """As `YYYY-MM-DD HH:MM:SS`, by the local clock: XMP's, or else Google's, or else the name's."""
    for text in (own for packet in packets for own in packet.dates):
        if found := _XMP_DATE.match(text):
            parts: list[Any] = [int(p or n) for p, n in zip(found.groups(), "011000", strict=True)]
            with suppress(ValueError):
                return str(datetime.datetime(*parts))
    for file in takeout:
        # Other programs keep JSON beside photos too.
        with suppress(OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
            if seconds := int(json.loads(read_sidecar(file))["photoTakenTime"]["timestamp"]):
                return str(datetime.datetime.fromtimestamp(seconds))
    return date_in_name(photo.stem)


def date_in_name(name: str) -> str | None:
    """Only a date with the year first, since the others are ambiguous.

    >>> date_in_name("IMG-20190706-WA0001"), date_in_name("Screenshot 2019-07-06 at 1.20.30 PM")
    ('2019-07-06 00:00:00', '2019-07-06 13:20:30')
    """
    for found in () if _SERIAL.search(name) else _NAMED_DATE.finditer(name):
        fields = "year", "month", "day", "hour", "minute", "second"
        parts: list[Any] = [int(found[field] or 0) for field in fields]
        if found["half"]:
            parts[3] = parts[3] % 12 + 12 * (found["half"] == "P")
        with suppress(ValueError):
            date = datetime.datetime(*parts)
            is_past = date < datetime.datetime.now() + datetime.timedelta(days=1)
            if is_past and (found["gap"] or date.year >= _FIRST_DIGITAL_YEAR):
                return str(date)
    return None


def _other_keywords(image: Any) -> list[str] | None:
    if values := (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS):
        # IPTC is in UTF-8 if it says so, and in Windows' Latin otherwise.
        declared = (IptcImagePlugin.getiptcinfo(image) or {}).get((1, 90)) == b"\x1b%G"
        texts = values if isinstance(values, list) else [values]
        return [own.decode("utf-8" if declared else "cp1252", "replace").strip() for own in texts]
    if tags := exif_tags(image, False).get(ExifTags.Base.XPKeywords):
        return [own.strip() for own in bytes(tags).decode("utf-16-le").strip("\0").split(";")]
    return None


def _takeout_names(name: str) -> list[str]:
    found = _GOOGLE_NAME.fullmatch(name)
    assert found
    stem, number, suffix = found.groups("")
    forms = (name, ""), (stem + suffix, number), (stem, number)
    return [
        f"{(start + tail)[:length]}{end}.json"
        for start, end in forms
        for tail in (".supplemental-metadata", "")
        for length in (None, _GOOGLE_LENGTH)
    ]


def _folded(path: str) -> str:
    """Only the name, since two folders may differ in case alone."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + unicodedata.normalize("NFC", name).lower()
