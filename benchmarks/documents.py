"""Finds pages among others of the same layout, and photos within pages.

    python -m benchmarks.documents --data DIR

DIR holds `holidays/`. Four made-up reports have 30 pages each in one layout: a header, running
text, and on every other page a photo of 15 to 60% of its width. A fifth is not indexed.
"""

import argparse
import io
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import one_jax as oj
from benchmarks import timing
from benchmarks.edits import Random, as_shared, laid_on
from benchmarks.lookalikes import WORDS
from benchmarks.photographs import add_data_flag, required_data
from one_jax.io.images import read_image

_REPORTS, _PAGES, _SIZE = 4, 30, (1240, 1754)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    photos = sorted((required_data(options) / "holidays/jpg").glob("*00.jpg"))
    rng, right = np.random.default_rng(options.seed), defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.work or scratch) / "reports").mkdir(parents=True, exist_ok=True)
        files = [folder / f"{number}.pdf" for number in range(_REPORTS)] + [
            folder.parent / "absent.pdf"
        ]
        for number, file in enumerate(files):
            if not file.exists():
                first, *rest = (_page(number, page, photos) for page in range(1, _PAGES + 1))
                first.save(file, save_all=True, append_images=rest, resolution=150, quality=85)
        oj.index_folder(folder, folder.parent / "index", documents=True)
        archive = oj.Collection(folder.parent / "index")
        for number, file in enumerate(files):
            for page in rng.permutation(_PAGES)[: options.each] + 1:
                for kind, query in _queries(file, number, int(page), photos, rng):
                    [result] = archive.search(query)
                    found = [
                        (Path(own.path).name, own.page) for own in result.matches if own.verified
                    ]
                    if number == _REPORTS:
                        right[f"{kind}, absent and found"].append(bool(found))
                        continue
                    right[f"{kind}, first"].append(found[:1] == [(file.name, page)])
                    right[f"{kind}, another page found too"].append(
                        bool(set(found) - {(file.name, page)})
                    )
    return {name: f"{sum(own)} of {len(own)}" for name, own in sorted(right.items())}


def _photo(report: int, page: int, photos: Sequence[Path]) -> Path | None:
    return None if page % 2 else photos[(report * _PAGES + page) // 2]


def _page(report: int, page: int, photos: Sequence[Path]) -> Image.Image:
    rng, sheet = np.random.default_rng([report, page]), Image.new("RGB", _SIZE, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(22)
    draw.rectangle((120, 70, 1120, 130), (30, 60, 120))
    draw.text((140, 86), "QUARTERLY REPORT OF THE COMPANY", "white", font)
    draw.text((610, 1660), str(page), "black", font)
    for top in range(180, 1620, 34):
        words = " ".join(rng.choice(WORDS, 24))
        while draw.textlength(words, font) > (1000 if rng.random() < 0.85 else 500):
            words = words.rpartition(" ")[0]
        draw.text((120, top), words, "black", font)
    if path := _photo(report, page, photos):
        photo = read_image(path).image
        photo = ImageOps.scale(photo, rng.uniform(0.15, 0.6) * _SIZE[0] / photo.width)
        corner = rng.integers((120, 180), np.subtract((1120, 1620), photo.size)).tolist()
        sheet.paste(ImageOps.expand(photo, 16, "white"), tuple(corner))
    return sheet


def _queries(
    file: Path, report: int, page: int, photos: Sequence[Path], rng: Random
) -> Iterator[tuple[str, bytes]]:
    shown = (
        pypdfium2.PdfDocument(file)[page - 1].render(rng.uniform(1.2, 2)).to_pil().convert("RGB")
    )
    screen = Image.new("RGB", (1920, 1080), (70, 72, 76))
    screen.paste(
        shown, ((1920 - shown.width) // 2, -int(rng.integers(max(1, shown.height - 1000))))
    )
    ImageDraw.Draw(screen).rectangle((0, 0, 1920, 90), (235, 235, 240))
    screen.save(saved := io.BytesIO(), "PNG")
    yield "screenshot", saved.getvalue()
    table = read_image(photos[-1]).image.resize((1500, 2000))
    scene = laid_on(shown, table, rng.uniform(0.65, 0.85), 12, rng).filter(
        ImageFilter.GaussianBlur(0.8)
    )
    light = np.linspace(rng.uniform(0.5, 0.7), 0.9, 2000)[:: rng.choice([1, -1]), None, None]
    lit = np.asarray(scene) * light * (1, 0.95, 0.85) + rng.normal(0, 4, (2000, 1500, 1))
    yield "phone photo", as_shared(Image.fromarray(lit.clip(0, 255).astype(np.uint8)), rng)
    if path := _photo(report, page, photos):
        yield "photo in a page", path.read_bytes()


if __name__ == "__main__":
    parser = timing.parser(__doc__)
    add_data_flag(parser)
    parser.add_argument("--each", type=timing.positive, default=15, help="pages of each report")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--work", metavar="DIR", help="keep the reports and the index here")
    timing.run_benchmark(measure, parser.parse_args())
