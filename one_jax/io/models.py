"""Fitted pytrees as plain arrays plus JSON, so that storing one needs no pickle."""

import dataclasses
import importlib
from typing import Any

import jax
import numpy as np

from one_jax.arrays import Rows
from one_jax.errors import InputError

# Stored files hold these names, so a class that moves or is renamed keeps its entry.
_KINDS = {
    "model": "one_jax.model.model.Model",
    "recipe": "one_jax.settings.Recipe",
    "projection": "one_jax.core.pca.Projection",
    "quantizer": "one_jax.core.pq.Quantizer",
    "index": "one_jax.engine.index.Index",
    "signatures": "one_jax.engine.signatures.Signatures",
    "regions": "one_jax.core.regions.Regions",
    "linear_slem": "one_jax.core.linear_slem.LinearSlem",
    "kernel_slem": "one_jax.core.kernel_slem.KernelSlem",
    "class_slem": "one_jax.core.class_slem.ClassSlem",
    "gist_classifier": "one_jax.model.classifier.GistClassifier",
    "word_cue": "one_jax.core.cues.WordCue",
    "calibration": "one_jax.core.calibration.Calibration",
    "gaussian_kernel": "one_jax.core.kernels.GaussianKernel",
    "polynomial_kernel": "one_jax.core.kernels.PolynomialKernel",
    "query_windows": "one_jax.model.stages.QueryWindows",
    "verification": "one_jax.model.stages.Verification",
    "slem_reranker": "one_jax.model.rerank.SlemReranker",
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
            named = enumerate(node.items())
            return {"dict": {key: describe(value, f"{name}-{n}") for n, (key, value) in named}}
        if type(node) is tuple:
            items = {str(n): describe(item, f"{name}-{n}") for n, item in enumerate(node)}
            return {"kind": "tuple", "fields": items}
        if kind := kinds.get(f"{type(node).__module__}.{type(node).__name__}"):
            stored = [f.name for f in dataclasses.fields(node) if f.metadata.get("stored", True)]
            fields = {key: describe(getattr(node, key), f"{name}-{key}") for key in stored}
            return {"kind": kind, "fields": fields}
        if isinstance(node, Rows):
            return describe(node[:], name)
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
    if structure["kind"] == "tuple":
        return tuple(restore_model(node, arrays) for node in structure["fields"].values())
    if structure["kind"] not in _KINDS:
        raise InputError(f"this release has no model {structure['kind']!r}; upgrade one_jax")
    module, _, name = _KINDS[structure["kind"]].rpartition(".")
    fields = restore_model({"dict": structure["fields"]}, arrays)
    return getattr(importlib.import_module(module), name)(**fields)
