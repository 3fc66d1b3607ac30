"""Stores a gallery of any size, made of the real photographs and the crops of `filler.py`."""

import dataclasses
import shutil
from pathlib import Path

import numpy as np

from benchmarks.filler import Source
from one_jax.collection.columns import Sketches
from one_jax.collection.generations import encoded_columns, store_encoder
from one_jax.collection.limits import MAX_EXACT_IMAGES
from one_jax.core.pq import decode_pq
from one_jax.engine.signatures import sign_images
from one_jax.io.folders import Stamp
from one_jax.model.encoder import Encoded
from one_jax.pixels.sketches import SKETCH_SIDE
from one_jax.progress import track
from one_jax.store.locking import locked_catalog
from one_jax.store.records import Entry
from one_jax.store.state import Root, State
from one_jax.store.writer import Writer

_SEGMENT_IMAGES = 2**14
_FILLER = "filler.jpg"


def store_synthetic_index(source: Source, folder: Path, size: int, usable: bool = False) -> None:
    """Write an index as `one-jax index` does. Only its first entry has a file, an empty one.

    If it is to be `usable`, every real image has its file, and every image a gist of its own.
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
        columns=[Sketches.family()],
    )
    models, quantizer, exact = (
        source.generation,
        source.generation.quantizer,
        size <= MAX_EXACT_IMAGES,
    )
    models = dataclasses.replace(models, quantizer=None) if exact else models
    with locked_catalog(folder) as catalog:
        writer = Writer(catalog, state)
        generation = store_encoder(writer, "generation", models, size)
        starts = range(0, size, _SEGMENT_IMAGES)
        for start in track(starts, len(starts), "storing", show=True, unit="segment"):
            numbers = range(start, min(start + _SEGMENT_IMAGES, size))
            codes = source.gallery_codes(start, numbers.stop)
            rows = np.asarray(decode_pq(quantizer, codes)) if exact else codes
            bits = (
                None
                if models.planes is None
                else sign_images(models.planes, rows, models.quantizer)
            )
            gists = _gists(source.gists, np.array(numbers)) if usable else None
            columns = encoded_columns(models, Encoded(rows, bits, gists))
            sketches = np.zeros((len(numbers), SKETCH_SIDE, SKETCH_SIDE), np.uint8)
            entries = [_entry(number) for number in numbers]
            families = {
                generation.folder: {name: [column] for name, column in columns.items()},
                Sketches.family(): {Sketches.name: [sketches]},
            }
            writer.add_rows({e.path: 1 for e in entries}, families, [[e] for e in entries])


def _gists(real: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Mixtures of two real ones, since equal gists would count as one example."""
    laps, own = np.divmod(numbers, len(real))
    return 0.7 * real[own] + 0.3 * real[(own + laps) % len(real)]


def _entry(number: int) -> Entry:
    stamp = Stamp(number, 2**60)
    return Entry(f"1/{number:07d}-{_FILLER}", stamp, f"{number:064x}", (4000, 3000), None)
