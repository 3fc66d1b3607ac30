"""A large gallery to search: every real photograph at hand, and blends of them as filler.

Describing a million photographs takes a small CPU half a day. So a filler image is made from
codes. It has two parents from one data set, and each PQ segment of all its regions comes from one
or the other: it lies between two real images, and competes with both.
"""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.photographs import chosen_backbone, details, photographs
from one_jax.arrays import Rows
from one_jax.collection.generations import Generation, fit_generation, store_model
from one_jax.collection.limits import MAX_EXACT_IMAGES
from one_jax.core.regions import Regions
from one_jax.engine.index import build_index
from one_jax.io.cache import cache_key
from one_jax.io.checkpoints import has_checkpoint, load_checkpoint, save_checkpoint
from one_jax.io.folders import Stamp
from one_jax.io.images import ImageSource
from one_jax.lazy import select
from one_jax.model.classifier import make_gists
from one_jax.model.describe_cached import describe_cached
from one_jax.model.overlay import SKETCH_SIDE
from one_jax.progress import track
from one_jax.settings import Recipe, checkpoint_folder
from one_jax.store.catalog import Entry
from one_jax.store.columns import GISTS, SKETCHES
from one_jax.store.state import Root, State
from one_jax.store.writer import Writer, locked_catalog

_FITTED_IMAGES = 2048
_SEGMENT_IMAGES = 2**14
_FILLER = "filler.jpg"


class Queries(NamedTuple):
    """Whole photographs, which are left out of their own results, and details, by turns."""

    descriptors: np.ndarray
    leave_out: np.ndarray


class Source(NamedTuple):
    """The real images' codes, and the models behind them. No query's photograph is a parent."""

    folder: Path
    recipe: Recipe
    weights_hash: str
    generation: Generation
    codes: np.ndarray
    parents: np.ndarray
    domains: np.ndarray
    queries: Queries
    description: str
    images: Sequence[ImageSource]
    described: Rows


def gather_source(
    options: argparse.Namespace,
    recipe: Recipe,
    regions: Regions,
    *,
    queries: int,
    limit: int | None = None,
    seed: int = 0,
) -> Source:
    """`queries` are drawn from each data set in turn."""
    backbone, (images, domains, description) = (
        chosen_backbone(recipe, options),
        photographs(options, limit),
    )
    described = describe_cached(backbone, images, regions, progress=True)
    folder = checkpoint_folder() / "synthetic" / cache_key(*described.keys, recipe)
    if not has_checkpoint(folder / "real"):
        sample = described.subset(np.arange(0, len(images), -(-len(images) // _FITTED_IMAGES)))
        fitted = fit_generation(recipe, sample, MAX_EXACT_IMAGES + 1, progress=True)
        index = build_index(described, projection=fitted.projection, quantizer=fitted.quantizer)
        save_checkpoint(folder / "real", vars(fitted) | {"regions": regions, "codes": index.rows})
    stored = load_checkpoint(folder / "real")

    rng = np.random.default_rng(seed)
    shuffled = [rng.permutation(np.flatnonzero(domains == d)) for d in np.unique(domains)]
    sources = np.ravel(list(zip(*shuffled, strict=False)))[:queries]
    descriptors, leave_out = described[sources], sources.astype(np.int32)
    cut = details(select(images, sources[1::2]), seed)
    descriptors[1::2], leave_out[1::2] = describe_cached(backbone, cut, regions)[:], -1
    return Source(
        folder=folder / f"{queries}-queries-{seed}",
        recipe=recipe,
        weights_hash=backbone.fingerprint,
        codes=stored.pop("codes"),
        generation=Generation(**stored),
        parents=np.setdiff1d(range(len(images)), sources),
        domains=domains,
        queries=Queries(descriptors, leave_out),
        description=f"{description}; the rest are blends of them",
        images=images,
        described=described,
    )


def synthetic_codes(source: Source, start: int, stop: int) -> np.ndarray:
    """The codes of these images of the gallery, in which the real ones come first."""
    real, domains = source.codes[start:stop], source.domains[source.parents]
    rng, sizes = np.random.default_rng(start), np.bincount(domains)
    first = rng.integers(len(domains), size=stop - start - len(real))
    second = (np.cumsum(sizes) - sizes)[domains[first]] + rng.integers(sizes[domains[first]])
    from_first = rng.random((len(first), 1, real.shape[2])) < 0.5
    parents = (source.codes[source.parents[side]] for side in (first, second))
    return np.concatenate([real, np.where(from_first, *parents)])


def store_synthetic_index(source: Source, folder: Path, size: int, usable: bool = False) -> None:
    """Write an index as `one-jax index` does. Only its first entry has a file, an empty one.

    If it is to be `usable`, every real image has its file, and every image a real one's gist.
    """
    shutil.rmtree(folder, ignore_errors=True)
    (root := folder.with_name("photos") if usable else source.folder / "photos").mkdir(
        parents=True, exist_ok=True
    )
    (root / f"{0:07d}-{_FILLER}").touch()
    if usable:
        gists = make_gists(source.recipe, source.generation.regions, source.described)
        for number, image in enumerate(source.images):
            shutil.copyfile(image, root / f"{number:07d}-{_FILLER}")
    state = State(
        preset="fast",
        recipe=source.recipe,
        weights_hash=source.weights_hash,
        roots=[Root(1, str(root), str(root))],
    )
    with locked_catalog(folder) as catalog:
        writer = Writer(catalog, state)
        generation = store_model(writer, "generation", vars(source.generation), size)
        starts = range(0, size, _SEGMENT_IMAGES)
        for start in track(starts, len(starts), "storing", show=True, unit="segment"):
            numbers = range(start, min(start + _SEGMENT_IMAGES, size))
            columns = source.generation.code_columns(synthetic_codes(source, start, numbers.stop))
            columns[SKETCHES] = np.zeros((len(numbers), SKETCH_SIDE, SKETCH_SIDE), np.uint8)
            if usable:
                columns[GISTS] = np.asarray(gists)[np.remainder(numbers, len(gists))]
            entries = [
                Entry(f"1/{n:07d}-{_FILLER}", Stamp(n, 2**60), f"{n:064x}", (4000, 3000), None)
                for n in numbers
            ]
            blocks = {name: [column] for name, column in columns.items()}
            writer.add_segment(generation, [entry.path for entry in entries], blocks, entries)
