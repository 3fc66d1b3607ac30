"""Draws results as HTML that runs no script, and needs no other file but to play a video."""

import base64
import functools
import io
import math
import os
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from one_jax.errors import InputError
from one_jax.io.decoding import Place
from one_jax.io.files import replacing
from one_jax.io.images import Box, cut_box, is_path, read_image
from one_jax.io.pictures import PictureFile

MAX_ROWS = 500
_THUMBNAIL_SIDE = 260
_JPEG_QUALITY = 78
# A heat map is fully red at the highest score of its page, or at this if they are all low.
_LEAST_HOT = 0.15


class Thumbnail(NamedTuple):
    """A data address, and the (x, y, width, height) that it shows, in the picture's own pixels."""

    address: str
    frame: tuple[float, float, float, float]


def check_destination(path: str | os.PathLike[str]) -> None:
    """Refuse a page's name before the work, and one that could be a photo's at any time."""
    file = Path(path)
    if file.suffix.lower() not in (".html", ".htm") or file.is_dir():
        raise InputError(f"{file} is not the name of a page; end it in .html")
    if not file.parent.is_dir():
        raise InputError(f"there is no folder {file.parent} for the page; make it first")


def write_page(rows: Sequence[Any], path: str | os.PathLike[str]) -> None:
    check_destination(path)
    with replacing(Path(path)) as file:
        file.writelines(_render("page.html", rows, MAX_ROWS, Path(path).absolute().parent))


def fragment(rows: Sequence[Any], limit: int) -> str:
    return b"".join(_render("results.html", rows, limit)).decode()


def _render(
    template: str, rows: Sequence[Any], limit: int, folder: Path | None = None
) -> Iterator[bytes]:
    """A page in a `folder` links to videos and documents from there."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    of_file = functools.lru_cache(256)(_thumbnail)
    pieces = environment.get_template(template).generate(
        rows=rows[:limit],
        total=len(rows),
        most_cards=max(limit, 50),
        heat_map=_heat_map,
        shown=_shown,
        asked=_asked,
        link=functools.partial(_link, folder),
        hottest=max((row.score for row in rows if hasattr(row, "heat")), default=0),
        kind=type(rows[0]).__name__ if rows else None,
        thumbnail=lambda image, box=None: (of_file if is_path(image) else _thumbnail)(
            image, box and tuple(box)
        ),
    )
    # A byte of a file's name that is not UTF-8 is shown as an escape.
    return (piece.encode(errors="backslashreplace") for piece in pieces)


def _shown(match: Any) -> PictureFile:
    time = getattr(match, "frame_time", None)
    return PictureFile(Path(match.path), Place(match.time if time is None else time, match.page))


def _asked(row: Any) -> Any:
    """Of a clip, the frame that its first match was found by."""
    first = next(iter(getattr(row, "matches", ())), None)
    if first and first.frame_time is not None and is_path(row.query.image):
        time = max(0, first.query_time + first.frame_time - first.time)
        return PictureFile(Path(row.query.image), Place(time))
    return row.query.image


def _link(folder: Path | None, match: Any) -> str | None:
    """To the moment or the page. It is relative, since the page may be passed on."""
    if folder is None or (match.time is None and not match.page):
        return None
    try:
        path = Path(os.path.relpath(match.path, folder)).as_posix()
    except ValueError:  # It is on another of Windows' drives.
        return None
    place = f"page={match.page}" if match.page else f"t={match.time}"
    return f"./{urllib.parse.quote(os.fsencode(path))}#{place}"


def _thumbnail(source: Any, box: Box | None) -> Thumbnail | None:
    """Of the `box` alone, since a page gets passed on, and the rest may be private."""
    try:
        picture = read_image(source, at_least=None if box else _THUMBNAIL_SIDE, max_pixels=math.inf)
        image = cut_box(picture, box) if box else picture.image
    except InputError:  # The file may have changed since it was searched for.
        return None
    x0, y0, x1, y1 = box or (0, 0, *picture.full_size)
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    encoded = io.BytesIO()
    image.save(encoded, "JPEG", quality=_JPEG_QUALITY)
    address = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return Thumbnail(address, (x0, y0, x1 - x0, y1 - y0))


def _heat_map(heat: np.ndarray, hottest: float) -> str:
    """A data address of a red veil, which the browser enlarges."""
    opacity = 190 * (heat / max(hottest, _LEAST_HOT)).clip(0, 1) ** 2
    image = Image.new("RGB", heat.shape[::-1], (255, 30, 0))
    image.putalpha(Image.fromarray(opacity.astype(np.uint8)))
    image.save(encoded := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(encoded.getvalue()).decode()}"
