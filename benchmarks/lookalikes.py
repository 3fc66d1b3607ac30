"""Pictures that look like copies of each other and are not, for the tests."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFont

WORDS = [
    "paper",
    "ink",
    "table",
    "lamp",
    "chair",
    "screws",
    "cable",
    "glue",
    "paint",
    "tape",
    "summer",
    "home",
    "found",
    "way",
    "tell",
    "where",
    "yesterday",
    "tomorrow",
    "picture",
    "garden",
    "market",
    "window",
    "coffee",
    "train",
]

# Makes the variant of that number, from a seed that all the variants share.
Family = Callable[[int, int], list[Image.Image]]


def bill(seed: int, variant: int) -> list[Image.Image]:
    """Bills on one form. An odd variant differs from the one before it in one amount."""
    scale = np.random.default_rng(seed).choice([1, 1.5, 2])
    rng, page = np.random.default_rng([seed, variant // 2]), Image.new("L", (827, 1169), 250)
    page = page.resize((int(827 * scale), int(1169 * scale)))
    draw, font = ImageDraw.Draw(page), ImageFont.load_default(int(16 * scale))
    draw.rectangle(np.multiply((60, 50, 767, 140), scale).tolist(), 40)
    draw.text((90 * scale, 85 * scale), f"{WORDS[seed % 24].upper()} AND SONS, {seed}", 255, font)
    for row in range(8 + seed % 9):
        top, amount = (260 + 45 * row) * scale, rng.integers(100, 900)
        draw.text((80 * scale, top), " ".join(rng.choice(WORDS, 3)), 20, font)
        draw.text((660 * scale, top), f"{amount + 10 * (row == 3) * (variant % 2)}.50", 20, font)
        draw.line((60 * scale, top + 30 * scale, 767 * scale, top + 30 * scale), 120)
    return [page]


def chat(seed: int, variant: int) -> list[Image.Image]:
    """Screenshots of one conversation, in which the last message differs."""
    rng = np.random.default_rng(seed)
    screen = Image.new("RGB", (450, 975), "white")
    draw, font = ImageDraw.Draw(screen), ImageFont.load_default(20)
    draw.rectangle((0, 0, 450, 80), tuple(rng.integers(0, 200, 3)))
    for row in range(12):
        rng = rng if row < 11 else np.random.default_rng([seed, variant])
        left, top = 15 + 90 * int(rng.integers(2)) * (row < 11), 100 + 70 * row
        draw.rounded_rectangle((left, top, left + 330, top + 50), 14, (220, 245, 200))
        draw.text((left + 12, top + 14), " ".join(rng.choice(WORDS, 3)), "black", font)
    return [screen]


def icon(seed: int, variant: int) -> list[Image.Image]:
    """White shapes on transparency. In every other family they lie beside one red badge."""
    picture = Image.new("RGBA", (256, 256), (255, 255, 255, 0))
    draw, rng = ImageDraw.Draw(picture), np.random.default_rng([seed, variant])
    if seed % 2:
        draw.ellipse((0, 0, 256, 120 + seed % 40), (200, seed * 37 % 120, 40))
    corners = rng.integers((10, 170 if seed % 2 else 10), 246, (5, 2))
    draw.polygon(corners.ravel().tolist(), "white")
    return [picture]


def animation(seed: int, variant: int) -> list[Image.Image]:
    """Clips that share their first two frames."""

    def frame(*seeds: int) -> Image.Image:
        blocks = np.random.default_rng(seeds).integers(0, 256, (3, 4, 3), np.uint8)
        return Image.fromarray(blocks).resize((200, 150), Image.Resampling.NEAREST)

    return [frame(seed, 0), frame(seed, 1), frame(seed, 2, variant + 1)]


def with_moved_part(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The next frame of a burst from a tripod: something has come into a tenth of the width."""
    side = image.width // 10
    x, y = rng.integers(side, np.subtract(image.size, 2 * side))
    moved = image.copy()
    moved.paste(ImageChops.invert(image.crop((x - side, y - side, x, y))).rotate(90), (x, y))
    return moved


FAMILIES: dict[str, Family] = {"bill": bill, "chat": chat, "icon": icon, "animation": animation}
