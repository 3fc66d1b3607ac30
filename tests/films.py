"""Small videos, written by PyAV."""

import fractions
import functools

import numpy as np
import pytest
from PIL import Image

from tests.tiny import scenery

av = pytest.importorskip("av", reason="needs the videos extra")

RATE, SIZE = 10, (320, 240)


@functools.cache
def _scene(seed):
    return scenery(seed, (480, 360))


def shot(seed, seconds):
    """The camera turns, so no two frames are alike."""
    for number in range(round(seconds * RATE)):
        turned = _scene(seed).rotate(1.5 * number, Image.Resampling.BILINEAR)
        yield np.asarray(turned.crop((80, 60, 400, 300)))


def film(*shots):
    return [frame for seed, seconds in shots for frame in shot(seed, seconds)]


def tune(seconds, seed=0):
    times, pitches = np.arange(int(seconds * 44100)) / 44100, np.random.default_rng(seed)
    waves = [np.sin(2 * np.pi * pitch * times) for pitch in pitches.uniform(200, 2000, 6)]
    return np.float32(np.reshape(waves, (2, 3, -1)).sum(axis=1) / 8)


def write(path, frames, codec="libx264", *, times=None, sound=None, tags=(), setup=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    sound_codec = options.pop("sound_codec", "aac")
    flags = {"movflags": options.pop("movflags")} if "movflags" in options else {}
    with av.open(str(path), "w", options=flags) as file:
        file.metadata.update(tags)
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
        settings = {"crf": 20, "preset": "veryfast", "g": 25} | quiet | options
        stream = file.add_stream(codec, RATE, {name: str(own) for name, own in settings.items()})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        tick = fractions.Fraction(1, RATE if times is None else 1000)
        stream.codec_context.time_base = tick
        if setup:
            setup(stream)
        audio = None if sound is None else file.add_stream(sound_codec, 44100, layout="stereo")
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            frame.pts = number if times is None else round(times[number] * 1000)
            frame.time_base = tick
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            samples = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound), "fltp", "stereo")
            samples.sample_rate, samples.pts = 44100, 0
            file.mux([*audio.encode(samples), *audio.encode()])
    return path


def read(path):
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]
