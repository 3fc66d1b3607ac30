"""A page of a TIFF as tifffile sees it: its tags, and the pixels that libvips cannot decode."""

import io
import itertools
import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
from PIL.ExifTags import IFD, Base

from one_jax.io.decoders import UndecodableError

# Its remarks name no file, and whatever matters is raised.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_MAX_BYTES, _MOST_LISTED = 2**30, 2**15
_TAGS = Base.Orientation, Base.DateTimeOriginal, Base.DateTimeDigitized, Base.DateTime
# TIFF's own numbers.
_MIN_IS_WHITE, _MIN_IS_BLACK, _RGB, _PALETTE, _YCBCR = 0, 1, 2, 3, 6
_UNCOMPRESSED, _LZW, _JPEG, _DEFLATE, _PACKBITS = 1, 5, 7, 8, 32773
_UNSPECIFIED, SIGNED = 0, 2
# No compressed data ends in so many zeros, even with padding.
_UNFILLED = bytes(1024)


class Page:
    def __init__(self, page: Any) -> None:
        self._page = page
        self.size: tuple[int, int] = page.imagewidth, page.imagelength
        self._bits = int(np.max(page.bitspersample))
        # Without the tag, tifffile would take the page for a negative.
        usual = _RGB if page.samplesperpixel > 2 else _MIN_IS_BLACK
        self._photometric = page.tags.valueof(Base.PhotometricInterpretation, usual)
        # Its range must be found before it is inverted, since 12-bit data is black at 4095.
        has_range = self._bits > 8 or page.sampleformat == SIGNED
        self.is_negative: bool = self._photometric == _MIN_IS_WHITE and has_range
        # libvips misreads half floats, and 64-bit values, which are NumPy's default.
        self._is_odd_width = self._bits == 64 or page.dtype == np.float16
        self.needs_rewriting: bool = self.is_negative or self._is_odd_width
        # Reading 2 mistook the range of signed and 32-bit integers, and the bytes of these floats.
        swapped = page.dtype == np.float32 and page.parent.byteorder == ">"
        self.was_misread: bool = swapped or page.dtype in (np.int8, np.int16, np.int32, np.uint32)
        self.was_misread |= _UNSPECIFIED in page.extrasamples  # It took them for transparency.
        segments = zip(page.dataoffsets, page.databytecounts, strict=False)
        self.end: int = max(map(sum, segments), default=0)
        self.is_compressed: bool = page.compression not in (_UNCOMPRESSED, _PACKBITS)

    def visible(self, values: np.ndarray) -> np.ndarray:
        """Without the channels that are neither colour nor transparency, such as infrared."""
        extras, channels = self._page.extrasamples, range(values.shape[2])
        if _UNSPECIFIED not in extras:
            return values
        alphas = [channels[n] for n in range(-len(extras), 0) if extras[n] != _UNSPECIFIED]
        others = [channel for channel in channels if channel not in alphas]
        return values[..., others[: 3 if len(others) > 2 else 1] + alphas[:1]]

    def tags(self) -> dict[int, Any]:
        """Those of its orientation and dates."""
        own = self._page.tags
        shot = exif if isinstance(exif := own.valueof(IFD.Exif), dict) else {}
        found = {tag: shot.get(tag.name) or own.valueof(tag) for tag in _TAGS}
        return {tag: value for tag, value in found.items() if isinstance(value, int | str)}

    def rewritten(self) -> IO[bytes]:
        """As a plain, uncompressed TIFF, and still a negative if it `is_negative`."""
        import tifffile

        page, photometric = self._page, self._photometric
        values = self._values()
        if photometric == _PALETTE:
            values, photometric = page.colormap.T[values[..., 0].astype(np.intp)], _RGB
        elif self._bits < 8:
            values = values.astype(np.uint8) * (255 // (2**self._bits - 1))
        elif self._is_odd_width:
            values = values.astype(np.float32)
        if photometric == _YCBCR and page.compression == _JPEG:  # Its decoder gives RGB.
            photometric = _RGB
        tifffile.imwrite(
            plain := io.BytesIO(),
            values[..., 0] if values.shape[2] == 1 else values,
            photometric=_MIN_IS_BLACK if self.is_negative else photometric,
            planarconfig="contig",
            extrasamples=page.extrasamples or None,
            iccprofile=page.iccprofile,
            rowsperstrip=64,
        )
        return plain

    def _values(self) -> np.ndarray:
        """`[height, width, channels]`."""
        page = self._page
        # What these decode to is counted, since their older writers overstate a strip's length,
        # and tifffile fills up a short one with black.
        counted = page.compression in (_UNCOMPRESSED, _LZW, _DEFLATE, _PACKBITS)
        short = self.end > page.parent.filehandle.size
        if short and not counted:
            raise UndecodableError("the file is cut short")
        if page.nbytes > _MAX_BYTES:
            raise UndecodableError(
                "it is damaged, or of a kind that is read only up to a gigabyte of pixels; "
                "save it with deflate compression and at most 32 bits a value"
            )
        planes, _, *rest = page.shaped
        try:
            if counted:
                self._count_rows()
            values = page.asarray().reshape(planes, *rest)
        except (OSError, MemoryError, ImportError):  # These say nothing of the file's bytes.
            raise
        except Exception as error:  # Each codec has errors of its own.
            reason = "the file is cut short" if short else f"its pixels cannot be decoded ({error})"
            raise UndecodableError(reason) from error
        return np.moveaxis(values, 0, -1).reshape(*rest[:2], -1)

    def _count_rows(self) -> None:
        """Of each strip or tile."""
        import tifffile

        page, (width, height) = self._page, self.size
        columns, rows = page.tilewidth or width, page.tilelength or page.rowsperstrip
        across, down = math.ceil(width / columns), math.ceil(height / rows)
        bits = np.broadcast_to(page.bitspersample, page.shaped[-1]).sum()
        decompress = tifffile.TIFF.DECOMPRESSORS[page.compression]
        segments = page.parent.filehandle.read_segments(page.dataoffsets, page.databytecounts)
        for data, number in segments:
            wanted = min(rows, height - number // across % down * rows)
            # A sparse file leaves out its empty tiles, and says so.
            if data is not None and len(decompress(data)) < wanted * math.ceil(columns * bits / 8):
                raise ValueError("some rows are missing")


def refuse_unfilled(file: IO[bytes]) -> None:
    """A copy that was interrupted may end in zeros, which libtiff would decode as pixels."""

    def zeros_before(end: int) -> bool:
        file.seek(max(end - len(_UNFILLED), 0))
        return file.read(len(_UNFILLED)) == _UNFILLED

    file.seek(0)
    if file.read(4) in MAGIC and zeros_before(file.seek(0, os.SEEK_END)):
        with pages(file) as own:
            if any(page.is_compressed and zeros_before(page.end) for page in own):
                raise UndecodableError("the file is cut short, and filled up with zeros")


def page_numbers(file: IO[bytes]) -> list[int]:
    """Which of its pictures are pages, and not thumbnails, masks or the levels of a pyramid."""
    import tifffile

    numbers = [0]
    file.seek(0)
    # If this cannot list them, the first is still for the decoders to judge.
    with suppress(Exception), tifffile.TiffFile(file, name="picture") as document:
        for number, page in enumerate(itertools.islice(document.pages, 1, _MOST_LISTED), 1):
            numbers += [] if page.aspage().is_reduced or page.aspage().is_mask else [number]
    return numbers


@contextmanager
def pages(file: IO[bytes]) -> Iterator[Iterator[Page]]:
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="picture") as document:
        if not document.pages:
            raise UndecodableError("the file is cut short, or has no page")
        yield (Page(page.aspage()) for page in document.pages)
