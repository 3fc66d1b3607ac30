"""What a file holds besides its pixels, as facts that another file may hold too.

What only says how the pixels are stored is listed here, and left out. Anything else is a fact,
known or not, so a part that cannot be understood keeps its file from being a spare.
"""

import hashlib
import math
import numbers
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

from PIL import ExifTags, Image, ImageSequence, IptcImagePlugin, UnidentifiedImageError

from one_jax.io import tiff
from one_jax.io.containers import TRAILER, Part, parts
from one_jax.io.decoding import open_header

DATE, PLACE, CAPTION, KEYWORDS = "date", "place", "caption", "keywords"
CREDIT, RATING, CAMERA, OTHER = "credit", "rating", "camera settings", "other metadata"
VIDEO, UNREAD = "video", "data that cannot be compared"

_Tag, _Ifd = ExifTags.Base, ExifTags.IFD
# Sizes, layouts, colour spaces, pointers, versions, and the program that saved it.
_STORAGE_TAGS = {254, 255, 256, 257, 258, 259, 262, 263, 266, 273, 274, 277, 278, 279, 280, 281}
_STORAGE_TAGS |= {282, 283, 284, 292, 293, 296, 297, 301, 305, 317, 318, 319, 320, 322, 323, 324}
_STORAGE_TAGS |= {325, 338, 339, 340, 341, 347, 513, 514, 529, 530, 531, 532, 11, 34665, 34675}
_STORAGE_TAGS |= {34853, 36864, 37121, 37122, 40960, 40961, 40962, 40963, 40965, 42240, 59932}
_STORAGE_TAGS |= {59933, 20752, 20753, 20754, 769, 771}
_STORAGE_PARTS = {"IHDR", "PLTE", "IDAT", "IEND", "tRNS", "gAMA", "cHRM", "sRGB", "iCCP", "sBIT"}
_STORAGE_PARTS |= {"bKGD", "pHYs", "tIME", "hIST", "acTL", "fcTL", "fdAT", "iDOT", "vpAg", "orNT"}
_STORAGE_PARTS |= {"VP8 ", "VP8L", "VP8X", "ALPH", "ANIM", "ANMF", "ICCP", "ftyp", "mdat", "free"}
# Pillow hands these on.
_DECODED_PARTS = {"eXIf", "tEXt", "zTXt", "iTXt", "EXIF", "XMP "}
_JPEG_STORAGE = re.compile(rb"JFIF\0|JFXX\0|ICC_PROFILE\0|MPF\0|Adobe(?!_)|Ducky.{0,12}\Z", re.S)
_GIF_STORAGE = b"NETSCAPE2.0", b"ICCRGBG1012", b"ImageMagick"
_XMP_MARK = b"http://ns.adobe.com/xap/1.0/\0"
_STORAGE_TEXTS = re.compile(r"software|date:\w+|jpeg:.*|xml:com\.adobe\.xmp", re.I)
_STORAGE_PROPERTIES = re.compile(
    r"/xap/1.0/(mm/(?!\}(PreservedFileName|Versions))|sType/)|gimp\.org|\}(about|parseType|xmptk|lang|CreatorTool|format"
    r"|MetadataDate|ColorMode|ICCProfile|LegacyIPTCDigest|NativeDigest|Orientation|ColorSpace"
    r"|Pixel[XY]Dimension|Image(Width|Length)|[XY]Resolution|ResolutionUnit|ExifVersion)$"
)
_PROGRAMS_REMARK = re.compile(
    r"CREATOR: gd-jpeg .*|Lavc[\d.]+|Created with GIMP|File written by Adobe Photoshop.*"
    r'|\{"shape": \[[\d, ]+\]\}',
    re.S,
)
_TOPICS = {
    PLACE: "gps|city|countr|state$|location|province|geo",
    DATE: "date|offsettime|subsectime|creation time",
    KEYWORDS: "keywords|subject$",
    CAPTION: "description|caption|title|headline|comment",
    RATING: "rating|label$",
    CREDIT: "artist|author|creator|copyright|rights|credit|by-line",
    VIDEO: "motionphoto|microvideo",
}
_IPTC_NAMES = {5: "title", 25: "keywords", 55: "date", 60: "date's time", 80: "by-line"}
_IPTC_NAMES |= {90: "city", 95: "state", 101: "country", 105: "headline", 116: "copyright"}
_IPTC_NAMES |= {120: "caption"}
# Resolution, printing, guides, thumbnails, versions, and IPTC, which is read field by field.
_STORAGE_RESOURCES = {1005, 1010, 1011, 1013, 1016, 1024, 1026, 1028, 1030, 1032, 1033, 1036, 1037}
_STORAGE_RESOURCES |= {
    1039,
    1041,
    1044,
    1049,
    1050,
    1054,
    1057,
    1061,
    1062,
    1064,
    1082,
    1083,
    10000,
}
# Layers, thumbnails of RAW data and further channels are not decoded.
_TIFF_EXTRAS = _Tag.SubIFDs, 37724
_HEIF_EXTRAS = re.compile(rb"tmap|aux:|hevc:2015:auxid:[^1]|auxiliary:depth|uri ")
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"


class Fact(NamedTuple):
    """`what` is its kind, in a user's words. Two files hold one fact if all three fields agree."""

    what: str
    key: Hashable
    value: Hashable


def digest(data: Any) -> str:
    return hashlib.sha256(data).hexdigest()


def read_facts(file: IO[bytes], format: str) -> set[Fact]:
    """Of a picture that has been decoded as that `Notes.format`."""
    file.seek(0)
    data = file.read()
    try:
        found = set(_facts(file, data, format))
    except Exception:  # Parsers raise errors of every kind on damaged metadata.
        return {Fact(UNREAD, None, digest(data))}
    # Editors set the time of the last change, which is a date of note only if there is no other.
    dates = [fact for fact in found if fact.key in ("DateTimeOriginal", "DateTimeDigitized")]
    changed = "DateTime", "OffsetTime", "SubsecTime", "ModifyDate"
    return {f for f in found if f.value not in ("", ()) and not (dates and f.key in changed)}


def _facts(file: IO[bytes], data: bytes, format: str) -> Iterator[Fact]:
    if format in ("JXL", "JPEG2000") or (format == "PPM" and re.match(rb"[\sP\d]*#", data)):
        yield Fact(UNREAD, None, digest(data))
        return
    try:
        image: Any = open_header(file, math.inf)
    except UnidentifiedImageError:  # A TIFF that Pillow has no mode for.
        file.seek(0)
        (tags := Image.Exif()).load_from_fp(file)
        yield from _of_exif(tags, data)
        return
    for part in parts(data, format):
        yield from _of_part(part, data)
    for page in ImageSequence.Iterator(image) if format == "TIFF" else [image]:
        yield from _of_exif(page.getexif(), data)
    for key, text in getattr(image, "text", {}).items():
        # ImageMagick repeats the EXIF as texts.
        if not _STORAGE_TEXTS.fullmatch(key) and not (key[:5] == "exif:" and image.getexif()):
            yield named_fact(key, text)
    if format not in ("JPEG", "MPO", "TIFF"):
        yield from _of_xmp(image.info.get("xmp"))
    resources = image.info.get("photoshop", {})
    yield from (Fact(OTHER, n, digest(resources[n])) for n in resources.keys() - _STORAGE_RESOURCES)
    if format in ("GIF", "PNG", "WEBP", "AVIF") and getattr(image, "is_animated", False):
        image.load()  # The later frames' durations are compared with their pixels.
        yield Fact("timing", None, (image.info.get("duration"), image.info.get("loop")))
    for (record, number), values in (IptcImagePlugin.getiptcinfo(image) or {}).items():
        # The others say how these are encoded.
        if record == 2 and number:
            name = _IPTC_NAMES.get(number, f"IPTC {number}")
            yield from (
                named_fact(name, v) for v in (values if isinstance(values, list) else [values])
            )


def _of_part(part: Part, data: bytes) -> Iterator[Fact]:
    name, head = part.name, bytes(part.data[:64])
    if name == "meta":
        # Depth maps and gain maps lie among the pixels, so only the whole file can be compared.
        if _HEIF_EXTRAS.search(part.data):
            yield Fact("depth or gain map", None, digest(data))
    elif name == "COM":
        yield named_fact("comment", bytes(part.data))
    elif name == "APP1" and head.startswith(_XMP_MARK):
        yield from _of_xmp(bytes(part.data[len(_XMP_MARK) :]))
    elif name == TRAILER or name == "mpvd":
        if rest := bytes(part.data).strip(b"\0\xff \r\n"):
            pictures = head.lstrip(b"\0").startswith(b"\xff\xd8")
            what = VIDEO if b"ftyp" in rest else "further pictures" if pictures else "added data"
            yield Fact(what, None, digest(rest))
    elif not (
        name in _STORAGE_PARTS | _DECODED_PARTS
        or (name.startswith("APP") and _JPEG_STORAGE.match(head))
        or (name, head[:5]) == ("APP1", b"Exif\0")
        or (name == "APP13" and head.startswith(b"Photoshop 3.0\0"))
        or (name == "extension" and head.startswith(_GIF_STORAGE))
    ):
        yield Fact(OTHER, name, digest(part.data))


def _of_exif(tags: Image.Exif, data: bytes) -> Iterator[Fact]:
    for number, value in tags.get_ifd(_Ifd.GPSInfo).items():
        if number:  # The first is a version.
            yield Fact(PLACE, number, _plain(value))
    # An alpha channel is compared as pixels.
    extra = _plain(tags.get(_Tag.ExtraSamples, ()))
    if any(tag in tags for tag in _TIFF_EXTRAS) or extra not in ((), 1, 2):
        yield Fact("layers or channels", None, digest(data))
    # In a TIFF, the next list of tags is that of the next page.
    thumbnails = {} if data.startswith(tiff.MAGIC) else tags.get_ifd(_Ifd.IFD1)
    for ifd, usual in (tags, OTHER), (tags.get_ifd(_Ifd.Exif), CAMERA), (thumbnails, OTHER):
        for number, value in ifd.items():
            if number == _Tag.XMLPacket:
                yield from _of_xmp(value)
            elif number == _Tag.MakerNote:
                yield Fact(CAMERA, number, digest(value))
            elif number not in _STORAGE_TAGS:
                name = ExifTags.TAGS.get(number, str(number))
                yield named_fact(name, value, CAMERA if name in ("Make", "Model") else usual)


def _of_xmp(packet: bytes | str | None) -> Iterator[Fact]:
    def leaves(element: ElementTree.Element, path: tuple[str, ...]) -> Iterator[Fact]:
        own = path if element.tag.startswith((_RDF, "{adobe:ns:meta/}")) else (*path, element.tag)
        values = [((*own, name), text) for name, text in element.attrib.items()]
        for names, text in (*values, (own, element.text or "")):
            if names and text.strip() and not any(map(_STORAGE_PROPERTIES.search, names)):
                fact = named_fact("/".join(name.rpartition("}")[2] for name in names), text)
                # In a structure, such as a face and its name, the order pairs the fields.
                seen[names] += 1
                yield fact._replace(key=(names, seen[names])) if len(names) > 1 else fact
        for child in element:
            yield from leaves(child, own)

    seen = Counter[Hashable]()
    if packet and (text := packet.strip(b"\0 \r\n") if isinstance(packet, bytes) else packet):
        yield from leaves(ElementTree.fromstring(text), ())


def named_fact(name: str, value: Any, usual: str = OTHER) -> Fact:
    """A caption or a keyword is the same fact in whichever standard it is written."""
    what = next((what for what, words in _TOPICS.items() if re.search(words, name, re.I)), usual)
    plain = _plain(value)
    if isinstance(plain, str) and _PROGRAMS_REMARK.fullmatch(plain):
        plain = ""
    return Fact(what, None if what in (CAPTION, KEYWORDS) else name, plain)


def _plain(value: Any) -> Hashable:
    """Programs that copy a tag write its fractions and its padding in their own ways."""
    if isinstance(value, bytes):
        value = value.removeprefix(b"ASCII\0\0\0").decode("utf-8", "surrogateescape")
    if isinstance(value, str):
        return value.strip("\0 \t\r\n")
    if isinstance(value, numbers.Real):
        return value if isinstance(value, int) else f"{float(value):.8g}"
    if isinstance(value, tuple | list):
        return _plain(value[0]) if len(value) == 1 else tuple(map(_plain, value))
    return repr(value)
