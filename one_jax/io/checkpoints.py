"""Orbax checkpoints of fitted pytrees."""

import json
import os
import shutil
import uuid
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import orbax.checkpoint as ocp
from filelock import FileLock

from one_jax.errors import InputError
from one_jax.io.files import replacing, sync, sync_tree
from one_jax.io.models import flatten_model, restore_model
from one_jax.settings import checkpoint_folder

FORMAT_VERSION = 2
_MANIFEST = "model.json"


def save_checkpoint(name: str | os.PathLike[str], model: Any) -> Path:
    """Store any registered pytree of arrays, numbers and text, and return its folder.

    A relative `name` is taken under the checkpoints folder. An earlier checkpoint of that name
    stays whole until the new one is.

    >>> save_checkpoint("run", {"mean": np.zeros(3), "epoch": 2}).name
    'run'
    """
    folder = checkpoint_folder() / name
    structure, arrays = flatten_model(model)
    # Orbax refuses empty arrays; their shapes are in the manifest.
    filled = {key: np.ascontiguousarray(array) for key, array in arrays.items() if array.size}
    manifest = {
        "format_version": FORMAT_VERSION,
        "generation": f"arrays-{uuid.uuid4().hex}",
        "arrays": {key: [array.shape, array.dtype.name] for key, array in arrays.items()},
        "model": structure,
    }
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        # Not `force=True`, which deletes the old checkpoint before it writes the new.
        generation = folder / str(manifest["generation"])
        if filled:
            with ocp.StandardCheckpointer() as checkpointer:
                checkpointer.save(generation, filled)
            sync_tree(generation)
        with replacing(folder / _MANIFEST) as file:
            file.write(json.dumps(manifest, indent=1).encode())
        sync(folder)
        for stale in set(folder.glob("arrays-" + "[0-9a-f]" * 32 + "*")) - {generation}:
            shutil.rmtree(stale)
    return folder


def has_checkpoint(name: str | os.PathLike[str]) -> bool:
    return (checkpoint_folder() / name / _MANIFEST).is_file()


def load_checkpoint(name: str | os.PathLike[str], *, classes: Collection[type] = ()) -> Any:
    """Restore what `save_checkpoint` stored, as host arrays that suit any number of devices.

    `classes` are those of your own that it holds, such as a re-ranker's.

    >>> _ = save_checkpoint("run", {"mean": np.zeros(3)})
    >>> load_checkpoint("run")
    {'mean': array([0., 0., 0.])}
    """
    folder = checkpoint_folder() / name
    if isinstance(classes, type) or not all(isinstance(kind, type) for kind in classes):
        raise InputError(f"classes={classes!r} is no list of classes; give one, as in [MyStage]")
    if not has_checkpoint(name):
        raise InputError(f"there is no checkpoint in {folder}; check the name, or save one first")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"the checkpoint in {folder} has format version {manifest['format_version']}, "
                f"and this release reads up to {FORMAT_VERSION}; upgrade one_jax"
            )
        arrays = {key: np.empty(*layout) for key, layout in manifest["arrays"].items()}
        if target := {key: np.atleast_1d(array) for key, array in arrays.items() if array.size}:
            with ocp.StandardCheckpointer() as checkpointer:
                restored = checkpointer.restore(folder / manifest["generation"], target)
            arrays |= {key: array.reshape(arrays[key].shape) for key, array in restored.items()}
    except InputError:
        raise
    except Exception as error:  # Orbax wraps storage errors in plain exceptions.
        raise InputError(
            f"the checkpoint in {folder} is damaged ({str(error)[:200]}); "
            "delete that folder and fit the model again"
        ) from error
    return restore_model(manifest["model"], arrays, classes)
