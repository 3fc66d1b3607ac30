"""Camera RAW files, through the full-size JPEG that the camera put in them."""

import io
import re
from contextlib import suppress
from typing import Any

from PIL import ExifTags, Image

RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dcr", ".dng", ".erf", ".iiq", ".k25", ".kdc"}
    | {".mef", ".mos", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".sr2"}
    | {".srf", ".srw", ".x3f", ".gpr", ".fff"}
)
# A preview this wide will do, whatever the sensor's size. One no wider than a thumbnail never will.
_AMPLE_SIDE, _THUMBNAIL_SIDE = 1024, 256
_ORIENTATION_OF_FLIP = {3: 3, 5: 8, 6: 6}
_JPEG_START = re.compile(rb"\xff\xd8\xff[\xdb\xe0-\xef\xc4\xfe]")
_JPEG_HEADER_BYTES = 2**18


def is_raw_tiff(image: Image.Image) -> bool:
    """Most RAW files are TIFFs whose first page is only a thumbnail."""
    tags = getattr(image, "tag_v2", {})
    thumbnail = tags.get(ExifTags.Base.NewSubfileType, 0) & 1 and ExifTags.Base.SubIFDs in tags
    return bool(thumbnail or ExifTags.Base.DNGVersion in tags)


def open_raw(data: bytes) -> tuple[Image.Image, Image.Exif]:
    """The picture and its tags. Without a good preview, the sensor's data is developed."""
    import rawpy

    tags = Image.Exif()
    with suppress(Exception):  # Not every maker's file is a TIFF.
        tags.load(data)
    try:
        raw = rawpy.imread(io.BytesIO(data))
    except rawpy.LibRawError:
        # LibRaw does not know the newest cameras, but their previews are ordinary JPEGs.
        preview = _largest_jpeg(data)
        if preview is None or max(preview.size) <= _THUMBNAIL_SIDE:
            raise OSError(
                "it is no RAW file that LibRaw knows, and has no full-size preview"
            ) from None
        return preview, tags or preview.getexif()
    with raw:
        orientation = _ORIENTATION_OF_FLIP.get(raw.sizes.flip, 1)
        wanted = min(_AMPLE_SIDE, max(raw.sizes.width, raw.sizes.height) // 2)
        preview = None
        with suppress(rawpy.LibRawError, OSError):
            found: Any = raw.extract_thumb()
            packed = found.format == rawpy.ThumbFormat.JPEG
            preview = Image.open(io.BytesIO(found.data)) if packed else Image.fromarray(found.data)
        if preview is None or max(preview.size) < max(wanted, _THUMBNAIL_SIDE + 1):
            halved = wanted == _AMPLE_SIDE
            developed = raw.postprocess(half_size=halved, use_camera_wb=True, user_flip=0)
            preview = Image.fromarray(developed)
    tags = tags or preview.getexif()
    tags[ExifTags.Base.Orientation] = orientation
    return preview, tags


def _largest_jpeg(data: bytes) -> Image.Image | None:
    areas = {}
    for start in (found.start() for found in _JPEG_START.finditer(data)):
        with suppress(Exception):  # The sensor's data holds these bytes by chance, too.
            header = Image.open(io.BytesIO(data[start:][:_JPEG_HEADER_BYTES]), formats=["JPEG"])
            areas[start] = header.width * header.height * (header.mode == "RGB")
    for start in sorted(areas, key=areas.__getitem__, reverse=True):
        with suppress(Exception):
            trial, preview = (Image.open(io.BytesIO(data[start:]), formats=["JPEG"]) for _ in "12")
            trial.draft(None, (1, 1))
            trial.load()
            return preview
    return None
