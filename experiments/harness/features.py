"""One unit vector an image: the base features of the SLEM slides."""

import functools
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from experiments.harness.words import vocabulary_of
from experiments.harness.workspace import Workspace
from one_jax.baselines.spoc import with_spoc
from one_jax.baselines.vlad import VLAD_WORDS, encode_vlad
from one_jax.core.linalg import unit_length
from one_jax.engine.checks import require_finite
from one_jax.engine.grid import grid_regions
from one_jax.errors import InputError
from one_jax.io.folders import IMAGE_SUFFIXES
from one_jax.io.images import ImageSource
from one_jax.model.describe_cached import describe_cached

BUILT_IN = ("global", "spoc", "vlad")


class Named(NamedTuple):
    images: Sequence[ImageSource]
    names: Sequence[str]


def base_features(
    kind: str, workspace: Workspace, negatives: Named, *others: Named
) -> list[np.ndarray]:
    """Features of the negatives, then of each other group. `kind` is built in, or a file."""
    groups = negatives, *others
    if kind == "vlad":
        sifts = [workspace.sift(group.images) for group in groups]
        vocabulary = vocabulary_of(workspace, sifts[0], VLAD_WORDS)
        found = [[encode_vlad(vocabulary, sift) for sift in some] for some in sifts]
    elif kind == "global":
        found = [list(workspace.describe(*group).global_vectors()) for group in groups]
    elif kind == "spoc":
        spoc, whole = with_spoc(workspace.backbone), grid_regions(layers=1)
        describe = functools.partial(
            describe_cached, checkpoints=workspace.checkpoints, progress=True
        )
        found = [list(describe(spoc, group.images, whole)[:][:, 0]) for group in groups]
    else:
        stored = FeatureFile(Path(kind))
        found = [[stored[name] for name in group.names] for group in groups]
    return [np.asarray(unit_length(np.array(vectors, np.float32))) for vectors in found]


class FeatureFile:
    """A `.npz` of `names` and `vectors`. A name may have more folders or fewer, or no suffix."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with np.load(path) as stored:
                names, self._vectors = stored["names"].astype(str), stored["vectors"].astype("f4")
        except (OSError, ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
            raise InputError(
                f"cannot read features from {path} ({error}); use {', '.join(BUILT_IN)}, or a file "
                "from np.savez(FILE, names=[text, ...], vectors=[images, dim])"
            ) from error
        if self._vectors.ndim != 2 or names.shape != self._vectors.shape[:1]:
            raise InputError(
                f"{path} has names of shape {names.shape} and vectors of shape "
                f"{self._vectors.shape}; give one row of vectors for each name"
            )
        require_finite(self._vectors, f"the vectors in {path}")
        self._rows: dict[str, list[tuple[tuple[str, ...], int]]] = {}
        for row, name in enumerate(names):
            parts = _parts(name)
            self._rows.setdefault(parts[-1], []).append((parts, row))

    def __getitem__(self, name: str) -> np.ndarray:
        wanted = _parts(name)
        rows = [
            row
            for parts, row in self._rows.get(wanted[-1], ())
            if all(a == b for a, b in zip(parts[::-1], wanted[::-1], strict=False))
        ]
        if len(rows) != 1:
            raise InputError(
                f"{self.path} has {len(rows)} vectors for {name}; it needs exactly one for each "
                "image, each negative, and each query that is cut to a box (as query:NAME)"
            )
        return self._vectors[rows[0]]


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.replace("\\", "/"))
    return *path.parent.parts, path.stem if path.suffix.lower() in IMAGE_SUFFIXES else path.name
