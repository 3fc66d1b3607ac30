"""Fitted pytrees as plain arrays plus JSON, so that storing one needs no pickle."""

import dataclasses
import enum
import importlib
import inspect
from collections import OrderedDict
from collections.abc import Iterable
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
    "unlabelled_evidence": "one_jax.model.classifier.UnlabelledEvidence",
    "neighbourhood": "one_jax.core.neighbourhood.Neighbourhood",
    "patch_coder": "one_jax.model.patches.PatchCoder",
    "word_cue": "one_jax.core.cues.WordCue",
    "calibration": "one_jax.core.calibration.Calibration",
    "gaussian_kernel": "one_jax.core.kernels.GaussianKernel",
    "polynomial_kernel": "one_jax.core.kernels.PolynomialKernel",
    "query_windows": "one_jax.model.proposers.QueryWindows",
    "nearest_images": "one_jax.model.proposers.NearestImages",
    "votes": "one_jax.model.proposers.Votes",
    "details": "one_jax.model.details.Details",
    "ordering": "one_jax.model.ordering.Ordering",
    "verification": "one_jax.pixels.verification.Verification",
    "sift": "one_jax.pixels.keypoints.Sift",
    "matcher": "one_jax.pixels.matching.Matcher",
    "slem_reranker": "one_jax.model.rerank.SlemReranker",
}
_SCALARS: tuple[Any, ...] = bool, int, float, str
_CONTAINERS = {kind.__name__: kind for kind in (tuple, list, set, frozenset, dict, OrderedDict)}


def flatten_model(model: Any) -> tuple[Any, dict[str, np.ndarray]]:
    """The structure of a model, fit for JSON, and its arrays by name."""
    arrays: dict[str, np.ndarray] = {}
    kinds = {path: kind for kind, path in _KINDS.items()}
    # For messages: JAX's flattening does not say which attribute each part came from.
    paths: dict[int, str] = {}
    modules: dict[str, str] = {}

    def describe(node: Any, name: str, path: str) -> Any:
        kind, path, attributes = type(node), paths.get(id(node), path), _attributes(node)
        paths.update({id(value): f"{path}.{key}" for key, value in attributes.items()})

        def named(parts: dict[str, Any]) -> dict[str, Any]:
            return {key: describe(part, f"{name}-{key}", path) for key, part in parts.items()}

        def numbered(parts: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
            return {
                str(key): describe(part, f"{name}-{n}", f"{path}[{key!r}]")
                for n, (key, part) in enumerate(parts)
            }

        if node is None or kind in _SCALARS:
            return node
        if isinstance(node, type):
            return {"class": node.__qualname__}
        if isinstance(node, jax.Array | np.ndarray | np.generic):
            arrays[name], form = _plain_array(node, path)
            return {"array": name, **form}
        if isinstance(node, dict) and kind.__module__ in ("builtins", "collections"):
            container = "OrderedDict" if kind is OrderedDict else "dict"
            if container == "dict" and all(type(key) is str for key in node):
                return {"dict": numbered(node.items())}
            paths.update({id(value): f"{path}[{key!r}]" for key, value in node.items()})
            return {"kind": container, "fields": numbered(enumerate(node.items()))}
        if kind in _CONTAINERS.values():
            return {"kind": kind.__name__, "fields": numbered(enumerate(node))}
        if known := kinds.get(f"{kind.__module__}.{kind.__name__}"):
            return {"kind": known, "fields": named(attributes)}
        if parts := _own_parts(node, attributes):
            if modules.setdefault(kind.__qualname__, kind.__module__) != kind.__module__:
                raise InputError(f"{path} is a second class named {kind.__qualname__}; rename it")
            return {"class": kind.__qualname__, "names": _field_names(kind), "parts": named(parts)}
        if isinstance(node, Rows):
            return describe(node[:], name, path)
        raise InputError(
            f"cannot store {path}, a {kind.__name__}; store arrays, numbers, text, and lists, "
            "dicts or registered pytrees of them. A function of your own, such as a kernel, can "
            "be set to None first and put back after loading"
        )

    return describe(model, "model", "model"), arrays


def restore_model(
    structure: Any, arrays: dict[str, np.ndarray], classes: Iterable[type] = ()
) -> Any:
    """A class is one of `_KINDS` or of `classes`: a name in a file never imports anything."""
    given = {kind.__qualname__: kind for kind in classes}

    def each(parts: dict[str, Any]) -> dict[str, Any]:
        return {key: restore(part) for key, part in parts.items()}

    def restore(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "array" in node:
            array = arrays[node["array"]]
            if "dtype" in node:
                array = array.view(node["dtype"]).reshape(node["shape"])
            return array[()] if "scalar" in node else array
        if "dict" in node:
            return each(node["dict"])
        if name := node.get("class"):
            if name not in given:
                raise InputError(
                    f"this holds a {name}, which is not a class of one_jax's models; "
                    f"give the class, as in load_checkpoint(name, classes=[{name}])"
                )
            if "parts" not in node:
                return given[name]
            if _field_names(given[name]) != node["names"]:
                raise InputError(f"{name} was saved with the fields {node['names']}; give it those")
            parts = each(node["parts"])
            try:
                return _own_object(given[name], parts)
            except (LookupError, RuntimeError, TypeError, ValueError) as error:
                raise InputError(
                    f"cannot rebuild a {name} ({error}); define and register it as it was saved"
                ) from error
        if node["kind"] in _CONTAINERS:
            return _CONTAINERS[node["kind"]](each(node["fields"]).values())
        if node["kind"] not in _KINDS:
            raise InputError(f"this release has no model {node['kind']!r}; upgrade one_jax")
        module, _, name = _KINDS[node["kind"]].rpartition(".")
        return getattr(importlib.import_module(module), name)(**each(node["fields"]))

    return restore(structure)


def _plain_array(node: Any, path: str) -> tuple[np.ndarray, dict[str, Any]]:
    """An array that Orbax can hold, and what turns it back into `node`."""
    if not isinstance(dtype := node.dtype, np.dtype) or dtype.hasobject or dtype.type is np.void:
        raise InputError(f"cannot store {path}, an array of {dtype}; convert it to numbers or text")
    if isinstance(node, np.ma.MaskedArray):
        raise InputError(f"cannot store {path}, a masked array; store its data and its mask")
    # A scalar may be a static field, which must stay hashable.
    form: dict[str, Any] = {"scalar": True} if isinstance(node, np.generic) else {}
    array = np.asarray(node)
    if dtype.kind in "USMm" or dtype.type in (np.longdouble, np.clongdouble) or not dtype.isnative:
        form |= {"dtype": array.dtype.str, "shape": array.shape}
        return array.ravel().view(np.uint8), form
    return array, form


def _field_names(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [f.name for f in dataclasses.fields(kind) if f.metadata.get("stored", True)]
    return list(getattr(kind, "_fields", ()))


def _attributes(node: Any) -> dict[str, Any]:
    names = _field_names(type(node)) or getattr(node, "__dict__", [])
    return {name: getattr(node, name) for name in names if hasattr(node, name)}


def _own_parts(node: Any, attributes: dict[str, Any]) -> dict[str, Any] | None:
    """What `_own_object` makes `node` from; None if nothing says what it consists of."""
    if isinstance(node, enum.Enum):
        return {"arguments": [node.value]}
    if isinstance(node, tuple) and hasattr(node, "_fields"):
        return {"arguments": list(node)}
    flat = jax.tree_util.default_registry.flatten_one_level(node)
    # `register_static` flattens an object to itself.
    if flat and flat[1] is not node:
        return {"children": list(flat[0]), "static": flat[1]}
    for base in (*_SCALARS, *_CONTAINERS.values()):
        if isinstance(node, base):
            return {"arguments": [base(node)]}
    record = dataclasses.is_dataclass(node)
    if record and (names := inspect.signature(type(node)).parameters).keys() <= attributes.keys():
        # Its constructor makes its functions again, but may change the values that it is given.
        values = {k: v for k, v in attributes.items() if not callable(v)}
        return {"keywords": {name: attributes[name] for name in names}, "attributes": values}
    return {"attributes": vars(node)} if (flat or record) and hasattr(node, "__dict__") else None


def _own_object(kind: type, parts: dict[str, Any]) -> Any:
    if "arguments" in parts:
        return kind(*parts["arguments"])
    if "keywords" in parts or "attributes" in parts:
        node: Any = kind(**parts["keywords"]) if "keywords" in parts else object.__new__(kind)
        for name, value in parts.get("attributes", {}).items():
            object.__setattr__(node, name, value)
        return node
    # Early releases of JAX have no public way to call a class's own unflattening.
    if not hasattr(jax.tree_util.PyTreeDef, "from_node_data_and_children"):
        return jax._src.tree_util._registry[kind].from_iter(parts["static"], parts["children"])
    leaves = [jax.tree.structure(0)] * len(parts["children"])
    registry, data = jax.tree_util.default_registry, (kind, parts["static"])
    tree = jax.tree_util.PyTreeDef.from_node_data_and_children(registry, data, leaves)
    return tree.unflatten(parts["children"])
