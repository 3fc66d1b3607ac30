"""Reads a data set that tensorflow-datasets has prepared, without TensorFlow."""

import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from experiments.harness.datasets import Benchmark, LabelledImages, Split
from one_jax.errors import InputError, import_extra, option
from one_jax.lazy import LazySequence

_INFO = "dataset_info.json"


def read_tfds(benchmark: Benchmark, folder: Path | None) -> LabelledImages:
    """`folder` is a TFDS data directory, or one prepared version in it; by default TFDS's own."""
    if benchmark.tfds is None:
        raise InputError(
            f"tensorflow-datasets does not have {benchmark.title}; leave {option('tfds')} out"
        )
    tfds = import_extra("tensorflow_datasets", extra="tfds")
    builder = _prepared(tfds, benchmark.tfds, folder)
    undecoded = {"image": tfds.decode.SkipDecoding()}
    try:
        sources = builder.as_data_source(decoders=undecoded)
    except NotImplementedError as error:
        raise InputError(
            f"{builder.data_dir} is not in the array_record format; prepare it again with: "
            f"tfds build {benchmark.tfds} --file_format=array_record"
        ) from error
    # SUN397's other partitions are outside its protocol.
    places = [
        (name, n) for name in sorted(sources) if name != "other" for n in range(len(sources[name]))
    ]
    labels = [int(sources[name][n]["label"]) for name, n in places]
    tested = np.array([name == "test" for name, _ in places])

    def image(position: int) -> Any:
        name, number = places[position]
        return Image.open(io.BytesIO(sources[name][number]["image"]))

    present, numbers = np.unique(labels, return_inverse=True)
    return LabelledImages(
        LazySequence(len(places), image),
        [f"{name}/{number}" for name, number in places],
        numbers,
        [Split(np.flatnonzero(~tested), np.flatnonzero(tested))] if tested.any() else (),
        [builder.info.features["label"].int2str(label) for label in present],
    )


def _prepared(tfds: Any, name: str, folder: Path | None) -> Any:
    root = folder or Path(tfds.core.constants.get_default_data_dir())
    found = [root / _INFO] if (root / _INFO).exists() else sorted((root / name).rglob(_INFO))
    if not found:
        raise InputError(
            f"{root} has no prepared {name}; make one, with TensorFlow installed, by: "
            f"tfds build {name} --file_format=array_record --data_dir={root}"
        )
    builder = tfds.builder_from_directory(found[-1].parent)
    held = builder.info.full_name.rpartition("/")[0]
    if name not in (held, builder.name):
        raise InputError(f"{root} holds {held}, not {name}; give {option('data')} the right folder")
    return builder
