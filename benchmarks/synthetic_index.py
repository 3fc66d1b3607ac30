"""Stores a gallery of any size, made of the real photographs and the crops of `filler.py`."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np

from benchmarks.filler import Source
from one_jax.collection.generations import store_model
from one_jax.collection.limits import MAX_EXACT_IMAGES
from one_jax.core.pq import decode_pq
from one_jax.io.folders import Stamp
from one_jax.model.overlay import SKETCH_SIDE
from one_jax.progress import track
from one_jax.store.catalog import Entry
from one_jax.store.columns import GISTS, SKETCHES
from one_jax.store.state import Root, State
from one_jax.store.writer import Writer, locked_catalog

_SEGMENT_IMAGES = 2**14
_FILLER = "filler.jpg"


def store_synthetic_index(source: Source, folder: Path, size: int, usable: bool = False) -> None:
    """Write an index as `one-jax index` does. Only its first entry has a file, an empty one.

    If it is to be `usable`, every real image has its file, and every image a real one's gist.
    A gallery that is small enough to keep vectors has its codes decoded.
    """
    shutil.rmtree(folder, ignore_errors=True)
    (root := folder.with_name("photos") if usable else source.folder / "photos").mkdir(
        parents=True, exist_ok=True
    )
    (root / f"{0:07d}-{_FILLER}").touch()
    if usable:
        for number, image in enumerate(source.images):
            shutil.copyfile(image, root / f"{number:07d}-{_FILLER}")
    state = State(
        preset="fast",
        recipe=source.recipe,
        weights_hash=source.weights_hash,
        roots=[Root(1, str(root), str(root))],
    )
    models, quantizer, exact = (
        source.generation,
        source.generation.quantizer,
        size <= MAX_EXACT_IMAGES,
    )
    models = dataclasses.replace(models, quantizer=None) if exact else models
    with locked_catalog(folder) as catalog:
        writer = Writer(catalog, state)
        generation = store_model(writer, "generation", vars(models), size)
        starts = range(0, size, _SEGMENT_IMAGES)
        for start in track(starts, len(starts), "storing", show=True, unit="segment"):
            numbers = range(start, min(start + _SEGMENT_IMAGES, size))
            codes = source.gallery_codes(start, numbers.stop)
            columns = models.columns(np.asarray(decode_pq(quantizer, codes)) if exact else codes)
            columns[SKETCHES] = np.zeros((len(numbers), SKETCH_SIDE, SKETCH_SIDE), np.uint8)
            if usable:
                columns[GISTS] = source.gists[np.remainder(numbers, len(source.gists))]
            entries = [
                Entry(f"1/{n:07d}-{_FILLER}", Stamp(n, 2**60), f"{n:064x}", (4000, 3000), None)
                for n in numbers
            ]
            blocks = {name: [column] for name, column in columns.items()}
            writer.add_segment(generation, [entry.path for entry in entries], blocks, entries)
