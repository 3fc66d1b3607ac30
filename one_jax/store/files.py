"""Segments and models on disk: folders of `.npy` files, each written once and never changed."""

import hashlib
import itertools
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from one_jax.io.files import sync_tree
from one_jax.store.catalog import StoredFile

SEGMENTS, MODELS = "segments", "models"
_OWN_NAME = re.compile("[0-9a-f]{32}")


def write_folder(
    index: Path, kind: str, columns: Mapping[str, Iterable[np.ndarray]], rows: int | None = None
) -> list[StoredFile]:
    """Write each column from its blocks, which have `rows` in all, and flush it to the disk."""
    folder = f"{kind}/{uuid.uuid4().hex}"
    (index / folder).mkdir(parents=True)
    files = []
    for name, blocks in columns.items():
        path = file_path(index, folder, name)
        _write_column(path, iter(blocks), rows)
        files.append(StoredFile(folder, name, path.stat().st_size, _checksum(path)))
    sync_tree(index / folder)
    return files


def file_path(index: Path, folder: str, name: str) -> Path:
    return index / folder / f"{name}.npy"


def map_column(index: Path, folder: str, name: str) -> np.ndarray:
    return np.asarray(np.load(file_path(index, folder, name), mmap_mode="r"))


def damaged_files(index: Path, files: Iterable[StoredFile]) -> list[StoredFile]:
    """The files that are missing, or no longer what was written."""
    paths = ((file, file_path(index, file.folder, file.name)) for file in files)
    return [file for file, path in paths if not path.is_file() or _checksum(path) != file.sha256]


def sweep(index: Path, files: Collection[StoredFile]) -> None:
    """Delete what the catalog does not list: merged segments, and a killed run's leftovers."""
    listed = {file_path(index, file.folder, file.name) for file in files}
    used = {path.parent for path in listed}
    for folder in itertools.chain(*((index / kind).glob("*") for kind in (SEGMENTS, MODELS))):
        if folder in used:
            for path in set(folder.glob("*.npy")) - listed:
                path.unlink()
        elif _OWN_NAME.fullmatch(folder.name):
            # Windows keeps a file that a reader has mapped; the next run takes it.
            shutil.rmtree(folder, ignore_errors=True)


def _write_column(path: Path, blocks: Iterator[np.ndarray], rows: int | None) -> None:
    first = next(blocks)
    shape = first.shape if rows is None else (rows, *first.shape[1:])
    with path.open("xb") as file:
        header = {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for block in itertools.chain([first], blocks):
            file.write(block.tobytes())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
