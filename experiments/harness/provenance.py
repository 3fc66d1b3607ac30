"""What it takes to get a result again."""

import argparse
import importlib.metadata
import platform
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax

from experiments.harness.datasets import LabelledImages, RetrievalSet
from experiments.harness.workspace import Workspace
from one_jax.io.cache import cache_key
from one_jax.io.images import ImageSource, content_hash

_LIBRARIES = "one-jax", "jax", "jaxlib", "flax", "numpy", "pillow", "scikit-learn"
# These change where a result goes, and not the result.
_OUTPUT_FLAGS = "json", "save", "out", "checkpoints", "list_images"


def provenance(
    arguments: argparse.Namespace, workspace: Workspace, data: LabelledImages | RetrievalSet
) -> dict[str, Any]:
    flags = {name: _plain(v) for name, v in vars(arguments).items() if name not in _OUTPUT_FLAGS}
    return {
        "versions": {"python": platform.python_version(), **_versions()},
        "commit": _commit(),
        "device": jax.devices()[0].device_kind,
        "weights_sha256": dict(workspace.fingerprints),
        "data_fingerprint": data_fingerprint(data),
        "settings": {**flags, **{k: _plain(v) for k, v in vars(workspace.recipe).items()}},
        "seed": workspace.seed,
    }


def data_fingerprint(data: LabelledImages | RetrievalSet) -> str:
    """Of the images' contents and the right answers, wherever the files lie."""
    if isinstance(data, LabelledImages):
        return cache_key(_contents(data.images), data.labels.tolist())
    answers = [
        (int(q.image), q.positives.tolist(), q.ignored.tolist(), q.box) for q in data.queries
    ]
    pictures = [query.picture for query in data.queries if query.picture]
    return cache_key(_contents(data.images), _contents(pictures), answers)


def _contents(images: Sequence[ImageSource]) -> str:
    return cache_key(*map(content_hash, images))


def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            versions[library] = importlib.metadata.version(library)
    return versions


def _commit() -> str | None:
    """None unless this runs from a checkout. Uncommitted changes add `-dirty`."""
    root = Path(__file__).parents[2]
    command = "git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"
    with suppress(OSError, subprocess.CalledProcessError):
        if (root / ".git").exists():
            return subprocess.check_output(command, cwd=root, text=True).strip()
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if value is None or isinstance(value, bool | int | float):
        return value
    return str(value) if isinstance(value, str | Path) else type(value).__name__
