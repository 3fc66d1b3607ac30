"""What people do to a photo before they ask where it came from."""

import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from benchmarks.lookalikes import WORDS

Random = np.random.Generator
Box = tuple[float, float, float, float]


class Edited(NamedTuple):
    """A query, and the bounds of what it shows of its source, in the source's pixels."""

    image: Image.Image
    box: Box


# From a source, unrelated photos for clutter, and a generator.
Edit = Callable[[Image.Image, Sequence[Image.Image], Random], Edited]


def ninth(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    return _cut(source, 1 / 3, rng)


def turned(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    """A window at any angle. Its corners may leave the photo, and are then black."""
    size = np.array(source.size)
    window = (size * rng.uniform(0.45, 0.65)).astype(int)
    corners = _quadrilateral(size * rng.uniform(0.4, 0.6, 2), window, rng.uniform(0, 360), 0, rng)
    warp = cv2.getPerspectiveTransform(_corners(window), corners)
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    pixels = cv2.warpPerspective(np.asarray(source), warp, window.tolist(), flags=flags)
    shared = cv2.intersectConvexConvex(corners, _corners(size))[1][:, 0]
    return Edited(Image.fromarray(pixels), (*shared.min(axis=0), *shared.max(axis=0)))


def screenshot(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    """A phone's chat, light or dark, that shows the photo or most of it."""
    dark = rng.random() < 0.3
    screen = Image.new("RGB", (450, 975), (18, 20, 24) if dark else (250, 250, 248))
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(int(rng.integers(15, 21)))
    draw.rectangle((0, 0, 450, 80), _colour(rng))
    bubble = (40, 70, 60) if dark else (220, 245, 200)
    for top in range(100, 930, 64):
        left = int(rng.choice([15, 110]))
        draw.rounded_rectangle((left, top, left + 325, top + 48), 14, bubble)
        draw.text((left + 12, top + 13), _words(rng, 4), "white" if dark else "black", font)
    shown, box = _cut(source, rng.choice([1, 0.8]), rng)
    shown = ImageOps.contain(shown, (int(rng.integers(240, 330)), 380))
    screen.paste(shown, _place(rng, (10, 90), np.subtract((440, 960), shown.size)))
    return Edited(screen, box)


def printed(source: Image.Image, others: Sequence[Image.Image], rng: Random) -> Edited:
    """A bordered print on a cluttered background, in perspective and in poor light."""
    sheet = ImageOps.expand(source, max(source.size) // 25, (245, 240, 225))
    scene = laid_on(sheet, _pick(others, rng).resize((640, 640)), rng.uniform(0.42, 0.62), 25, rng)
    top, bottom = rng.permutation([rng.uniform(0.45, 0.7), 1])
    ramp = np.linspace(top, bottom, 640)[:, None, None]
    lit = np.asarray(scene.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.1)))) * ramp
    lit = lit * (1, rng.uniform(0.85, 1), rng.uniform(0.65, 0.9)) + rng.normal(0, 4, lit.shape)
    return Edited(Image.fromarray(lit.clip(0, 255).astype(np.uint8)), (0, 0, *source.size))


def captioned(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    """A mirrored, recoloured crop with a bar of text above it and a caption on it."""
    part, box = _cut(source, rng.uniform(0.55, 0.8), rng)
    part = ImageEnhance.Color(ImageOps.mirror(part)).enhance(rng.choice([0, 0.4, 1.8]))
    part = ImageEnhance.Contrast(part).enhance(rng.uniform(0.7, 1.4))
    meme = ImageOps.expand(part, (0, part.height // 4, 0, 0), "white")
    draw, font = ImageDraw.Draw(meme), ImageFont.load_default(part.width // 11)
    draw.text((8, 8), _words(rng, 3), "black", font)
    place = 12, meme.height - part.width // 7
    draw.text(place, _words(rng, 2).upper(), "white", font, stroke_width=2, stroke_fill="black")
    return Edited(meme, box)


def collage(source: Image.Image, others: Sequence[Image.Image], rng: Random) -> Edited:
    sheet, own = Image.new("RGB", (652, 492), "white"), rng.integers(4)
    part, box = _cut(source, 0.9, rng)
    for cell in range(4):
        picture = part if cell == own else _pick(others, rng)
        sheet.paste(picture.resize((320, 240)), (4 + 324 * (cell % 2), 4 + 244 * (cell // 2)))
    return Edited(sheet, box)


def stickers(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    part, box = _cut(source, rng.uniform(0.7, 1), rng)
    draw = ImageDraw.Draw(part)
    for _sticker in range(5):
        radius = min(part.size) * rng.uniform(0.08, 0.18)
        circle = (*_place(rng, (0, 0), part.size), radius)
        draw.regular_polygon(circle, int(rng.integers(3, 9)), fill=_colour(rng), outline="white")
    return Edited(part, box)


def blurred(source: Image.Image, _: Sequence[Image.Image], rng: Random) -> Edited:
    part, box = _cut(source, rng.uniform(0.6, 1), rng)
    soft = part.filter(ImageFilter.GaussianBlur(max(part.size) * rng.uniform(0.004, 0.01)))
    return Edited(ImageOps.scale(soft, rng.uniform(0.5, 1)), box)


def on_a_screen(source: Image.Image, others: Sequence[Image.Image], rng: Random) -> Edited:
    """A monitor, photographed askew, with its bezel, moire and glare."""
    rows, columns = np.ogrid[: source.height, : source.width]
    waves = np.sin(rows * rng.uniform(0.3, 1) + columns * rng.uniform(0.3, 1.5) + rows**2 / 900)
    glare = 70 * np.exp(-((rows - rng.uniform(0, source.height)) ** 2 + columns**2) / 2e4)
    shown = np.asarray(source) * (0.85, 0.9, 1) * (1 + waves[..., None] / 10) + glare[..., None]
    monitor = ImageOps.expand(Image.fromarray(shown.clip(0, 255).astype(np.uint8)), 20)
    scene = laid_on(monitor, _pick(others, rng).resize((640, 480)), rng.uniform(0.6, 0.8), 8, rng)
    return Edited(scene, (0, 0, *source.size))


EDITS: dict[str, Edit] = {
    edit.__name__: edit
    for edit in (
        ninth,
        turned,
        screenshot,
        printed,
        captioned,
        collage,
        stickers,
        blurred,
        on_a_screen,
    )
}


def as_shared(image: Image.Image, rng: Random) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 91)))
    return file.getvalue()


def _cut(source: Image.Image, side: float, rng: Random) -> Edited:
    corner = rng.uniform(0, 1 - side, 2)
    x0, y0, x1, y1 = (np.r_[corner, corner + side] * np.tile(source.size, 2)).astype(int).tolist()
    return Edited(source.crop((x0, y0, x1, y1)), (x0, y0, x1, y1))


def laid_on(
    sheet: Image.Image, scene: Image.Image, share: float, most_degrees: float, rng: Random
) -> Image.Image:
    size = np.multiply(sheet.size, share * min(np.divide(scene.size, sheet.size)))
    centre = np.multiply(scene.size, 0.5 + rng.uniform(-1, 1, 2) * (1 - share) / 4)
    corners = _quadrilateral(centre, size, rng.uniform(-most_degrees, most_degrees), 0.07, rng)
    small = sheet.resize(size.astype(int).tolist())
    warp = cv2.getPerspectiveTransform(_corners(np.array(small.size)), corners)
    laid = cv2.warpPerspective(
        np.asarray(small), warp, scene.size, np.array(scene), borderMode=cv2.BORDER_TRANSPARENT
    )
    return Image.fromarray(laid)


def _quadrilateral(
    centre: np.ndarray, size: np.ndarray, degrees: float, skew: float, rng: Random
) -> np.ndarray:
    corners = _corners(size) - size / 2 + rng.uniform(-skew, skew, (4, 2)) * size
    return (corners @ cv2.getRotationMatrix2D((0, 0), degrees, 1)[:, :2] + centre).astype("f4")


def _corners(size: np.ndarray) -> np.ndarray:
    return (np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size).astype("f4")


def _place(rng: Random, low: tuple[int, int], high: Sequence[int] | np.ndarray) -> tuple[int, int]:
    x, y = rng.integers(low, high).tolist()
    return x, y


def _pick(others: Sequence[Image.Image], rng: Random) -> Image.Image:
    return others[int(rng.integers(len(others)))]


def _colour(rng: Random) -> tuple[int, ...]:
    return tuple(rng.integers(256, size=3).tolist())


def _words(rng: Random, count: int) -> str:
    return " ".join(rng.choice(WORDS, count))
