"""What a video holds besides its pictures: tags, chapters, further tracks and sound."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from one_jax.io.metadata import OTHER, Fact, named_fact
from one_jax.io.videos import Video

SOUND_RATE = 48_000
# These say how it is stored, and by which program.
_STORAGE_TAGS = re.compile(
    r"(major_brand|minor_version|compatible_brands|encoder|software|handler_name|vendor_id"
    r"|duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?"
)
_STORAGE_BOXES = {b"ftyp", b"mdat", b"free", b"skip", b"wide", b"moof", b"mfra", b"sidx", b"styp"}
_STORAGE_BOXES |= {
    b"mvhd",
    b"udta",
    b"meta",
    b"mvex",
    b"iods",
    b"tkhd",
    b"edts",
    b"mdia",
    b"tref",
    b"tapt",
}
_STORAGE_SIDE_DATA = {"DISPLAYMATRIX", "SEI_UNREGISTERED", "PANSCAN", "AFD", "GOP_TIMECODE"}
_MAX_BOXES = 10**6


class Track(NamedTuple):
    """One stream's packets, by their SHA-256 and size.

    `stream` is its number in the file, and it starts `delay` seconds after the picture.
    """

    stream: int
    digest: str
    bytes: int
    delay: float


class Contents(NamedTuple):
    """Of a video.

    Attributes:
        facts: as for a photo.
        picture: the track that is shown.
        sounds: each with its number of channels, and whether it is lossless.
        colours: bits a value, and the share of the pixels that have a colour of their own.
    """

    facts: set[Fact]
    picture: Track
    sounds: list[tuple[Track, int, bool]]
    colours: tuple[int, float]


def read_contents(video: Video, file: IO[bytes]) -> Contents:
    container, hashes, sizes = (
        video.container,
        defaultdict[int, Any](hashlib.sha256),
        Counter[int](),
    )
    starts: dict[Any, float] = {}
    for packet in video.packets():
        stream, time = packet.stream, float((packet.pts or 0) * packet.time_base)
        hashes[stream.index].update(packet)
        sizes[stream.index] += packet.size
        if not packet.is_discard:
            starts[stream] = min(time, starts.get(stream, time))
        if stream.type == "subtitle":
            hashes[stream.index].update(
                b"%.2f %.2f" % (time, (packet.duration or 0) * packet.time_base)
            )
    tracks = {
        own: Track(
            own.index,
            hashes[own.index].hexdigest(),
            sizes[own.index],
            starts.get(own, 0) - starts.get(video.stream, 0),
        )
        for own in container.streams
    }
    sounds = {
        own: (tracks[own], decoder.channels, decoder.codec.lossless)
        for own in container.streams.audio
        if (decoder := own.codec_context)
    }
    facts = set(_tags(container.metadata)).union(*(_tags(own.metadata) for own in tracks))
    for stream in tracks.keys() - sounds.keys() - {video.stream}:
        what = "subtitles" if stream.type == "subtitle" else "a further track"
        facts.add(Fact(what, getattr(stream, "data", None), tracks[stream].digest))
    for own in container.chapters():
        start = round(own["start"] * own["time_base"], 1)
        facts.add(Fact("chapters", start, own["metadata"].get("title")))
    first = next(video.frames()).decoded
    # Such as HDR's settings, captions, and the marks of stereo or 360-degree video.
    # Some releases of PyAV list the data, and others their types.
    kinds = {getattr(own, "type", own).name for own in first.side_data} - _STORAGE_SIDE_DATA
    facts |= {Fact(OTHER, kind, None) for kind in kinds}
    if video.wide_colours:
        facts.add(Fact("wide colours", None, video.wide_colours))
    if any(own.is_alpha for own in first.format.components):
        facts.add(Fact("transparency", None, tracks[video.stream].digest))
    if "mov" in container.format.name:
        facts.update(_unknown_boxes(file, 0, file.seek(0, os.SEEK_END)))
    layout = first.format
    colours = layout.components[0].bits, layout.chroma_width(64) * layout.chroma_height(64) / 64**2
    return Contents(facts, tracks[video.stream], list(sounds.values()), colours)


def sound(
    video: Video, stream: int, channels: int
) -> Iterator[Float[np.ndarray, "channels samples"]]:
    """A second at a time, in stereo unless more `channels` are asked for."""
    import av

    layout = "stereo" if channels <= 2 else video.container.streams[stream].codec_context.layout
    resampler = av.AudioResampler("fltp", layout, SOUND_RATE, SOUND_RATE)
    for packet in (own for own in video.packets() if own.stream.index == stream):
        yield from (
            own.to_ndarray() for frame in packet.decode() for own in resampler.resample(frame)
        )
    yield from (own.to_ndarray() for own in resampler.resample(None))


def _tags(tags: dict[str, str]) -> Iterator[Fact]:
    for name, value in tags.items():
        if value not in ("", "und") and not _STORAGE_TAGS.fullmatch(name := name.lower()):
            yield named_fact(name.removesuffix("-eng").replace("_", " "), value)


def _unknown_boxes(file: IO[bytes], start: int, end: int) -> Iterator[Fact]:
    """FFmpeg passes over those in which cameras and editors keep their own notes."""
    for _ in range(_MAX_BOXES):
        if start >= end:
            return
        file.seek(start)
        head = file.read(16)
        size, kind = int.from_bytes(head[:4]), head[4:8]
        size = int.from_bytes(head[8:]) if size == 1 else size
        stop = start + size if 8 <= size <= end - start else end
        if kind in (b"moov", b"trak"):
            yield from _unknown_boxes(file, start + 8, stop)
        elif kind not in _STORAGE_BOXES:
            file.seek(start)
            digest = hashlib.sha256()
            for at in range(start, stop, 2**20):
                digest.update(file.read(min(2**20, stop - at)))
            yield Fact(OTHER, kind, digest.hexdigest())
        start = stop
    yield Fact(OTHER, None, object())
