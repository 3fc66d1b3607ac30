"""A pickle names each class by its module, so modules that have moved keep their old names."""

import importlib
import sys

_MOVED = {
    "one_jax.compress.pca": "one_jax.core.pca",
    "one_jax.compress.pq": "one_jax.core.pq",
    "one_jax.exemplar.linear_slem": "one_jax.core.linear_slem",
    "one_jax.nearest.index": "one_jax.engine.index",
    "one_jax.nearest.signatures": "one_jax.engine.signatures",
}


def accept_old_pickles() -> None:
    for old, new in _MOVED.items():
        sys.modules.setdefault(old, importlib.import_module(new))
