"""Colours that are named by numbers. The matrices and curves here are the standards' own."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from one_jax.io.images import read_image
from one_jax.io.nclx import read_nclx
from tests.io.pictures import PHOTO, gap

VIVID = ImageEnhance.Color(PHOTO).enhance(2)
# From linear sRGB: to Display P3, and to BT.2020 as ITU-R BT.2087 has it.
MATRICES = {
    1: np.eye(3),
    12: np.array([[0.8225, 0.1775, 0], [0.0332, 0.9668, 0], [0.0171, 0.0724, 0.9105]]),
    9: np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.088, 0.8956]]),
}


def pq(light):
    power = (light * 203 / 10_000) ** (2610 / 16384)
    return ((3424 / 4096 + 2413 / 128 * power) / (1 + 2392 / 128 * power)) ** (2523 / 32)


def hlg(light):
    scene = 12 * (light * 0.203) ** (1 / 1.2)
    bright = 0.17883277 * np.log(np.maximum(scene, 1) - 0.28466892) + 0.55991073
    return np.where(scene <= 1, scene**0.5 / 2, bright)


CURVES = {
    13: lambda light: np.where(
        light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055
    ),
    16: pq,
    18: hlg,
}


def in_space(image, primaries, transfer):
    values = np.asarray(image.convert("RGB")) / 255
    light = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    signal = CURVES[transfer](light @ MATRICES[primaries].T)
    return Image.fromarray(np.rint(255 * signal).astype(np.uint8)).convert(image.mode)


def saved(image, kind, primaries, transfer, **options):
    file, numbers = io.BytesIO(), struct.pack(">HH", primaries, transfer)
    if kind == "HEIF":
        options |= {"color_primaries": primaries, "transfer_characteristics": transfer}
        options |= {"matrix_coefficients": 6, "full_range_flag": 1}
        image.save(file, kind, quality=100, chroma=444, **options)
        return file.getvalue()
    image.save(file, kind, quality=100, subsampling="4:4:4", **options)
    before, mark, after = file.getvalue().partition(b"colrnclx")
    return before + mark + numbers + after[4:]


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
@pytest.mark.parametrize("space", [(12, 13), (9, 13), (9, 16), (9, 18)], ids=str)
def test_the_named_colours_are_followed(kind, space):
    stored = in_space(VIVID, *space)
    picture = read_image(saved(stored, kind, *space))
    assert gap(picture.image, VIVID) < 2.5 < gap(stored, VIVID) / 2
    assert picture.notes.revised_in == 3


def test_grey_follows_its_curve():
    grey = PHOTO.convert("L")
    assert gap(read_image(saved(in_space(grey, 1, 16), "HEIF", 1, 16)).image.convert("L"), grey) < 2


@pytest.mark.parametrize("kind", ["HEIF", "AVIF"])
@pytest.mark.parametrize("space", [(1, 13), (1, 1), (2, 2)], ids=str)
def test_srgb_and_unnamed_colours_stay_as_they_are(kind, space):
    picture = read_image(file := saved(VIVID, kind, *space))
    assert (gap(picture.image, Image.open(io.BytesIO(file))), picture.notes.revised_in) == (0, 0)


def test_the_numbers_are_the_main_pictures_and_not_a_gain_maps():
    def box(kind, *parts):
        return struct.pack(">I4s", 8 + sum(map(len, parts)), kind) + b"".join(parts)

    colours = (box(b"colr", b"nclx", struct.pack(">HHHB", *n, 6, 128)) for n in ((1, 8), (12, 13)))
    associations = box(b"ipma", struct.pack(">4xI", 2), b"\0\1\1\x01", b"\0\2\1\x82")
    properties = box(b"iprp", box(b"ipco", *colours), associations)
    file = box(b"ftyp", b"avif") + box(b"meta", bytes(4), box(b"pitm", bytes(5), b"\2"), properties)
    assert read_nclx(io.BytesIO(file)) == {"color_primaries": 12, "transfer_characteristics": 13}
