"""Brings decoded pixels to 8-bit sRGB: their range, their colour profile, their transparency."""

import functools
import io

import numpy as np
from PIL import Image, ImageCms, ImageStat

from one_jax.io import nclx

WHITE, GREY = (255, 255, 255), (128, 128, 128)

# Sensors of 10, 12 and 14 bits leave the rest of a 16-bit file's range empty.
_INTEGER_WHITES = 255, 1023, 4095, 16383, 65535
# Floats may pass white by this factor, as after sharpening, and a few pixels by any.
_OVERSHOOT, _BULK = 1.5, 99.5
_SAMPLED_VALUES = 2**20
# Values that take up less than this share of their range would hardly show in eight bits.
_NARROW = 1 / 16
# A profile that moves no colour by more than this many levels is sRGB under another name.
_SAME_COLOUR = 3
_NEARLY_WHITE = 225
_GAMUT_SIDE, _NOTICED_SHARE = 512, 1e-4


def as_eight_bits(values: np.ndarray) -> tuple[np.ndarray, int]:
    """`[height, width, channels]` of any type as uint8, and its `Notes.revised_in`."""
    if values.dtype == np.uint8:
        return values, 0
    colours = 1 if values.shape[2] < 3 else 3
    black, white = _value_range(values[..., :colours])
    revised_in = 0 if (black, white, values.dtype.kind) == (0, 65535, "u") else 2
    if narrow := _narrow_range(values[..., :colours], white - black):
        (black, white), revised_in = narrow, 3
    scaled = np.empty((*values.shape[:2], min(values.shape[2], colours + 1)), np.uint8)
    for channel in range(scaled.shape[2]):
        if channel == colours:
            black, white = 0, _value_range(values[..., channel])[1]
        plane = np.nan_to_num(values[..., channel].astype(np.float32)).clip(black, white)
        scaled[..., channel] = np.rint((plane - black) * (255 / (white - black)))
    return scaled, revised_in


def inverted(image: Image.Image) -> Image.Image:
    """Its transparency stays as it is."""
    return image.point([n if band == "A" else 255 - n for band in image.mode for n in range(256)])


def in_srgb(image: Image.Image) -> Image.Image:
    """RGB or RGBA, by the picture's profile if it has one."""
    profile, mode = _profile(image), _colour_mode(image)
    translucent = image.convert("RGBA") if image.has_transparency_data else None
    if not (transform := _transform(profile, mode)):
        return translucent or image.convert("RGB")
    converted = transform.apply((translucent or image).convert(mode))
    if translucent:
        converted.putalpha(translucent.getchannel("A"))
    return converted


def has_own_colours(image: Image.Image) -> bool:
    """Whether its profile is other than sRGB. The pixels are not read."""
    return _transform(_profile(image), _colour_mode(image)) is not None


def beyond_srgb(image: Image.Image) -> bool:
    """Whether some of its colours are lost in sRGB, so that they do not survive the way back."""
    if not (transform := _transform(profile := _profile(image), mode := _colour_mode(image))):
        return False
    if mode != "RGB" or not profile:
        return False
    # Reduced, since the noise of compression strays beyond sRGB too.
    image.thumbnail(
        (side := min(_GAMUT_SIDE, max(image.size) // 8 + 1), side), Image.Resampling.BOX
    )
    own = image.convert("RGB")
    srgb, intent = ImageCms.createProfile("sRGB"), ImageCms.Intent.RELATIVE_COLORIMETRIC
    back = ImageCms.profileToProfile(transform.apply(own), srgb, io.BytesIO(profile), intent)
    gaps = np.abs(np.asarray(back, int) - np.asarray(own)).max(axis=2)
    return bool((gaps > 2 * _SAME_COLOUR).mean() > _NOTICED_SHARE)


def colour_space(image: Image.Image) -> bytes:
    """Equal for profiles that differ only in their names."""
    if not (transform := _transform(_profile(image), mode := _colour_mode(image))):
        return b""
    return (np.asarray(transform.apply(_trial(mode))) // 4).tobytes()


def backdrop_for(translucent: Image.Image) -> tuple[int, int, int]:
    """White, unless a white design would vanish on it."""
    alpha = translucent.getchannel("A")
    visible = alpha.point(lambda value: 255 * (value > 32))
    shown = ImageStat.Stat(translucent.convert("L"), visible).h
    # A page or a screenshot with rounded corners is mostly opaque, and shows well on white.
    cut_out = ImageStat.Stat(alpha).mean[0] < 0.95 * 255
    return GREY if cut_out and 2 * sum(shown[_NEARLY_WHITE:256]) > sum(shown[:256]) else WHITE


def flattened(translucent: Image.Image, backdrop: tuple[int, int, int]) -> Image.Image:
    opaque = Image.new("RGB", translucent.size, backdrop)
    opaque.paste(translucent, mask=translucent)
    return opaque


def _value_range(values: np.ndarray) -> tuple[float, float]:
    """Files state no black and white, so these are the first usual ones that hold the values."""
    if not (sample := _sample(values)).size:
        return 0, 1
    lowest, highest = np.percentile(sample, (100 - _BULK, _BULK)).tolist()
    if values.dtype.kind != "f":
        highest = float(values.max())
        if highest > 255 and _was_widened(sample):
            return 0, 65535
    if lowest < -0.25 * abs(highest):  # Measurements, such as heights, and no photograph.
        return lowest, max(highest, lowest + 1e-6)
    if values.dtype.kind == "f" and highest < 16:
        return 0, 1 if highest <= _OVERSHOOT else highest
    slack = 1.1 if values.dtype.kind == "f" else 1
    white = next((white for white in _INTEGER_WHITES if highest <= white * slack), highest)
    return 0, white if values.dtype.kind == "f" else min(white, np.iinfo(values.dtype).max)


def _narrow_range(values: np.ndarray, span: float) -> tuple[float, float] | None:
    """Of measurements, such as heat. The extremes may be hot pixels, or stand for no data."""
    if not (sample := _sample(values)).size or _was_widened(sample):
        return None
    sample = sample.astype(np.float32)
    for own in sample, sample[(sample > sample.min()) & (sample < sample.max())]:
        if own.size and 0 < np.ptp(own) < _NARROW * span:
            return float(own.min()), float(own.max())
    return None


def _was_widened(sample: np.ndarray) -> bool:
    """Eight bits that were widened to sixteen fill the range, however dark they are."""
    return bool(sample.dtype.kind == "u" and sample.max() <= 65535 and not (sample % 257).any())


def _sample(values: np.ndarray) -> np.ndarray:
    rows = values[:: max(1, values.size // _SAMPLED_VALUES)]
    return rows[np.isfinite(rows)]


def _profile(image: Image.Image) -> bytes | None:
    if (profile := image.info.get("icc_profile")) or not (named := image.info.get("nclx_profile")):
        return profile
    numbers = named["color_primaries"], named["transfer_characteristics"]
    return nclx.icc_profile(*numbers, grey=_colour_mode(image) == "L")


def _colour_mode(image: Image.Image) -> str:
    if image.mode == "CMYK":
        return "CMYK"
    return "L" if image.mode.startswith(("L", "1", "I", "F")) and image.mode != "LAB" else "RGB"


@functools.lru_cache(32)
def _transform(profile: bytes | None, mode: str) -> ImageCms.ImageCmsTransform | None:
    if not profile:
        return None
    intent = ImageCms.Intent.RELATIVE_COLORIMETRIC
    # Without its cache, a transform can be shared by threads.
    flags = ImageCms.Flags.BLACKPOINTCOMPENSATION | ImageCms.Flags.NOCACHE
    try:
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, mode, "RGB", intent, flags)
    except ImageCms.PyCMSError:  # A viewer too shows the pixels beside a broken profile.
        return None
    trial = _trial(mode)
    moved = np.asarray(transform.apply(trial), int) - np.asarray(trial.convert("RGB"))
    return transform if np.abs(moved).max() > _SAME_COLOUR else None


def _trial(mode: str) -> Image.Image:
    noise = np.random.default_rng(0).integers(32, 224, 64 * len(mode), np.uint8)
    return Image.frombytes(mode, (8, 8), noise.tobytes())
