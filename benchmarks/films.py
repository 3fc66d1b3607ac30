"""Videos made of photos, with pans, cuts and fades, and stills and clips cut from any video."""

import fractions
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from PIL import Image

from benchmarks.edits import Random
from one_jax.io.images import read_image

RATE = 25
_FADE_FRAMES = 20


def write_video(path: Path, frames: Iterable[np.ndarray], rate: Any = RATE, **options: str) -> Path:
    """As H.264, with x264's usual long groups of frames."""
    with av.open(str(path), "w") as file:
        settings = {"crf": "23", "preset": "veryfast"} | options
        stream: Any = file.add_stream("libx264", fractions.Fraction(rate), settings)
        for number, pixels in enumerate(frames):
            if not number:
                encoder = stream.codec_context
                encoder.height, encoder.width = (side // 2 * 2 for side in pixels.shape[:2])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())
    return path


def film(photos: Sequence[Path], size: tuple[int, int], rng: Random) -> Iterator[np.ndarray]:
    """A shot of each photo. One in three fades into the next."""
    held: list[np.ndarray] = []
    for photo in photos:
        frames = _shot(photo, photos[int(rng.integers(len(photos)))], size, rng)
        for number, (old, new) in enumerate(zip(held, frames, strict=False), 1):
            yield cv2.addWeighted(old, 1 - (share := number / (len(held) + 1)), new, share, 0)
        yield from itertools.islice(frames, int(rng.integers(3 * RATE, 8 * RATE)))
        held = list(itertools.islice(frames, _FADE_FRAMES * (rng.random() < 1 / 3)))


def _shot(photo: Path, other: Path, size: tuple[int, int], rng: Random) -> Iterator[np.ndarray]:
    """A pan with a zoom, a shaking hand, or a fixed camera that something passes."""
    kind, (width, height) = rng.choice(["pan", "hand", "fixed"]), size
    scene = read_image(photo, at_least=2 * height).image
    scale = max(1.7 * width / scene.width, 1.7 * height / scene.height)
    pixels = np.asarray(scene.resize([round(side * scale) for side in scene.size]))
    room = np.subtract(pixels.shape[1::-1], np.multiply(size, 1.25))
    start, end = rng.uniform(0, room, (2, 2)) + np.multiply(size, 0.625)
    zoom, waves = rng.uniform(-0.15, 0.3), rng.uniform((0.3, 0), (2.5, 6), (4, 3, 2))
    thing = np.asarray(read_image(other, at_least=height).image.resize((width // 5, height // 2)))
    thing, oval = thing[::-1].copy(), np.zeros(thing.shape[:2], np.uint8)
    cv2.ellipse(oval, ((width / 10, height / 4), (width / 5, height / 2), 0), 1, -1)
    grain = rng.normal(0, 2, (height + 16, width + 16, 1)).astype(np.int8).repeat(3, axis=2)
    for number in itertools.count():
        seconds = number / RATE
        done, shake = min(seconds / 9, 1), np.sin(waves[..., 0] * seconds + waves[..., 1]).mean(1)
        centre = start + (end - start) * done * (kind != "fixed")
        centre += shake[:2] * width * 0.04 * (kind == "hand")
        turn = shake[2] * 8 * (kind == "hand"), 1 + zoom * done * (kind != "fixed")
        warp = cv2.getRotationMatrix2D(centre.tolist(), *turn)
        warp[:, 2] += np.divide(size, 2) - centre
        frame = cv2.warpAffine(pixels, warp, size, borderMode=cv2.BORDER_REFLECT)
        if kind == "fixed":
            x, y = int(done * width * 0.79), int(height * (0.25 + 0.2 * shake[3]))
            cv2.copyTo(thing, oval, frame[y : y + len(thing), x : x + thing.shape[1]])
        x, y = rng.integers(16, size=2)
        yield cv2.add(frame, grain[y : y + height, x : x + width], dtype=cv2.CV_8U)


def shown_frames(path: Path, times: Iterable[float]) -> Iterator[np.ndarray]:
    """At rising times, by PyAV alone and by counting frames, so that it can judge our reader."""
    with av.open(str(path)) as file:
        (stream := file.streams.video[0]).thread_type = "AUTO"
        frames, count = file.decode(stream), 0
        rate, frame = float(stream.average_rate or RATE), next(frames)
        for time in times:
            while count < int(time * rate):
                frame, count = next(frames, frame), count + 1
            yield np.ascontiguousarray(
                np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)
            )


def length(path: Path) -> float:
    with av.open(str(path)) as file:
        count = sum(packet.size > 0 for packet in file.demux(video=0))
        return count / float(file.streams.video[0].average_rate or RATE)


def window(shape: Any, rng: Random, least: float) -> tuple[slice, slice]:
    """Of from `least` to 90% of each side."""
    sides = (np.array(shape[:2]) * rng.uniform(least, 0.9, 2)).astype(int)
    top, left = rng.integers(shape[:2] - sides)
    return slice(top, top + sides[0]), slice(left, left + sides[1])


def reduced(pixels: np.ndarray, side: int) -> Image.Image:
    (image := Image.fromarray(pixels)).thumbnail((side, side))
    return image
