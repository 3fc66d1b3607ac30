"""Splits an image file into its named parts, since a decoder passes over those it does not know."""

import re
from collections.abc import Iterator
from typing import NamedTuple

TRAILER = "trailer"

_JPEG_MARKER = re.compile(rb"\xff([^\x00\x01\xd0-\xd8\xff])")


class Part(NamedTuple):
    name: str
    data: memoryview


def parts(data: bytes, format: str) -> Iterator[Part]:
    """By Pillow's name for the format. What follows the picture is the `TRAILER`."""
    split = {"JPEG": _jpeg, "MPO": _jpeg, "PNG": _png, "WEBP": _riff, "GIF": _gif}
    split |= dict.fromkeys(["HEIF", "AVIF"], _boxes)
    return split[format](memoryview(data)) if format in split else iter(())


def _jpeg(data: memoryview) -> Iterator[Part]:
    at = 2
    while found := _JPEG_MARKER.search(data, at):
        marker, at = found[1][0], found.end()
        if marker == 0xD9:
            yield Part(TRAILER, data[at:])
            return
        end = at + int.from_bytes(data[at : at + 2])
        if marker >= 0xE0:
            yield Part("COM" if marker == 0xFE else f"APP{marker - 0xE0}", data[at + 2 : end])
        at = end


def _png(data: memoryview) -> Iterator[Part]:
    at, name = 8, ""
    while name != "IEND" and at < len(data):
        name, size = _text(data[at + 4 : at + 8]), int.from_bytes(data[at : at + 4])
        yield Part(name, data[at + 8 : at + 8 + size])
        at += size + 12
    yield Part(TRAILER, data[at:])


def _riff(data: memoryview) -> Iterator[Part]:
    at, end = 12, min(len(data), 8 + int.from_bytes(data[4:8], "little"))
    while at < end:
        size = int.from_bytes(data[at + 4 : at + 8], "little")
        yield Part(_text(data[at : at + 4]), data[at + 8 : at + 8 + size])
        at += 8 + size + size % 2
    yield Part(TRAILER, data[at:])


def _boxes(data: memoryview) -> Iterator[Part]:
    at = 0
    while at + 8 <= len(data):
        size, header = int.from_bytes(data[at : at + 4]) or len(data) - at, 8
        if size == 1:
            size, header = int.from_bytes(data[at + 8 : at + 16]), 16
        if not header <= size <= len(data) - at:
            break
        yield Part(_text(data[at + 4 : at + 8]), data[at + header : at + size])
        at += size
    yield Part(TRAILER, data[at:])


def _gif(data: memoryview) -> Iterator[Part]:
    def palette(flags: int) -> int:
        return 3 << (flags & 7) + 1 if flags & 0x80 else 0

    at = 13 + palette(data[10])
    while at < len(data) and data[at] in b"!,":
        label = data[at + 1] if data[at] == ord("!") else None
        at += 11 + palette(data[at + 9]) if label is None else 2
        blocks = []
        while size := data[at]:
            blocks.append(data[at + 1 : at + 1 + size])
            at += size + 1
        at += 1
        if label not in (None, 0xF9):  # A frame, and its delay.
            yield Part("COM" if label == 0xFE else "extension", memoryview(b"".join(blocks)))
    yield Part(TRAILER, data[at + (data[at : at + 1] == b";") :])


def _text(name: memoryview) -> str:
    return str(name, "latin-1")
