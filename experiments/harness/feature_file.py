"""Descriptors that were made elsewhere."""

import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from one_jax.engine.checks import require_finite
from one_jax.errors import InputError
from one_jax.io.folders import IMAGE_SUFFIXES


class FeatureFile:
    """`[images, dim]` or `[images, regions, dim]`, by the images' names.

    A `.npz` has `names` and `vectors`, and a name may have more folders or fewer, or no suffix.
    A `.npy` has the vectors alone, in the `order` given.
    """

    def __init__(self, path: Path, order: Sequence[str] = ()) -> None:
        self.path = path
        try:
            if isinstance(stored := np.load(path, mmap_mode="r"), np.ndarray):
                names, self._vectors = np.array(order), stored
            else:
                with stored:
                    names, self._vectors = stored["names"].astype(str), stored["vectors"]
            self._vectors[:1].astype("f4")
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"cannot read features from {path} ({error}); give a file from "
                "np.savez(FILE, names=[text, ...], vectors=[images, dim])"
            ) from error
        if self._vectors.ndim not in (2, 3) or names.shape != self._vectors.shape[:1]:
            raise InputError(
                f"{path} has vectors of shape {self._vectors.shape} for {names.size} names; give "
                "one row of vectors for each name, which for a .npy is each line of --list-images"
            )
        for start in range(0, len(names), 1024):
            require_finite(self._vectors[start : start + 1024], f"the vectors in {path}")
        self._rows: dict[str, list[tuple[tuple[str, ...], int]]] = {}
        for row, name in enumerate(names):
            parts = _parts(name)
            self._rows.setdefault(parts[-1], []).append((parts, row))
        self._in_order = (
            {name: row for row, name in enumerate(order)} if stored is self._vectors else {}
        )

    def __getitem__(self, name: str) -> np.ndarray:
        """`[regions, dim]`."""
        row = self._in_order[name] if name in self._in_order else self._row_named_like(name)
        return np.atleast_2d(np.array(self._vectors[row], np.float32))

    def _row_named_like(self, name: str) -> int:
        wanted = _parts(name)
        rows = [
            row
            for parts, row in self._rows.get(wanted[-1], ())
            if all(a == b for a, b in zip(parts[::-1], wanted[::-1], strict=False))
        ]
        # A stranger may share its name with one of the set's images.
        if len(rows) != 1 or self._in_order:
            raise InputError(
                f"{self.path} has {len(rows) * (not self._in_order)} vectors for {name}; give a "
                ".npz with exactly one for each image, each negative, and each query that is cut "
                "to a box (as query:NAME)"
            )
        return rows[0]


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return *path.parent.parts, path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
