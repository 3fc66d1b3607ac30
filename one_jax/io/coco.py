"""COCO's JSON: boxes of examples in, and detections out."""

import json
import math
from pathlib import Path
from typing import Any, NamedTuple

import webencodings

from one_jax.errors import InputError
from one_jax.io.images import Box

_MAX_BYTES = 2**29


class CocoImage(NamedTuple):
    """`size` is the width and height that its boxes refer to, if the file gives them."""

    name: str
    size: tuple[float, float] | None


class Annotation(NamedTuple):
    """`box` is (x0, y0, x1, y1), or None for a crowd or a thing that is there but not boxed."""

    image: Any
    category: Any
    box: Box | None


class Coco(NamedTuple):
    """Images and the names of categories, by their ids."""

    images: dict[Any, CocoImage]
    categories: dict[Any, str]
    annotations: list[Annotation]


def read_coco(file: Path) -> Coco:
    if not file.is_file():
        raise InputError(f"there is no file {file}; give a JSON file of boxes in COCO's format")
    if file.stat().st_size > _MAX_BYTES:
        raise InputError(f"{file} is above the limit of {_MAX_BYTES >> 20} MB; give fewer boxes")
    try:
        data = json.loads(webencodings.decode(file.read_bytes(), "utf-8", errors="strict")[0])
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is not JSON in UTF-8 ({error}); export it again") from error
    try:
        images = {own["id"]: _image(own) for own in data["images"]}
        named = {own["id"]: str(own.get("name", own["id"])) for own in data.get("categories", ())}
        annotations = list(map(_annotation, data["annotations"]))
        categories = {own.category: str(own.category) for own in annotations} | named
        strays = {own.image for own in annotations} - images.keys()
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        lacking = f"no {error}" if isinstance(error, KeyError) else error
        raise InputError(
            f"{file} is not in COCO's format ({lacking}); it needs images with id and file_name, "
            "and annotations with image_id, category_id and bbox"
        ) from error
    if len(images) < len(data["images"]):
        raise InputError(f"two images of {file} have one id; give each its own")
    if strays:
        raise InputError(
            f"{file} has a box in the image {strays.pop()!r}, but no such image; add it"
        )
    return Coco(images, categories, annotations)


def scales(image: CocoImage, size: tuple[int, int]) -> tuple[float, float]:
    across, down = (own / given for own, given in zip(size, image.size or size, strict=True))
    if not math.isclose(across, down, rel_tol=0.03):
        raise InputError(
            f"{image.name} is {size[0]} x {size[1]} when upright, but its boxes are for another "
            "shape; draw them on the upright picture"
        )
    return across, down


def fitted_box(box: Box, image: CocoImage, size: tuple[int, int]) -> Box:
    """In pixels of the upright picture, which may be larger than the one that was annotated."""
    across, down = scales(image, size)
    # Tools let a box overhang its picture.
    x0, x1 = (min(max(x * across, 0), size[0]) for x in box[::2])
    y0, y1 = (min(max(y * down, 0), size[1]) for y in box[1::2])
    if min(x1 - x0, y1 - y0) < 1:
        raise InputError(
            f"a box of {image.name} lies outside it or is tiny; give x, y, width, height in pixels"
        )
    return x0, y0, x1, y1


def detection(image: Any, category: Any, box: Box, score: float) -> dict[str, Any]:
    x0, y0, x1, y1 = box
    bbox = [x0, y0, x1 - x0, y1 - y0]
    return {"image_id": image, "category_id": category, "bbox": bbox, "score": score}


def _image(fields: Any) -> CocoImage:
    size = float(fields.get("width") or 0), float(fields.get("height") or 0)
    return CocoImage(fields["file_name"].replace("\\", "/"), size if min(size) > 0 else None)


def _annotation(fields: Any) -> Annotation:
    x, y, width, height = map(float, fields.get("bbox") or (0, 0, 0, 0))
    if not math.isfinite(x + y + width + height) or min(width, height) < 0:
        raise ValueError(f"the bbox {fields['bbox']}")
    is_boxed = width * height and not int(fields.get("iscrowd") or 0)
    box = (x, y, x + width, y + height) if is_boxed else None
    return Annotation(fields["image_id"], fields["category_id"], box)
