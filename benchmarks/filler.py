"""Real photographs and edits of them, from which any number of crops can be cut.

Describing a million pictures takes a small CPU half a day. So each is described once, with many
more boxes than its own regions. A crop of it takes, for each region, the box that lies nearest to
where that region falls. The crops of one picture are near copies, which is what makes them hard.
"""

import argparse
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks.edits import EDITS, as_shared
from benchmarks.photographs import (
    SAMPLE_IMAGES,
    chosen_backbone,
    details,
    many_regions,
    photographs,
)
from one_jax.backbones.backbone import Backbone
from one_jax.core.regions import Regions
from one_jax.engine.cells import nearest_cells
from one_jax.engine.grid import box_regions
from one_jax.engine.kmeans import fit_kmeans
from one_jax.engine.pca import project
from one_jax.engine.pq import encode_pq
from one_jax.io.cache import cache_key
from one_jax.io.checkpoints import has_checkpoint, load_checkpoint, save_checkpoint
from one_jax.io.images import ImageSource, read_image
from one_jax.lazy import LazySequence, select
from one_jax.model.classifier import make_gists
from one_jax.model.describe import describe_all
from one_jax.model.describe_cached import describe_cached
from one_jax.model.encoder import Encoder, fit_encoder
from one_jax.model.recipes import recipe_regions
from one_jax.settings import Recipe, checkpoint_folder

_EDITED_EVERY = 4
_WINDOWS, _LEAST_SIDE = 4096, 0.5
# For each of the recipe's regions.
_EXTRA_BOXES = 2
_ENCODED_TOGETHER = 64


class Queries(NamedTuple):
    """Whole photographs, which are left out of their own results, and details, by turns."""

    descriptors: np.ndarray
    leave_out: np.ndarray


class Source(NamedTuple):
    """What a gallery of any size is made from.

    Attributes:
        folder: where to keep what is made from it.
        images: the real photographs.
        codes: of every box of those, and then of the edits. Their own regions come first.
        gists: of the same pictures.
        parents: the pictures that may be cropped: all but the queries' photographs.
        crops: for each of many windows, the boxes that its regions take.
    """

    folder: Path
    recipe: Recipe
    weights_hash: str
    generation: Encoder
    images: Sequence[ImageSource]
    codes: np.ndarray
    gists: np.ndarray
    parents: np.ndarray
    crops: np.ndarray
    queries: Queries
    description: str

    def uncropped(self) -> Sequence[ImageSource]:
        """The queries' photographs, which no crop of their own stands before."""
        return select(self.images, np.setdiff1d(range(len(self.images)), self.parents))

    def gallery_codes(self, start: int, stop: int) -> np.ndarray:
        """These images of the gallery, in which the whole pictures come first."""
        whole, rng = self.codes[start:stop, : self.crops.shape[1]], np.random.default_rng(start)
        count = stop - start - len(whole)
        parents, boxes = rng.choice(self.parents, count), rng.choice(self.crops, count)
        return np.concatenate([whole, self.codes[parents[:, None], boxes]])


def gather_source(
    options: argparse.Namespace,
    recipe: Recipe,
    *,
    queries: int,
    extra_regions: int = 0,
    limit: int | None = None,
) -> Source:
    """`queries` are drawn from each data set in turn. Some boxes may join the recipe's regions."""
    backbone, rng = chosen_backbone(recipe, options), np.random.default_rng(0)
    images, domains, description = photographs(options, limit)
    sample = describe_cached(backbone, photographs(options, SAMPLE_IMAGES).images, many_regions())
    folder = checkpoint_folder() / "filler" / cache_key(*sample.keys, len(images), recipe)
    edited = np.arange(0, len(images), _EDITED_EVERY)
    if not has_checkpoint(folder / "pictures"):
        fitted = fit_encoder(recipe, many_regions(), sample, images=math.inf, quantize=True)
        generation = dataclasses.replace(fitted, regions=recipe_regions(recipe))
        pictures = _with_edits(images, edited)
        save_checkpoint(folder / "pictures", _encoded(backbone, recipe, generation, pictures))
    stored = load_checkpoint(folder / "pictures")
    codes, gists, boxes = (np.asarray(stored.pop(name)) for name in ("codes", "gists", "boxes"))
    regions = stored["regions"]
    if extra_regions:
        regions = box_regions(boxes[: len(regions) - 1 + extra_regions], pooled=True)

    shuffled = [rng.permutation(np.flatnonzero(domains == d)) for d in np.unique(domains)]
    asked = np.ravel(list(zip(*shuffled, strict=False)))[:queries]
    cuts = details(select(images, asked), seed=0)
    views = LazySequence(len(asked), lambda n: cuts[n] if n % 2 else images[asked[n]])
    leave_out = np.where(np.arange(len(asked)) % 2, -1, asked).astype(np.int32)
    return Source(
        folder=folder / f"{queries}-queries",
        recipe=recipe,
        weights_hash=backbone.fingerprint,
        generation=Encoder(**stored | {"recipe": recipe, "regions": regions}),
        images=images,
        parents=np.flatnonzero(~np.isin(np.r_[: len(images), edited], asked)),
        queries=Queries(describe_cached(backbone, views, regions)[:], leave_out),
        description=f"{description}; {len(edited):,} edits of them; the rest are crops of both",
        codes=codes,
        gists=gists,
        crops=1 + nearest_cells(boxes, _in_windows(regions), 1)[..., 0],
    )


def _with_edits(images: Sequence[ImageSource], edited: np.ndarray) -> LazySequence:
    clutter = LazySequence(len(images), lambda number: read_image(images[number]).image)
    kinds = list(EDITS.values())

    def picture(number: int) -> ImageSource:
        if (edit := number - len(images)) < 0:
            return images[number]
        rng = np.random.default_rng(edit)
        return as_shared(kinds[edit % len(kinds)](clutter[edited[edit]], clutter, rng).image, rng)

    return LazySequence(len(images) + len(edited), picture)


def _encoded(
    backbone: Backbone, recipe: Recipe, generation: Encoder, pictures: Sequence[ImageSource]
) -> dict[str, Any]:
    regions, quantizer = generation.regions, generation.quantizer
    assert quantizer
    wanted, extra = _in_windows(regions)[::16].reshape(-1, 4), _EXTRA_BOXES * len(regions)
    typical = np.asarray(fit_kmeans(jax.random.key(0), wanted, clusters=extra)).clip(0, 1)
    boxes = np.vstack([regions.boxes[1:], typical])
    described = describe_all(backbone, pictures, box_regions(boxes, pooled=True), None, True)

    def parts() -> Iterator[tuple[Any, ...]]:
        while some := list(itertools.islice(described, _ENCODED_TOGETHER)):
            descriptors = np.stack(some)
            codes = encode_pq(quantizer, project(generation.projection, descriptors))
            yield codes, make_gists(recipe, regions, descriptors[:, : len(regions)])

    codes, gists = map(np.concatenate, zip(*parts(), strict=True))
    return vars(generation) | {"codes": codes, "gists": gists, "boxes": boxes}


def _in_windows(regions: Regions) -> np.ndarray:
    """`[windows, regions, 4]`: where each region of a crop lies in the whole picture."""
    rng = np.random.default_rng(0)
    sides = rng.uniform(_LEAST_SIDE, 1, (_WINDOWS, 1, 2))
    corners = rng.uniform(0, 1 - sides)
    return (np.tile(corners, 2) + np.asarray(regions.boxes) * np.tile(sides, 2)).astype(np.float32)
