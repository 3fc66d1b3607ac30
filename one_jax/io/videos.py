"""Decodes a video's frames, upright and with square pixels. It opens nothing but the one file."""

import contextlib
import datetime
import heapq
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Self

import numpy as np
from jaxtyping import UInt8
from PIL import ExifTags, Image

from one_jax.errors import clock, import_extra
from one_jax.io import decoding
from one_jax.io.decoding import Notes, Picture

VIDEO_FORMAT = "VIDEO"
MAX_SECONDS, MAX_PACKETS, MAX_FRAME_PIXELS = 24 * 3600, 10**7, 8192 * 4352
# Times are kept to the millisecond.
_TICK = 0.0006
# A playlist is no container, and a reference within a container has no protocol to be read by.
_CONFINED = {"format_whitelist": "mov,matroska,avi,mpegts", "protocol_whitelist": "none"}
# An MP4's tags that FFmpeg has no name for, and its XMP.
_ALL_TAGS = {"export_all": "1", "export_xmp": "1"}
# Decoding up to a frame this far ahead is about as quick as seeking it.
_SEEK_SECONDS = 4
# After a seek, so many frames may need others that were passed over.
_LEADING_FRAMES = 4
# A share of its frames may be damaged, and it may end so many seconds sooner than it says.
_MOST_DAMAGE, _SHORTFALL = 0.1, 1
# EXIF's orientation, by the signs of the display matrix.
_ORIENTATIONS = {(-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4, (0, 1, 1, 0): 5}
_ORIENTATIONS |= {(0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}
# H.273's BT.2020 and P3, and PQ and HLG. Players show video's other colours as sRGB.
_WIDE_PRIMARIES, _HDR_TRANSFERS = (9, 11, 12), (16, 18)
_DATE_TAGS = "com.apple.quicktime.creationdate", "creation_time", "date"
_FIRST_YEAR = 1971


class Frame(NamedTuple):
    """`time` is in seconds from the video's start, and `decoded` is PyAV's."""

    time: float
    decoded: Any


class Video:
    """For one thread at a time.

    Attributes:
        duration: in seconds.
        taken: its own date, as `Notes.taken`.
        size: upright width and height.
        wide_colours: H.273's numbers of its primaries and its transfer, if they go beyond sRGB.
    """

    def __init__(self, file: IO[bytes], max_pixels: float = math.inf) -> None:
        self._av = av = import_extra("av", extra="videos")
        self._scalers, limit = dict[object, Any](), int(min(max_pixels, MAX_FRAME_PIXELS))
        # A decoder pads a frame, so its own limit is only a backstop for the one below.
        bounded = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}
        # PyAV 19 always keeps a tag's bytes that are no UTF-8, and has dropped this argument.
        is_old = int(av.__version__.partition(".")[0]) < 19
        lossless = {"metadata_errors": "surrogateescape"} if is_old else {}
        file.seek(0)
        try:
            self.container = av.open(file, "r", options=_CONFINED | _ALL_TAGS | bounded, **lossless)
        except (av.FFmpegError, OSError) as error:
            raise OSError(
                "it is no MP4, MOV, MKV, WebM, AVI or MTS video, or is cut short"
            ) from error
        with contextlib.ExitStack() as unless_sound:
            unless_sound.callback(self.container.close)
            self.stream = self._picture_stream(limit)
            codec = self.stream.codec_context
            codec.options, codec.thread_type = bounded, "AUTO"
            self._origin = (self.container.start_time or 0) / av.time_base
            self.duration = self._stated_length() or self.survey()[0]
            _check_length(self.duration, 0)
            first = next(self.frames()).decoded
            self._orientation = _orientation(first)
            is_wide = codec.color_primaries in _WIDE_PRIMARIES or codec.color_trc in _HDR_TRANSFERS
            self.wide_colours = (codec.color_primaries, codec.color_trc) if is_wide else None
            self.size, self.taken = self._upright(self._shown(first)), self._date()
            unless_sound.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def survey(self) -> tuple[float, float, int]:
        """Read it all without decoding, and refuse it if it is endless or cut short.

        Returns where its frames end, the longest that one of them lasts, and their number.
        """
        end = own_end = longest = 0.0
        last, frames = None, 0
        for count, packet in enumerate(self.packets()):
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                start = float(stamp * packet.time_base) - self._origin
                end = max(end, stop := start + float((packet.duration or 0) * packet.time_base))
                if packet.stream is self.stream and not packet.is_discard:
                    frames += 1
                    longest = max(longest, start - (start if last is None else last))
                    own_end, last = max(own_end, stop), max(start, last or start)
            _check_length(end, count)
        if end < (stated := self._stated_length()) - max(_SHORTFALL, longest):
            raise OSError(f"it is cut short at {clock(end)} of {clock(stated)}")
        return own_end, longest, frames

    def packets(self) -> Iterator[Any]:
        """Those of all its streams, from the start."""
        self._seek(0)
        return (packet for packet in self._demuxed() if packet.size)

    def frames(self, start: float = 0, *, quick: bool = False) -> Iterator[Frame]:
        """From the one that shows at `start` on. `quick` leaves out those that no other needs."""
        for lead in 0, 1, 10, start:
            self._seek(start - lead)
            frames = self._decoded(math.inf if quick else start - 0.5)
            shown = next(frames, None)
            # A container may seek by the order of decoding, and so land too late.
            if lead >= start or (shown and shown.time <= start + _TICK):
                break
        if shown is None:
            raise OSError("none of its frames can be decoded")
        for frame in frames:
            if frame.time > start + _TICK:
                yield from (shown, frame)
                yield from frames
                return
            shown = frame
        yield shown

    def at(self, times: Iterable[float]) -> Iterator[Frame]:
        """The frame that shows at each time. It is quickest if they rise."""
        frames: Iterator[Frame] = iter(())
        shown, ahead, last = None, None, math.inf
        for time in times:
            if not shown or time < last or time > max(last, (ahead or shown).time) + _SEEK_SECONDS:
                frames = self.frames(time)
                shown, ahead = next(frames), next(frames, None)
            last = time
            while ahead and ahead.time <= time + _TICK:
                shown, ahead = ahead, next(frames, None)
            yield shown

    def picture(self, frame: Frame, at_least: int | None = None) -> Picture:
        shown = self._shown(frame.decoded)
        scale = min(1, (at_least or math.inf) / min(shown))
        image = Image.fromarray(self.scaled(frame, [own * scale for own in shown], "rgb24"))
        if self.wide_colours:
            names = "color_primaries", "transfer_characteristics"
            image.info["nclx_profile"] = dict(zip(names, self.wide_colours, strict=True))
        notes = Notes(VIDEO_FORMAT, self.taken, length=round(self.duration, 3))
        turn = {ExifTags.Base.Orientation: self._orientation}
        return decoding.finished(image, shown, turn, notes, None)

    def planes(
        self, frame: Frame, size: Iterable[float], format: str = "gray", method: str = "BICUBIC"
    ) -> UInt8[np.ndarray, "... height width"]:
        """Upright, at that width and height, in `gray` or `yuv444p`."""
        pixels = self.scaled(frame, self._upright(tuple(size)), format, method)
        turn = self._orientation
        pixels = pixels.swapaxes(-1, -2) if turn > 4 else pixels
        down, across = (-1 if turn in own else 1 for own in ((3, 4, 7, 8), (2, 3, 6, 7)))
        return np.ascontiguousarray(pixels[..., ::down, ::across])

    def scaled(
        self, frame: Frame, size: Iterable[float], format: str, method: str = "BICUBIC"
    ) -> np.ndarray:
        """As it is stored, not turned."""
        width, height = (max(1, round(side)) for side in size)
        key = format, width, method
        if key not in self._scalers:  # Making one takes longer than using it.
            self._scalers = dict(list(self._scalers.items())[-3:])
            self._scalers[key] = self._av.video.reformatter.VideoReformatter()
        levels = {"dst_color_range": "MPEG"} if format.startswith("yuv") else {}
        scaled = self._scalers[key].reformat(
            frame.decoded, width, height, format, interpolation=method, **levels
        )
        return scaled.to_ndarray()

    def _stated_length(self) -> float:
        seconds, name = (
            (self.container.duration or 0) / self._av.time_base,
            self.container.format.name,
        )
        # An AVI's is worked out from its size, so only its count of frames tells.
        if name == "avi" and self.stream.frames:
            return float(self.stream.frames * self.stream.time_base)
        # Matroska states where it ends.
        return seconds - self._origin if "matroska" in name and seconds > self._origin else seconds

    def _picture_stream(self, limit: int) -> Any:
        cover = self._av.stream.Disposition.attached_pic
        if not (streams := [s for s in self.container.streams.video if cover not in s.disposition]):
            raise OSError("it holds no moving picture")
        pixels = {s: codec.width * codec.height for s in streams if (codec := s.codec_context)}
        if not pixels:
            raise OSError("its codec is unknown")
        if pixels[stream := max(pixels, key=pixels.__getitem__)] > limit:
            raise OSError(f"a frame has more pixels than the limit of {limit / 1e6:.3g} million")
        return stream

    def _seek(self, time: float) -> None:
        offset = int((time + self._origin) / self.stream.time_base) if time > 0 else 0
        # A file that has lost its list of key frames can only go to one that it has read.
        for anywhere in False, True:
            with contextlib.suppress(self._av.FFmpegError):
                return self.container.seek(offset, stream=self.stream, backward=not anywhere)
        return None

    def _demuxed(self, *streams: Any) -> Iterator[Any]:
        # PyAV fails on a stream that appears only in mid-file.
        with contextlib.suppress(self._av.InvalidDataError, self._av.EOFError, IndexError):
            yield from self.container.demux(*streams)

    def _decoded(self, hurry_until: float) -> Iterator[Frame]:
        """In rising time. A damaged packet is passed over, as a player would."""
        last, held, count, failed = -math.inf, None, 0, 0
        for count, frame in enumerate(self._stamped(hurry_until), 1):  # noqa: B007
            if frame is None or frame.time <= last:
                failed += 1
                continue
            if held:  # One that is stamped later than the next belongs before it all the same.
                last = (
                    held.time
                    if held.time < frame.time
                    else round(max(last, 0) / 2 + frame.time / 2, 4)
                )
                yield Frame(max(last, 0.0), held.decoded)
            held = frame
        if held:
            yield Frame(max(held.time, 0.0), held.decoded)
        if failed > max(_MOST_DAMAGE * count, _LEADING_FRAMES):
            raise OSError(f"it is damaged: {failed:,} of its frames cannot be decoded or placed")

    def _stamped(self, hurry_until: float) -> Iterator[Frame | None]:
        codec, tick, stamps = self.stream.codec_context, float(self.stream.time_base), list[int]()
        # An AVI numbers such frames in the order of decoding, and FFmpeg cannot mend that.
        is_unordered = self.container.format.name == "avi" and codec.name in ("h264", "hevc")
        whole = (packet for packet in self._demuxed(self.stream) if packet.size)
        for packet in itertools.chain(whole, [None]):
            if packet and is_unordered:
                heapq.heappush(stamps, packet.dts)
            elif packet and packet.pts is not None:
                early = packet.pts * tick - self._origin < hurry_until
                codec.skip_frame = "NONREF" if early else "DEFAULT"
            try:
                frames = codec.decode(packet)
            except self._av.FFmpegError:
                frames, stamps = [], sorted(stamps)[1:]
                yield None
            for frame in frames:
                stamp = heapq.heappop(stamps) if stamps else frame.pts
                yield None if stamp is None else Frame(round(stamp * tick - self._origin, 3), frame)

    def _shown(self, decoded: Any) -> tuple[int, int]:
        ratio = min(max(self.stream.sample_aspect_ratio or 1, 0.25), 4)
        return max(1, round(decoded.width * ratio)), decoded.height

    def _upright(self, size: Any) -> Any:
        return size[::-1] if self._orientation > 4 else size

    def _date(self) -> str | None:
        """By the clock where it was filmed if that is told, and otherwise by this machine's."""
        tags = {k.lower(): v for k, v in (self.stream.metadata | self.container.metadata).items()}
        for text in filter(None, map(tags.get, _DATE_TAGS)):
            with contextlib.suppress(ValueError, OverflowError, OSError):
                date = datetime.datetime.fromisoformat(text.strip())
                if date.year >= _FIRST_YEAR:
                    date = date.astimezone() if text.endswith("Z") else date
                    return str(date.replace(tzinfo=None, microsecond=0))
        return None


def _check_length(seconds: float, packets: int) -> None:
    if seconds > MAX_SECONDS or packets > MAX_PACKETS:
        limits = f"{MAX_SECONDS // 3600} hours or {MAX_PACKETS / 1e6:g} million packets"
        raise OSError(f"it is longer than the limit of {limits}")


def _orientation(decoded: Any) -> int:
    if (matrix := decoded.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    entries = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]]
    signs: Any = tuple(np.rint(entries / max(np.abs(entries).max(), 1) + np.sign(entries) / 4))
    return _ORIENTATIONS.get(signs, 1)
