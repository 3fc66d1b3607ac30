"""Camera RAW files, as generated DNGs."""

import io

import numpy as np
import pytest
import tifffile
from PIL import ImageOps

from one_jax.io.images import (
    UnreadableImageError,
    read_image,
)
from tests.io.pictures import PHOTO, gap, pixels


def jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=95)
    return file.getvalue()


def save_raw(path, preview, sensor=True, orientation=1):
    """A DNG as cameras write it: a thumbnail, with the sensor's data and a preview under it."""
    scene = np.asarray(PHOTO.resize((600, 400))) / 255
    rows, columns = np.ogrid[:400, :600]
    mosaic = scene[rows, columns, rows % 2 + columns % 2]
    tags = [
        (274, "H", 1, orientation),
        (271, "s", 0, "Maker"),
        (306, "s", 0, "2019:07:06 05:04:03"),
    ]
    layout = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(path) as file:
        version = [(50706, "B", 4, (1, 4, 0, 0))] * sensor
        thumbnail, pages = np.zeros((80, 120, 3), np.uint8), sensor + bool(preview)
        file.write(thumbnail, subfiletype=1, subifds=pages, extratags=tags + version)
        if sensor:
            file.write((mosaic**2.2 * 65535).astype("u2"), photometric="cfa", extratags=layout)
        if preview:
            options = {"shape": (*preview.size[::-1], 3), "dtype": "u1", "compression": "zlib"}
            file.write(iter([jpeg(preview)]), subfiletype=1, rowsperstrip=9999, **options)
    if preview:  # tifffile wants a JPEG encoder even for bytes that are encoded already.
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].pages[-1].tags["Compression"].overwrite(7)
    return path


@pytest.mark.parametrize("known_to_libraw", [True, False])
def test_raw_is_read_through_its_full_size_preview(tmp_path, known_to_libraw):
    preview = ImageOps.invert(PHOTO).resize((600, 400))
    path = save_raw(tmp_path / "shot.NEF", preview, known_to_libraw, orientation=6)
    for source in path, path.read_bytes():
        picture = read_image(source)
        assert gap(picture.image, np.rot90(preview, -1)) < 3
        assert picture.notes[:2] == ("RAW", "2019-07-06 05:04:03")


def test_a_raws_thumbnail_is_never_taken_for_the_photo(tmp_path):
    developed = pixels(save_raw(tmp_path / "a.dng", None))
    assert np.corrcoef(developed.ravel(), np.ravel(PHOTO.resize((600, 400))))[0, 1] > 0.8
    with pytest.raises(UnreadableImageError, match="no full-size preview"):
        read_image(save_raw(tmp_path / "b.nef", PHOTO, sensor=False))
