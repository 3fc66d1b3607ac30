"""Whether one video has all the sound of another."""

import itertools
from collections.abc import Iterator

import numpy as np

from one_jax.io.tracks import SOUND_RATE, Contents, sound
from one_jax.io.videos import Video

# An encoder may start so many samples early or late, and pad its end with so many.
_SHIFT, _PADDING = SOUND_RATE // 8, SOUND_RATE // 16
# Encoders keep the wave's shape below this many hertz. Above it, only its power counts.
_WINDOWS, _EXACT_HERTZ, _BANDS = 4, 3000, 24
# Re-encoding leaves less than this share of a window's power. Less than the next is silence.
_RESIDUAL, _SILENT = 0.1, 1e-6
# A track that has far more bytes holds more, unless it is a nearly exact copy.
_MORE_BYTES, _EXACT_RESIDUAL, _FAR_MORE_BYTES = 1.2, 0.015, 2.5
# In seconds, by which two sounds may start apart.
_IN_STEP = 0.1


def holds_sound(kept: Video, kept_contents: Contents, video: Video, contents: Contents) -> bool:
    tracks = itertools.zip_longest(contents.sounds, kept_contents.sounds[: len(contents.sounds)])
    for (track, channels, is_lossless), other in tracks:
        theirs: Iterator[np.ndarray] = iter(())
        if other and abs(other[0].delay - track.delay) <= _IN_STEP:
            if other[0].digest == track.digest:
                continue
            # Mono is compared as stereo, so it holds no true stereo.
            is_as_wide = max(channels, 2) == max(other[1], 2) or channels <= 2
            is_as_fine = other[2] or not (
                is_lossless or track.bytes > _FAR_MORE_BYTES * other[0].bytes
            )
            theirs = sound(kept, other[0].stream, channels) if is_as_wide and is_as_fine else theirs
        is_larger = bool(other) and track.bytes > _MORE_BYTES * other[0].bytes
        if not _is_within(sound(video, track.stream, channels), theirs, is_larger):
            return False
    return True


def _is_within(own: Iterator[np.ndarray], other: Iterator[np.ndarray], exactly: bool) -> bool:
    """Whatever is not silent must be in the other, at about its time and up to its pitch."""
    bands, residuals = np.zeros((2, _BANDS)), 0.0
    for second, theirs in _aligned(own, other):
        spectra = [_spectra(samples) for samples in (second, theirs, second - theirs)]
        power, residual = (spectra[n][:, : _EXACT_HERTZ // _WINDOWS].sum(axis=1) for n in (0, 2))
        residual *= power > _SILENT
        if (residual > _RESIDUAL * power + _SILENT).any():
            return False
        bands += np.reshape(spectra[:2], (2, len(power), _BANDS, -1)).sum(axis=(1, 3))
        residuals += residual.sum()
    total = bands[0].sum()
    is_duller = (bands[0] > 4 * bands[1] + 1e-5 * total + _SILENT).any()
    return not (is_duller or (exactly and residuals > _EXACT_RESIDUAL * total + _SILENT))


def _aligned(own: Iterator[np.ndarray], other: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Each second of the one with the other's, padded with silence."""
    last, now = None, next(other, None)
    for second, following in zip(own, itertools.chain(other, itertools.repeat(None)), strict=False):
        around, pair = (
            np.zeros((len(second), 3 * SOUND_RATE)),
            np.zeros((2, len(second), SOUND_RATE)),
        )
        for number, part in enumerate((last, now, following)):
            if part is not None:
                around[:, number * SOUND_RATE :][:, : part.shape[1]] = part
        around, last, now = around[:, SOUND_RATE - _SHIFT : 2 * SOUND_RATE + _SHIFT], now, following
        count = (
            second.shape[1] if second.shape[1] == SOUND_RATE else max(second.shape[1] - _PADDING, 0)
        )
        spectra = [np.fft.rfft(part, 2 * SOUND_RATE) for part in (around, second)]
        products = np.fft.irfft((spectra[0] * spectra[1].conj()).sum(axis=0))[: 2 * _SHIFT + 1]
        running = np.r_[0, np.square(around).sum(axis=0).cumsum()]
        shift = (
            2 * products - (running[second.shape[1] :][: len(products)] - running[: len(products)])
        ).argmax()
        pair[..., :count] = second[:, :count], around[:, shift : shift + count]
        yield pair


def _spectra(samples: np.ndarray) -> np.ndarray:
    """The power in each window of each channel, by frequency."""
    windows = samples.reshape(len(samples), _WINDOWS, -1)
    size = windows.shape[-1]
    spectra = np.fft.rfft(windows * np.hanning(size) ** 0.25)[..., :-1] / size
    return np.square(np.abs(spectra)).reshape(-1, size // 2)
