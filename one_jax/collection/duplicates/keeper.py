"""Which of two copies to keep, and why."""

import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
from PIL import Image, JpegImagePlugin

from one_jax.collection.duplicates.files_on_disk import FilesOnDisk
from one_jax.io.images import read_image
from one_jax.pixels.copies import Comparison

# Sizes within this ratio count as equal.
_SAME_SIZE = 1.03
_LOSSLESS = "PNG", "TIFF", "BMP", "PPM"
_SAMPLED_SIDE = 512
_SAME_DETAIL, _ROUNDING = 0.97, 2


def better_copy(disk: FilesOnDisk, first: int, second: int, found: Comparison) -> tuple[int, str]:
    """By resolution, then by being neither padded nor cropped, then by compression."""
    pair = first, second
    raw = [disk.notes(row).format == "RAW" for row in pair]
    if raw[0] != raw[1]:
        return pair[raw[1]], "camera RAW"
    pixels = [
        math.prod(disk.entries[row].size) * (shared if padded else 1)
        for row, shared, padded in zip(pair, found.shared, found.padded, strict=True)
    ]
    if max(pixels) > _SAME_SIZE * min(pixels):
        return pair[pixels[1] > pixels[0]], "highest resolution"
    if found.padded[0] != found.padded[1]:
        return pair[found.padded[0]], "not padded"
    if not found.padded[0] and abs(found.shared[0] - found.shared[1]) > _SAME_SIZE - 1:
        return pair[found.shared[1] < found.shared[0]], "not cropped"
    coarse, fine = sorted(pair, key=lambda r: (_fineness(disk, r), disk.entries[r].stamp.size))
    if disk.notes(coarse).format not in _LOSSLESS and _is_saved_from(disk, fine, coarse):
        return coarse, "the others were saved from it"
    # A file that was crushed once, and then saved at a high quality, only seems fine.
    if _detail(disk, fine) < _SAME_DETAIL * _detail(disk, coarse):
        return coarse, "least compressed"
    return fine, "least compressed"


def plainest_name(disk: FilesOnDisk, row: int) -> tuple[bool, int, int, str]:
    """Orders identical files. Copying adds to a name, as in `IMG (1).jpg`, and renews a date."""
    file = disk.file(row)
    return file.is_symlink(), len(file.name), disk.entries[row].stamp.modified_ns, str(file)


def _fineness(disk: FilesOnDisk, row: int) -> float:
    """About the bits a pixel. A JPEG's comes from its tables, since its tags take room too."""
    if (kind := disk.notes(row).format) in _LOSSLESS:
        return math.inf
    if kind in ("JPEG", "MPO"):
        return 40 / float(np.mean(_jpeg_options(disk.file(row))["qtables"][0]))
    entry = disk.entries[row]
    # Newer formats need about two thirds of a JPEG's bits.
    return (1 if kind == "GIF" else 1.5) * 8 * entry.stamp.size / math.prod(entry.size)


def _detail(disk: FilesOnDisk, row: int) -> float:
    """The share of JPEG's frequencies that no compression has set to zero."""
    grey = _middle(np.asarray(_full_size(disk, row).convert("L"), np.float32))
    down, across = (side // 8 for side in grey.shape)
    blocks = grey[: 8 * down, : 8 * across].reshape(down, 8, across, 8)
    if not blocks.size:
        return 0.0
    kept = np.abs(scipy.fft.dctn(blocks, axes=(1, 3), norm="ortho")) > _ROUNDING
    return float(np.mean(kept))


def _full_size(disk: FilesOnDisk, row: int) -> Image.Image:
    return read_image(disk.file(row), max_pixels=math.inf).image


def _middle(pixels: np.ndarray) -> np.ndarray:
    """A sample that starts on JPEG's grid."""
    top, left = (max(0, side - _SAMPLED_SIDE) // 32 * 16 for side in pixels.shape[:2])
    return pixels[top:, left:][:_SAMPLED_SIDE, :_SAMPLED_SIDE]


def _is_saved_from(disk: FilesOnDisk, fine: int, coarse: int) -> bool:
    """Saving a JPEG again at a higher quality loses a little more, and brings nothing back."""
    found = disk.compare(fine, coarse)
    if found is None or not np.array_equal(found.warp, np.rint(found.warp)):
        return False
    pixels, source = (np.asarray(_full_size(disk, row)) for row in (fine, coarse))
    turn = found.warp[:2, :2].astype(int)
    source = source[:: turn[1].sum(), :: turn[0].sum()].swapaxes(0, int(turn[0, 0] == 0))
    if source.shape != pixels.shape:
        return False
    pixels, source = _middle(pixels), _middle(source)
    if disk.notes(fine).format not in ("JPEG", "MPO"):
        # Decoders round differently, and no more.
        return _gap(pixels, source) < 0.3 and np.abs(pixels.astype(np.int16) - source).max() <= 4
    Image.fromarray(source).save(again := io.BytesIO(), "JPEG", **_jpeg_options(disk.file(fine)))
    return _gap(pixels, np.asarray(Image.open(again))) <= _gap(pixels, source) / 3


def _jpeg_options(file: Path) -> dict[str, Any]:
    with Image.open(file) as image:
        tables, sampling = image.quantization, JpegImagePlugin.get_sampling(image)  # type: ignore[attr-defined]
    return {"qtables": list(tables.values()), "subsampling": sampling}


def _gap(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first.astype(np.int16) - second).mean())
