"""Look-alikes that only the benchmark of duplicates uses.

The tests hold the finder to the families of `lookalikes.py`, so a score on those would say nothing.
Keep these out of the tests, and choose no threshold on them.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_CITIES = "Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi", "Porto", "Dakar", "Seoul", "Turin"


def ticket(seed: int, variant: int) -> Image.Image:
    """Tickets for one journey, which differ in the seat alone."""
    rng, card = np.random.default_rng(seed), Image.new("RGB", (900, 380), (248, 246, 238))
    draw, (start, end) = ImageDraw.Draw(card), rng.choice(_CITIES, 2, replace=False)
    draw.rectangle((0, 0, 900, 90), tuple(rng.integers(20, 160, 3)))
    draw.text((30, 22), f"{start} to {end}", "white", ImageFont.load_default(40))
    fields = {
        "TRAIN": rng.integers(100, 999),
        "LEAVES": f"{rng.integers(6, 23)}:{rng.integers(10, 60)}",
        "COACH": rng.integers(1, 12),
        "SEAT": f"{rng.integers(10, 60)}{chr(ord('A') + variant)}",
    }
    for column, (title, value) in enumerate(fields.items()):
        draw.text((30 + 215 * column, 125), title, "gray", ImageFont.load_default(18))
        draw.text((30 + 215 * column, 155), str(value), "black", ImageFont.load_default(34))
    for left in np.flatnonzero(rng.random(200) < 0.5).tolist():
        draw.rectangle((30 + 3 * left, 260, 32 + 3 * left, 350), "black")
    return card


def chart(seed: int, variant: int) -> Image.Image:
    """Drafts of a bar chart, in each of which another bar has grown."""
    rng, sheet = np.random.default_rng(seed), Image.new("RGB", (800, 600), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(16)
    heights, colour = rng.integers(60, 400, len(_CITIES)), tuple(rng.integers(30, 200, 3))
    heights[variant % len(heights)] += 30
    for level in range(6):
        draw.line((60, 540 - 90 * level, 780, 540 - 90 * level), "lightgray")
        draw.text((20, 532 - 90 * level), str(20 * level), "black", font)
    for bar, (city, height) in enumerate(zip(rng.permutation(_CITIES), heights, strict=True)):
        draw.rectangle((75 + 70 * bar, 540 - height, 125 + 70 * bar, 540), colour)
        draw.text((78 + 70 * bar, 550), city, "black", font)
    return sheet


def board(seed: int, variant: int) -> Image.Image:
    """Positions of a game of go, each one stone after the last."""
    rng = np.random.default_rng(seed)
    wood = Image.new("RGB", (700, 700), tuple(rng.integers((200, 160, 90), (235, 195, 130))))
    draw = ImageDraw.Draw(wood)
    for line in range(35, 700, 35):
        draw.line((35, line, 665, line), "black")
        draw.line((line, 35, line, 665), "black")
    for move, point in enumerate(rng.permutation(19 * 19)[: 60 + variant]):
        x, y = 35 + 35 * np.array(divmod(point, 19))
        draw.ellipse((x - 16, y - 16, x + 16, y + 16), "white" if move % 2 else "black")
    return wood


def swatch(seed: int, variant: int) -> Image.Image:
    """A shop's pictures of one shirt in several colours."""
    rng, backdrop = np.random.default_rng(seed), Image.new("RGB", (600, 600), (240, 240, 240))
    draw = ImageDraw.Draw(backdrop)
    half = np.array([(60, 90), (150, 110), (260, 220), (200, 280), (140, 230), (150, 520)])
    half += rng.integers(-25, 25, half.shape)
    outline = np.vstack([half, half[::-1] * (-1, 1)]) + np.array([300, 0])
    # The same three strengths in another order, so the colours are about equally bright.
    colour = rng.permutation([60, 110, 170])
    colour = np.roll(colour if variant < 3 else colour[::-1], variant)
    draw.polygon(outline.ravel().tolist(), tuple(colour), "black")
    draw.text((300, 300), rng.choice(_CITIES), "white", ImageFont.load_default(56), "mm")
    return backdrop


def with_passer_by(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """The next frame of a burst by hand: the view has slipped, and a far figure has walked in."""
    height = min(image.size) // 6
    x, y = rng.integers(height, np.subtract(image.size, 2 * height))
    later = image.copy()
    draw, coat = ImageDraw.Draw(later), tuple(rng.integers(256, size=3))
    draw.ellipse((x, y + height // 5, x + height // 3, y + height), coat)
    draw.ellipse((x + height // 15, y, x + height // 4, y + height // 5), (200, 160, 130))
    edges = np.abs((0, 0, 1, 1) - rng.uniform(0, 0.01, 4)) * np.tile(image.size, 2)
    return later.resize(image.size, box=tuple(edges))


# Each makes the variant of that number, from a seed that all the variants share.
FAMILIES = {"ticket": ticket, "chart": chart, "board": board, "swatch": swatch}
