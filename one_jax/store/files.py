"""Segments and models on disk: folders of `.npy` files, each written once and never changed."""

import hashlib
import itertools
import os
import re
import shutil
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from one_jax.io.files import sync_tree
from one_jax.store.records import StoredFile

Columns: TypeAlias = Mapping[str, Iterable[np.ndarray]]

SEGMENTS, MODELS = "segments", "models"
_OWN_NAME = re.compile("[0-9a-f]{32}")


def write_folder(index: Path, kind: str, families: Mapping[Any, Columns]) -> list[StoredFile]:
    """Write each column from its blocks, and flush it to the disk."""
    folder = f"{kind}/{uuid.uuid4().hex}"
    (index / folder).mkdir(parents=True)
    names = [(name, family) for family, columns in families.items() for name in columns]
    for name, family in names:
        _write_column(file_path(index, folder, name), iter(families[family][name]))
    sync_tree(index / folder)
    paths = (file_path(index, folder, name) for name, _ in names)
    return [
        StoredFile(folder, name, path.stat().st_size, _checksum(path), family, _stamp(path))
        for (name, family), path in zip(names, paths, strict=True)
    ]


def file_path(index: Path, folder: str, name: str) -> Path:
    return index / folder / f"{name}.npy"


def map_column(index: Path, folder: str, name: str) -> np.ndarray:
    return np.asarray(np.load(file_path(index, folder, name), mmap_mode="r"))


def restamped(index: Path, files: Iterable[StoredFile]) -> list[StoredFile]:
    """With the stamps that they have now."""
    return [f._replace(stamp=_stamp(file_path(index, f.folder, f.name))) for f in files]


def damaged_files(index: Path, files: Iterable[StoredFile]) -> list[StoredFile]:
    """The files that are missing, or no longer what was written."""
    paths = ((file, file_path(index, file.folder, file.name)) for file in files)
    damaged = {f: path for f, path in paths if not path.is_file() or _checksum(path) != f.sha256}
    # A failing disk changes no stamp, and an update reads only the files whose stamp has changed.
    for path in damaged.values():
        with suppress(OSError):
            os.utime(path)
    return list(damaged)


def unlisted(index: Path, files: Collection[StoredFile]) -> list[Path]:
    """What the catalog does not list: merged segments, and a killed run's leftovers."""
    listed = {file_path(index, file.folder, file.name) for file in files}
    used, found = {path.parent for path in listed}, list[Path]()
    for folder in itertools.chain(*((index / kind).glob("*") for kind in (SEGMENTS, MODELS))):
        if folder in used:
            found += set(folder.glob("*.npy")) - listed
        elif _OWN_NAME.fullmatch(folder.name):
            found.append(folder)
    return found


def delete(path: Path) -> None:
    """Windows keeps a file that a reader has mapped; the next run takes it."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _stamp(path: Path) -> str:
    """With the time of its last change, which no program can set back."""
    with suppress(OSError):
        return f"{(status := path.stat()).st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return "missing"


def _write_column(path: Path, blocks: Iterator[np.ndarray]) -> None:
    first, rows = next(blocks), 0
    header = {"descr": first.dtype.str, "fortran_order": False, "shape": first.shape}
    with path.open("xb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in itertools.chain([first], blocks):
            file.write(block.tobytes())
            rows += block.shape[0] if block.ndim else 0
        # NumPy pads a header so that its first axis can grow in place.
        file.seek(0)
        shape = (rows, *first.shape[1:])[: first.ndim]
        np.lib.format.write_array_header_1_0(file, header | {"shape": shape})


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
