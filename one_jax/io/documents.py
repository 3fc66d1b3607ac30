"""The pages of a PDF or a TIFF, as pictures."""

import math
import threading
from collections.abc import Sequence
from contextlib import closing
from typing import IO, Any

from PIL import ExifTags

from one_jax.io import decoding, tiff
from one_jax.io.decoding import Notes, Picture, Pictures, Place

MAX_PAGES = 10_000
# A page's pixels are counted at this resolution, or at less if there would be too many.
_DOTS_AN_INCH, _MOST_PIXELS = 300, 36_000_000
# PDFium must not be called from two threads at once, even for two documents.
_PDFIUM = threading.RLock()


def pdf_pictures(
    file: IO[bytes], places: Sequence[Place] | None, at_least: int | None, max_pixels: float
) -> Pictures:
    with _PDFIUM:
        document = _open_pdf(file)
    try:
        with _PDFIUM:
            count, created = len(document), document.get_metadata_value("CreationDate")
        notes = Notes("PDF", _date(created), length=count)
        for number in _numbers(places, count):
            with _PDFIUM, closing(document[number - 1]) as page:
                picture = _rendered(page, at_least, min(max_pixels, _MOST_PIXELS))
            yield Place(page=number), picture._replace(notes=notes)
    finally:
        with _PDFIUM:
            document.close()


def tiff_pictures(
    file: IO[bytes], places: Sequence[Place] | None, at_least: int | None, max_pixels: float
) -> Pictures:
    """A TIFF of one page is a photo, and has no place."""
    listed = tiff.page_numbers(file)
    wanted = _numbers(places, len(listed))
    further = decoding.tiff_pages(file, max_pixels, None, [listed[n - 1] for n in wanted if n > 1])
    for number in wanted:
        file.seek(0)
        picture = (
            next(further)
            if number > 1
            else decoding.decode_file(file, False, at_least, max_pixels, None)
        )
        notes = picture.notes._replace(length=len(listed))
        yield Place(page=number if len(listed) > 1 else None), picture._replace(notes=notes)


def _numbers(places: Sequence[Place] | None, count: int) -> Sequence[int]:
    if places is None and count > MAX_PAGES:
        raise OSError(f"it has more pages than the limit of {MAX_PAGES:,}")
    numbers = range(1, count + 1) if places is None else [own.page or 1 for own in places]
    if max(numbers, default=1) > count:
        raise OSError(f"it has no page {max(numbers, default=1)}")
    return numbers


def _open_pdf(file: IO[bytes]) -> Any:
    import pypdfium2

    try:
        document = pypdfium2.PdfDocument(file)
    except pypdfium2.PdfiumError as error:
        locks = pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY
        locked = error.err_code in locks
        raise OSError("it needs a password" if locked else "it is no PDF, or is damaged") from error
    document.init_forms()  # Or what was filled in would not show.
    return document


def _rendered(page: Any, at_least: int | None, most_pixels: float) -> Picture:
    width, height = page.get_size()
    scale = min(_DOTS_AN_INCH / 72, math.sqrt(most_pixels / (width * height)))
    size = max(1, round(width * scale)), max(1, round(height * scale))
    # Small type that is drawn small looks unlike type that was reduced, as a screenshot's is.
    reduced = min(scale, max(at_least or math.inf, 600) / min(width, height))
    with closing(page.render(reduced, rev_byteorder=True)) as bitmap:
        return Picture(bitmap.to_pil().convert("RGB").copy(), size)


def _date(text: str) -> str | None:
    """From `D:YYYYMMDDHHmmSS`, which is by its writer's clock."""
    digits = text.removeprefix("D:")[:14].ljust(14, "0")
    parts = digits[:4], *(digits[start : start + 2] for start in range(4, 14, 2))
    return decoding.date_taken({ExifTags.Base.DateTime: " ".join(parts)})
