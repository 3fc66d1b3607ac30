"""Tells host code when it must give way to the core.

Blocks, pages and threads need values. Under a caller's `jit`, `vmap` or `grad` there are none, so
an exported function asks once, and then runs its counterpart in `core`.
"""

from typing import Any

import jax
import jax.numpy as jnp


def is_traced(*trees: Any) -> bool:
    """Whether any work on these would be traced. Under `jit`, even work on constants is."""
    return not is_known(trees) or not is_known(_staged_zero())


def is_known(tree: Any) -> bool:
    """Whether the values can be read, and so checked."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@jax.jit
def _staged_zero() -> jax.Array:
    return jnp.zeros(())
