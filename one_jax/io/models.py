"""Fitted pytrees as plain arrays plus JSON, so that storing one needs no pickle."""

import dataclasses
import importlib
from typing import Any

import jax
import numpy as np

from one_jax.errors import InputError

# Stored files hold these names, so a class that moves or is renamed keeps its entry.
_KINDS = {
    "projection": "one_jax.compress.pca.Projection",
    "quantizer": "one_jax.compress.pq.Quantizer",
    "index": "one_jax.nearest.index.Index",
    "signatures": "one_jax.nearest.signatures.Signatures",
    "regions": "one_jax.regions.grid.Regions",
    "linear_slem": "one_jax.exemplar.linear_slem.LinearSlem",
    "kernel_slem": "one_jax.exemplar.kernel_slem.KernelSlem",
    "class_slem": "one_jax.exemplar.class_slem.ClassSlem",
    "gist_classifier": "one_jax.pipeline.gists.GistClassifier",
    "calibration": "one_jax.evaluate.calibration.Calibration",
    "gaussian_kernel": "one_jax.exemplar.kernels.GaussianKernel",
    "polynomial_kernel": "one_jax.exemplar.kernels.PolynomialKernel",
}


def flatten_model(model: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """The structure of a model, fit for JSON, and its arrays by name."""
    arrays: dict[str, np.ndarray] = {}
    kinds = {path: kind for kind, path in _KINDS.items()}

    def describe(node: Any, name: str) -> Any:
        if isinstance(node, jax.Array | np.ndarray | np.generic):
            arrays[name] = np.asarray(node)
            return {"array": name}
        if node is None or isinstance(node, str | bool | int | float):
            return node
        if isinstance(node, dict) and all(isinstance(key, str) for key in node):
            items = enumerate(node.items())
            return {"dict": {key: describe(value, f"{name}-{n}") for n, (key, value) in items}}
        if kind := kinds.get(f"{type(node).__module__}.{type(node).__name__}"):
            stored = [f.name for f in dataclasses.fields(node) if f.metadata.get("stored", True)]
            fields = {key: describe(getattr(node, key), f"{name}-{key}") for key in stored}
            return {"kind": kind, "fields": fields}
        raise InputError(
            f"cannot store {name.replace('-', '.')}, a {type(node).__name__}; store one_jax's "
            "models, arrays, numbers and text, or a dict of them. A function of your own, such "
            "as a kernel, can be set to None first and put back after loading"
        )

    return describe(model, "model"), arrays


def restore_model(structure: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(structure, dict):
        return structure
    if "array" in structure:
        return arrays[structure["array"]]
    if "dict" in structure:
        return {key: restore_model(node, arrays) for key, node in structure["dict"].items()}
    if structure["kind"] not in _KINDS:
        raise InputError(f"this release has no model {structure['kind']!r}; upgrade one_jax")
    module, _, name = _KINDS[structure["kind"]].rpartition(".")
    fields = restore_model({"dict": structure["fields"]}, arrays)
    return getattr(importlib.import_module(module), name)(**fields)
