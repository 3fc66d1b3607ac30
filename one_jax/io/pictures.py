"""A file has pictures, each with its place in it. A photo is a file with one."""

import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from one_jax.io import tiff
from one_jax.io.decoding import Picture, Pictures, Place
from one_jax.io.images import ImageSource, kind_of, opened, read_image
from one_jax.io.kinds import TIFF
from one_jax.io.videos import Video
from one_jax.settings import MAX_PIXELS


def read_pictures(
    source: ImageSource,
    places: Sequence[Place] | None = None,
    *,
    at_least: int | None = None,
    max_pixels: float = MAX_PIXELS,
) -> Pictures:
    """Those at some places, or else all that stand for the file, with its cover first."""
    if not (kind := kind_of(source)):
        yield Place(), read_image(source, at_least=at_least, max_pixels=max_pixels)
        return
    with opened(source) as file:
        yield from kind.pictures(file, places, at_least, max_pixels)


def tiff_length(file: Path) -> int:
    """How many pages it has."""
    if kind_of(file) is not TIFF:
        return 1
    with opened(file) as data:
        return len(tiff.page_numbers(data))


@contextmanager
def opened_video(source: ImageSource) -> Iterator[Video]:
    """Whatever goes wrong within this is an `UnreadableImageError`."""
    with opened(source) as file, Video(file) as video:
        yield video


@dataclass(frozen=True)
class PictureFile:
    """Names a picture on the disk, for as long as its file keeps that content.

    It serves as the file's path, except that `read_image` gives the picture at its place.
    """

    file: Path
    place: Place
    content: str = ""

    def __fspath__(self) -> str:
        return os.fspath(self.file)

    def read(self, at_least: int | None = None) -> Picture:
        return read_image(self, at_least=at_least, max_pixels=math.inf)
