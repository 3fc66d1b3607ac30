"""Descriptors on disk, one file an image, named by the image's content and the settings."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from one_jax.io.files import replacing


def cache_key(*parts: Any) -> str:
    """A name for a combination of arrays, and of values with a stable `repr`."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
        digest.update(b"\0")
    return digest.hexdigest()[:32]


def entry_path(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.npy"


def has_entry(path: Path) -> bool:
    """Whether the file is there and whole. A damaged one is simply made again."""
    try:
        np.load(path, mmap_mode="r")
    except (OSError, ValueError, EOFError):
        return False
    return True


def write_entry(path: Path, array: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        np.save(file, array)


class CachedDescriptors:
    """An `[images, regions, dim]` array that reads images from the cache as they are indexed.

    The paper's setting makes 15 GB of descriptors for Flowers-102, so they stay on disk.
    """

    def __init__(self, paths: Sequence[Sequence[Path]]) -> None:
        """Each image has one file, or one for each run of its regions."""
        self.paths = list(paths)
        first = self._read(0)
        self.shape: tuple[int, ...] = (len(self.paths), *first.shape)
        self.dtype = first.dtype
        self._numbers = np.arange(len(self.paths))

    @property
    def keys(self) -> list[str]:
        """What identifies the contents, wherever the cache lies."""
        return [f"{path.parent.parent.name}/{path.stem}" for own in self.paths for path in own]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, key: Any) -> np.ndarray:
        images, *within = key if isinstance(key, tuple) else (key,)
        if images is Ellipsis or images is None:
            return self[:][key]
        chosen = np.asarray(self._numbers[images])
        read = np.empty((chosen.size, *self.shape[1:]), self.dtype)
        for row, image in enumerate(chosen.flat):
            read[row] = self._read(int(image))
        if not within:
            return read.reshape(*chosen.shape, *self.shape[1:])
        # Rows that an array chose pair up with any other array in the key, as in NumPy.
        rows = np.arange(chosen.size).reshape(chosen.shape)
        return read[(slice(None) if isinstance(images, slice) else rows, *within)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def _read(self, image: int) -> np.ndarray:
        return np.concatenate([np.load(path) for path in self.paths[image]])

    def subset(self, images: np.ndarray) -> "CachedDescriptors":
        """Some of the images, still on disk."""
        return CachedDescriptors([self.paths[image] for image in self._numbers[images]])
