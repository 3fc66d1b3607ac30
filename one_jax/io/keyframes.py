"""Chooses the frames that stand for a video: a new one whenever the picture has changed."""

import functools
from collections.abc import Iterator, Sequence
from typing import IO

import cv2
import numpy as np
import scipy.fft
from jaxtyping import Float

from one_jax.io.decoding import Pictures, Place
from one_jax.io.videos import Frame, Video

MAX_KEYFRAMES = 20_000
_SIDE, _BLOCK, _SLACK = 96, 12, 2
# Detail is what lies between a slight blur and a strong one.
_BLURS = 0.8, 4
_LOOKED_AT_EVERY, _LEAST_GAP = 0.1, 0.2
# So many seconds after a kept frame, so much of the picture must be new for the next one.
_SECONDS, _NEW_SHARES = (0.2, 0.6, 1.5, 4), (0.8, 0.5, 0.3, 0.2)
# In a still picture a small change counts, once it covers this many blocks.
_FEW_BLOCKS = 3
# In levels: of the detail that is noise, and of a change of colour or light that is a new picture.
_NOISE, _NEW_COLOUR = 1.5, 24
# A block is new if this share of its detail is found nowhere near its place in the kept frame.
_UNEXPLAINED = 0.35
# Where the cover is sought, as shares of the length, since a video may be blank at any of them.
_COVER_PLACES = 0.5, 0.3, 0.7, 0.1, 0.9, 0.5


def video_pictures(
    file: IO[bytes], places: Sequence[Place] | None, at_least: int | None, max_pixels: float
) -> Pictures:
    """Those at some places, or else its cover and then its other keyframes."""
    with Video(file, max_pixels) as video:
        frames = keyframes(video)
        if places is not None:
            times = [_cover(video).time if own.time is None else own.time for own in places]
            frames = video.at(times)
        for frame in frames:
            yield Place(frame.time), video.picture(frame, at_least)


class _Glance:
    """What is compared of a frame: its colours, and its detail in a small square."""

    def __init__(self, video: Video, frame: Frame) -> None:
        pixels = video.scaled(frame, (_SIDE, _SIDE), "rgb24").astype(np.float32)
        self.time, self.colour = frame.time, pixels.mean(axis=(0, 1))
        grey = pixels.mean(axis=2)
        self.detail = np.subtract(*(cv2.GaussianBlur(grey, (0, 0), own) for own in _BLURS))
        self.energies = _by_block(self.detail**2)
        self.is_blank = bool(self.energies.max() < _NOISE**2 and np.ptp(pixels[..., 1]) < 16)

    @functools.cached_property
    def spectrum(self) -> np.ndarray:
        return scipy.fft.rfft2(self.detail, (_SIDE * 3 // 2,) * 2)


def keyframes(video: Video) -> Iterator[Frame]:
    """Its cover, and then the others in their order. A blank frame is none."""
    end, longest, _ = video.survey()
    video.duration = end or video.duration  # Its sound may last longer.
    yield (cover := _cover(video))
    # Of frames that each last long, as slides do, none may be left out.
    frames, gap = video.frames(quick=longest < 0.2), max(_LEAST_GAP, end / MAX_KEYFRAMES)
    middle: _Glance | None = _Glance(video, cover)
    kept, looked = None, -np.inf
    for frame in frames:
        if middle and frame.time >= middle.time:
            kept, middle = middle, None
        is_early = kept and frame.time < kept.time + gap
        if is_early or frame.time < looked + _LOOKED_AT_EVERY - 0.01:
            continue
        glance, looked = _Glance(video, frame), frame.time
        if not glance.is_blank and (not kept or _has_changed(glance, kept)):
            kept = glance
            yield frame


def _cover(video: Video) -> Frame:
    for frame in video.at(share * video.duration for share in _COVER_PLACES):
        if not _Glance(video, frame).is_blank:
            break
    return frame


def _has_changed(new: _Glance, kept: _Glance) -> bool:
    waited = new.time - kept.time
    if waited >= _SECONDS[1] and np.abs(new.colour - kept.colour).max() > _NEW_COLOUR:
        return True
    allowed = _UNEXPLAINED * new.energies + _NOISE**2
    textured = int(np.count_nonzero(new.energies > _NOISE**2))
    needed = float(np.interp(waited, _SECONDS, _NEW_SHARES)) * textured
    in_place = _by_block((new.detail - kept.detail) ** 2)
    moved = np.count_nonzero(in_place > allowed)
    if waited >= _SECONDS[2] and moved < allowed.size / 2:
        needed = 0
    if moved < (needed := max(needed, _FEW_BLOCKS)):
        return False
    return bool(np.count_nonzero(np.minimum(in_place, _residuals(new, kept)) > allowed) >= needed)


def _residuals(new: _Glance, kept: _Glance) -> Float[np.ndarray, "blocks blocks"]:
    """What is left of each block after a pan, a fade, and a slight move of its own."""
    products = scipy.fft.irfft2(new.spectrum * kept.spectrum.conj())
    size = len(products)
    down, across = (np.array(divmod(products.argmax(), size)) + size // 2) % size - size // 2
    gain = np.sqrt((new.energies.sum() + 1) / (kept.energies.sum() + 1)).clip(0.5, 2)
    padded, span = np.pad(gain * kept.detail, size // 2 + _SLACK), _SIDE + 2 * _SLACK
    near = padded[size // 2 - down :, size // 2 - across :][:span, :span]
    shifted = np.lib.stride_tricks.sliding_window_view(near, (_SIDE, _SIDE))
    return _by_block((shifted - new.detail) ** 2).min(axis=(0, 1))


def _by_block(values: np.ndarray) -> np.ndarray:
    means = np.eye(_SIDE // _BLOCK, dtype=np.float32).repeat(_BLOCK, axis=1) / _BLOCK
    return means @ values @ means.T
