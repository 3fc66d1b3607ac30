"""A file has pictures, each with its place in it. A photo is a file with one."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from one_jax.io.decoding import Picture
from one_jax.io.images import read_image


class Place(NamedTuple):
    """A time in seconds, or a page from 1. A photo has neither."""

    time: float | None = None
    page: int | None = None


# By suffix, the kinds of file that hold several pictures. Each is called as `read_pictures` is.
KINDS: dict[str, Callable[..., Iterator[tuple[Place, Picture]]]] = {}


def read_pictures(file: Path, start: Place, **options: Any) -> Iterator[tuple[Place, Picture]]:
    """One or more, from `start` on, or an `UnreadableImageError`. Options are `read_image`'s."""
    if kind := KINDS.get(file.suffix.lower()):
        return kind(file, start, **options)
    return iter([(Place(), read_image(file, **options))])


class PictureFile(NamedTuple):
    """Names a picture on the disk, for as long as its file keeps that content."""

    file: Path
    place: Place
    content: str

    def read(self, at_least: int | None = None) -> Picture:
        return next(read_pictures(*self[:2], at_least=at_least, max_pixels=math.inf))[1]
