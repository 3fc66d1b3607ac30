"""The SLEM authors' kernels. Any function from two sets of rows to a Gram matrix will also do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul

Kernel: TypeAlias = Callable[[Any, Any], Array]


@dataclass(frozen=True)
class GaussianKernel:
    """exp(-gamma |x - y|^2)"""

    gamma: float | Float[Tensor, ""] = 0.1

    def __call__(self, x: Float[Array, "m dim"], y: Float[Array, "n dim"]) -> Float[Array, "m n"]:
        lengths = jnp.square(x).sum(axis=1)[:, None] + jnp.square(y).sum(axis=1)
        distances = lengths - 2 * matmul(x, y.T)
        return jnp.exp(-self.gamma * distances.clip(0))


@dataclass(frozen=True)
class PolynomialKernel:
    """x.y + gamma (x.y)^2. With gamma = 0, kernel SLEM is linear SLEM."""

    gamma: float | Float[Tensor, ""] = 0.1

    def __call__(self, x: Float[Array, "m dim"], y: Float[Array, "n dim"]) -> Float[Array, "m n"]:
        products = matmul(x, y.T)
        return products + self.gamma * products**2


KERNELS: dict[str, Callable[[Any], Kernel]] = {
    "gaussian": GaussianKernel,
    "polynomial": PolynomialKernel,
}


def _register(kind: Any) -> None:
    """Not `register_dataclass`: JAX 0.10 takes two with like fields for one, and mixes up jits."""
    jax.tree_util.register_pytree_node(
        kind, lambda kernel: ([kernel.gamma], kind), lambda kind, leaves: kind(*leaves)
    )


_register(GaussianKernel)
_register(PolynomialKernel)


def as_pytree(kernel: Kernel) -> Kernel:
    """A plain function cannot be a leaf of a model; wrapped, it is part of its structure."""
    return jax.tree_util.Partial(kernel) if jax.tree_util.all_leaves([kernel]) else kernel


def self_similarity(kernel: Kernel, rows: Float[Tensor, "n dim"]) -> Float[Array, " n"]:
    return jax.vmap(lambda row: kernel(row[None], row[None])[0, 0])(rows)
