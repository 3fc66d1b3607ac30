"""Reads a photo's keywords and date from XMP, and writes a label among the keywords."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lxml import etree

MAX_BYTES = 2**25

_SPACES = {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    # Says which keyword is the label, and whether a later export may take it out again.
    "onejax": "urn:one-jax:xmp:1/",
}
_DATES = "exif:DateTimeOriginal", "photoshop:DateCreated", "xmp:CreateDate"
_OWN = "onejax:Label", "onejax:Predicted", "onejax:Added", "onejax:Source"
_BLANK = '<x:xmpmeta xmlns:x="{x}">\n <rdf:RDF xmlns:rdf="{rdf}">\n </rdf:RDF>\n</x:xmpmeta>'


class MalformedXmpError(ValueError):
    pass


class Xmp(NamedTuple):
    """What a packet says. `keywords` is None if it has no such list, not even an empty one.

    Attributes:
        dates: as written, the likeliest to be that of the shot first.
        label: the keyword that an export wrote, if it is still there.
        predicted: whether no person had confirmed that one.
        source: the keyword that the exporting index had read as its label.
    """

    keywords: list[str] | None = None
    dates: Sequence[str] = ()
    label: str | None = None
    predicted: bool = False
    source: str | None = None


def read_xmp(packet: bytes) -> Xmp:
    rdf = _rdf(packet)
    keywords = [_text(item) for item in _keywords(rdf)] if _property(rdf, "dc:subject") else None
    label = _value(rdf, "onejax:Label")
    return Xmp(
        keywords and list(filter(None, keywords)),
        list(filter(None, (_value(rdf, name) for name in _DATES))),
        label if label in (keywords or ()) else None,
        _value(rdf, "onejax:Predicted") == "True",
        _value(rdf, "onejax:Source"),
    )


def with_label(
    packet: bytes | None,
    label: str | None,
    predicted: bool = False,
    hidden: Sequence[str] = (),
    source: str | None = None,
) -> bytes | None:
    """The packet, or a new one, with this label in place of an earlier one. None if it has it.

    A sidecar's keywords hide the photo's other ones, so a new list starts with the `hidden`.
    """
    rdf = _rdf(_BLANK.format(**_SPACES).encode() if packet is None else packet)
    old, present = _value(rdf, "onejax:Label"), list(map(_text, _keywords(rdf)))
    was_predicted, was_added = (_value(rdf, name) == "True" for name in _OWN[1:3])
    is_marked = was_predicted == (predicted and was_added)
    if old == label and (not label or (label in present and is_marked)):
        return None
    if was_added:
        for item in [own for own in _keywords(rdf) if _text(own) == old]:
            item.getparent().remove(item)
        # A list that was made for the label would hide keywords that the photo gains later.
        emptied = "rdf:Description[@onejax:Label]/dc:subject[not(*/*)]"
        for subject in rdf.xpath(emptied, namespaces=_SPACES):
            subject.getparent().remove(subject)
    for name in _OWN:
        for description in rdf.xpath("rdf:Description", namespaces=_SPACES):
            description.attrib.pop(_tag(name), None)
            for element in description.findall(_tag(name)):
                description.remove(element)
    for hollow in rdf.xpath("rdf:Description[not(*) and count(@*) < 2]", namespaces=_SPACES):
        if set(hollow.attrib) <= {_tag("rdf:about")}:
            rdf.remove(hollow)
    if label:
        _add(rdf, label, predicted, hidden, source)
    return bytes(etree.tostring(rdf.getroottree(), encoding="utf-8")) + b"\n"


def _add(rdf: Any, label: str, predicted: bool, hidden: Sequence[str], source: str | None) -> None:
    about = rdf.xpath("string(rdf:Description/@rdf:about)", namespaces=_SPACES)
    own_spaces = {prefix: _SPACES[prefix] for prefix in ("dc", "onejax")}
    own = etree.SubElement(rdf, _tag("rdf:Description"), {_tag("rdf:about"): about}, own_spaces)
    own.tail = "\n "
    lists = rdf.xpath("rdf:Description/dc:subject/*", namespaces=_SPACES)
    if lists:
        bag, new = lists[0], []
    elif _property(rdf, "dc:subject"):
        raise MalformedXmpError("its keywords are not a list")
    else:
        subject = etree.SubElement(own, _tag("dc:subject"))
        bag, new = etree.SubElement(subject, _tag("rdf:Bag")), list(hidden)
    added = label not in [*map(_text, _keywords(rdf)), *new]
    for keyword in new + [label] * added:
        etree.SubElement(bag, _tag("rdf:li")).text = keyword
    for name, value in zip(_OWN, (label, predicted and added, added, source), strict=True):
        if value is not None:
            own.set(_tag(name), str(value))


def _rdf(packet: bytes) -> Any:
    if len(packet) > MAX_BYTES:
        raise MalformedXmpError(f"it is above the limit of {MAX_BYTES >> 20} MB")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, strip_cdata=False)
    try:
        root = etree.fromstring(packet, parser)
    except etree.XMLSyntaxError as error:
        raise MalformedXmpError(f"it is not well-formed XML: {error.msg}") from error
    if (rdf := next(root.iter(_tag("rdf:RDF")), None)) is None:
        raise MalformedXmpError("it holds no XMP")
    return rdf


def _property(rdf: Any, name: str) -> list[Any]:
    """One may be written as an attribute or as an element."""
    return list(rdf.xpath(f"rdf:Description/@{name} | rdf:Description/{name}", namespaces=_SPACES))


def _value(rdf: Any, name: str) -> str | None:
    return next(map(_text, _property(rdf, name)), None)


def _keywords(rdf: Any) -> list[Any]:
    items = rdf.xpath("rdf:Description/dc:subject/*/rdf:li", namespaces=_SPACES)
    return items or [own for own in _property(rdf, "dc:subject") if _text(own)]


def _text(node: Any) -> str:
    return str(node if isinstance(node, str) else node.text or "").strip()


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_SPACES[prefix]}}}{local}"
