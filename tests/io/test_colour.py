"""Colour profiles, deep samples and transparency."""

import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageEnhance

from one_jax.io.images import (
    read_notes,
)
from tests.io.pictures import PHOTO, gap, pixels


def rgb_profile(primaries, gamma):
    """A minimal ICC profile, from the XYZ of its three primaries under D50."""

    def fixed(*numbers):
        return struct.pack(f">{len(numbers)}i", *(round(n * 65536) for n in numbers))

    white, curve = fixed(0.9642, 1, 0.8249), b"curv" + struct.pack(">IIH2x", 0, 1, int(gamma * 256))
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white}
    for letter, primary in zip((b"r", b"g", b"b"), primaries, strict=True):
        tags |= {letter + b"XYZ": b"XYZ \0\0\0\0" + fixed(*primary), letter + b"TRC": curve}
    table, body = struct.pack(">I", len(tags)), b""
    for name, value in tags.items():
        table += name + struct.pack(">II", 132 + 12 * len(tags) + len(body), len(value))
        body += value
    header = struct.pack(">I4xI", 128 + len(table + body), 0x02100000) + b"mntrRGB XYZ "
    return (
        (header.ljust(36, b"\0") + b"acsp").ljust(68, b"\0") + white.ljust(60, b"\0") + table + body
    )


SRGB = np.array([(0.4361, 0.2225, 0.0139), (0.3851, 0.7169, 0.0971), (0.1431, 0.0606, 0.7141)])
PROPHOTO = np.array([(0.7977, 0.288, 0), (0.1352, 0.7119, 0), (0.0313, 0.0001, 0.8249)])
ADOBE = np.array([(0.6097, 0.3111, 0.0195), (0.2053, 0.6257, 0.0609), (0.1492, 0.0632, 0.7446)])


def in_gamut(image, primaries, gamma):
    """The same colours in another space, by the definitions and without a colour engine."""
    values = np.asarray(image) / 255
    linear = np.where(values < 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    wide = (linear @ SRGB @ np.linalg.inv(primaries)).clip(0, 1) ** (1 / gamma)
    converted = Image.fromarray(np.rint(wide * 255).astype(np.uint8))
    converted.info["icc_profile"] = rgb_profile(primaries, gamma)
    return converted


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("space", [(PROPHOTO, 1.8), (ADOBE, 2.2)], ids=["ProPhoto", "Adobe"])
def test_a_colour_profile_is_followed(tmp_path, suffix, space):
    vivid = ImageEnhance.Color(PHOTO).enhance(3)
    wide = in_gamut(vivid, *space)
    wide.save(path := tmp_path / f"a.{suffix}", lossless=True, icc_profile=wide.info["icc_profile"])
    assert gap(pixels(path), vivid) < 1.5 < gap(np.asarray(wide), vivid)
    assert read_notes(path).revised_in == 2


def test_a_profile_that_is_srgb_or_broken_changes_nothing(tmp_path):
    for profile in ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(), b"junk" * 99:
        PHOTO.save(path := tmp_path / "a.png", icc_profile=profile)
        assert gap(pixels(path), PHOTO) == 0
        assert not read_notes(path).revised_in


@pytest.mark.parametrize("channels", [slice(1), slice(3)], ids=["grey", "colour"])
@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [
        *((suffix, "u2", white) for suffix in ("tif", "png") for white in (1023, 4095, 65535)),
        *(("tif", "f4", white) for white in (1, 255)),
        ("tif", "f8", 1),
    ],
)
def test_narrow_and_float_data_fill_the_range(tmp_path, suffix, dtype, white, channels):
    expected = np.asarray(PHOTO)[..., channels]
    values = (expected / 255 * white + (dtype == "u2") / 2).astype(dtype)
    if dtype != "u2":
        values[0, :2] = np.array([[1.02 * white], [np.nan]])
    path = str(tmp_path / f"deep.{suffix}")
    tifffile.imwrite(path, values.squeeze()) if suffix == "tif" else cv2.imwrite(
        path, values[..., ::-1]
    )
    assert gap(pixels(path)[..., channels], expected) < 0.5
    assert read_notes(path).revised_in == (3 if dtype == "f8" else 2 * (white != 65535))


def test_a_dark_picture_that_was_widened_stays_dark(tmp_path):
    dark = np.asarray(PHOTO)[..., 0] // 20
    Image.fromarray(dark * np.uint16(257)).save(tmp_path / "dark.png")
    assert gap(pixels(tmp_path / "dark.png")[..., 0], dark) == 0


def test_a_white_design_on_transparency_stays_visible():
    icon = np.zeros((20, 20, 4), np.uint8)
    icon[5:15, 5:15] = 255
    assert np.unique(pixels(icon)).tolist() == [128, 255]
