"""HEIC and AVIF may name their colours by the numbers of ITU-T H.273, in place of a profile."""

import functools
import struct
from collections.abc import Callable, Iterator
from typing import IO

import numpy as np
from jaxtyping import Float

_D65, _ILLUMINANT_C = (0.3127, 0.329), (0.31, 0.316)
_SRGB = (0.64, 0.33), (0.3, 0.6), (0.15, 0.06), _D65
_NTSC = (0.63, 0.34), (0.31, 0.595), (0.155, 0.07), _D65
_P3 = (0.68, 0.32), (0.265, 0.69), (0.15, 0.06)
# The chromaticities of red, green, blue and white. Any other number is taken for sRGB's.
_PRIMARIES = {
    4: ((0.67, 0.33), (0.21, 0.71), (0.14, 0.08), _ILLUMINANT_C),
    5: ((0.64, 0.33), (0.29, 0.6), (0.15, 0.06), _D65),
    6: _NTSC,
    7: _NTSC,
    8: ((0.681, 0.319), (0.243, 0.692), (0.145, 0.049), _ILLUMINANT_C),
    9: ((0.708, 0.292), (0.17, 0.797), (0.131, 0.046), _D65),
    10: ((1, 0), (0, 1), (0, 0), (1 / 3, 1 / 3)),
    11: (*_P3, (0.314, 0.351)),
    12: (*_P3, _D65),
    22: ((0.63, 0.34), (0.295, 0.605), (0.155, 0.077), _D65),
}
# A profile gives its colours under this white, and Bradford's cone responses adapt them to it.
_D50 = np.array([0.9642, 1, 0.8249])
_CONES = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# In HDR, paper is this bright (ITU-R BT.2408). Light above the knee is pressed into what is left.
_WHITE_NITS, _KNEE = 203, 0.8
_MAX_META_BYTES = 2**24


def _srgb(signal: np.ndarray) -> np.ndarray:
    return np.where(signal <= 0.04045, signal / 12.92, ((signal + 0.055) / 1.055) ** 2.4)


def _perceptual_quantizer(signal: np.ndarray) -> np.ndarray:
    root = signal ** (1 / 78.84375)
    share = (root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)
    return _tone_mapped(10_000 * share ** (1 / 0.1593017578125))


def _hybrid_log_gamma(signal: np.ndarray) -> np.ndarray:
    """On a display of 1,000 nits, with its gamma applied to each channel."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return _tone_mapped(1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2)


def _tone_mapped(nits: np.ndarray) -> np.ndarray:
    light, room = nits / _WHITE_NITS, 1 - _KNEE
    return np.where(light <= _KNEE, light, _KNEE + room * np.tanh((light - _KNEE) / room))


# From a signal to light. Any other number is taken for sRGB's curve, as browsers take video's.
_TRANSFERS: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    4: lambda signal: signal**2.2,
    5: lambda signal: signal**2.8,
    8: lambda signal: signal,
    9: lambda signal: 100 ** (signal - 1) * (signal > 0),
    10: lambda signal: 10 ** (2.5 * (signal - 1)) * (signal > 0),
    16: _perceptual_quantizer,
    17: lambda signal: (signal**2.6 * 52.37 / 48).clip(0, 1),
    18: _hybrid_log_gamma,
}


@functools.lru_cache(32)
def icc_profile(primaries: int, transfer: int, grey: bool) -> bytes | None:
    """The same colours as an ICC profile, or None for sRGB."""
    if primaries not in _PRIMARIES and transfer not in _TRANSFERS:
        return None
    light = _TRANSFERS.get(transfer, _srgb)(np.linspace(0, 1, 256))
    curve = struct.pack(">4s4xI256H", b"curv", 256, *np.rint(light * 65535).astype(int))
    colourants = _colourants(*_PRIMARIES.get(primaries, _SRGB))
    white = _fixed_point(_D50)
    tags = {b"wtpt": b"XYZ \0\0\0\0" + white}
    if grey:
        tags[b"kTRC"] = curve
    else:
        for name, xyz in zip((b"r", b"g", b"b"), colourants.T, strict=True):
            tags |= {name + b"XYZ": b"XYZ \0\0\0\0" + _fixed_point(xyz), name + b"TRC": curve}
    table, end = struct.pack(">I", len(tags)), 132 + 12 * len(tags)
    for name, value in tags.items():
        table, end = table + struct.pack(">4sII", name, end, len(value)), end + len(value)
    kinds = b"mntr" + (b"GRAY" if grey else b"RGB ") + b"XYZ "
    header = struct.pack(">I4xI12s12x4s28x12s48x", end, 0x02100000, kinds, b"acsp", white)
    return b"".join([header, table, *tags.values()])


def _colourants(*chromaticities: tuple[float, float]) -> Float[np.ndarray, "xyz rgb"]:
    xyz = np.array([(x, y, 1 - x - y) for x, y in chromaticities]).T
    primaries, white = xyz[:, :3], xyz[:, 3] / xyz[1, 3]
    adaptation = np.linalg.solve(_CONES, np.diag((_CONES @ _D50) / (_CONES @ white)) @ _CONES)
    return adaptation @ primaries * np.linalg.solve(primaries, white)


def _fixed_point(numbers: np.ndarray) -> bytes:
    return np.rint(numbers * 65536).astype(">i4").tobytes()


def read_nclx(file: IO[bytes]) -> dict[str, int] | None:
    """An AVIF's numbers, which Pillow does not tell, under the names that pillow-heif gives them.

    They are the main picture's: a gain map or a thumbnail has its own.
    """
    file.seek(0)
    meta = dict(_boxes(dict(_boxes(file.read(_MAX_META_BYTES))).get(b"meta", b"")[4:]))
    if not meta.keys() >= {b"pitm", b"iprp"}:
        return None
    main, lists = int.from_bytes(meta[b"pitm"][4:]), dict(_boxes(meta[b"iprp"]))
    properties = dict(enumerate(_boxes(lists.get(b"ipco", b"")), start=1))
    for number in _properties_of(main, lists.get(b"ipma", bytes(8))):
        kind, body = properties.get(number, (b"", b""))
        if kind == b"colr" and body.startswith(b"nclx"):
            primaries, transfer = struct.unpack_from(">HH", body, 4)
            return {"color_primaries": primaries, "transfer_characteristics": transfer}
    return None


def _boxes(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the body of each box of ISO 14496-12."""
    start = 0
    while start + 8 <= len(data):
        (size, kind), header = struct.unpack_from(">I4s", data, start), 8
        if size == 1:
            size, header = int.from_bytes(data[start + 8 : start + 16]), 16
        end = start + size if size >= header else len(data)
        yield kind, data[start + header : end]
        start = end


def _properties_of(item: int, associations: bytes) -> list[int]:
    """The highest bit of each number says only whether the property is essential."""
    id_bytes, width, start = 4 if associations[0] else 2, 2 if associations[3] & 1 else 1, 8
    while (first := start + id_bytes + 1) <= len(associations):
        end = first + width * associations[first - 1]
        if int.from_bytes(associations[start : first - 1]) == item:
            fields = (associations[n : n + width] for n in range(first, end, width))
            return [int.from_bytes(field) % 2 ** (8 * width - 1) for field in fields]
        start = end
    return []
