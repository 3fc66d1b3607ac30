"""Products in true float32, and norms and eigenvectors whose gradients stay finite."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor

# Anything lower means TF32 on a GPU, which reorders close distances.
HIGHEST = jax.lax.Precision.HIGHEST


def matmul(left: Tensor, right: Tensor) -> Array:
    return jnp.matmul(left, right, precision=HIGHEST)


def safe_sqrt(values: Tensor) -> Array:
    """The root of what is positive. Elsewhere it is 0, and so is its gradient."""
    return jnp.where(values <= 0, 0, jnp.sqrt(jnp.where(values <= 0, 1, values)))


@jax.jit
def unit_length(vectors: Float[Tensor, "... dim"]) -> Float[Array, "... dim"]:
    """Scale the last axis to length one. A zero vector stays zero."""
    length = safe_sqrt(jnp.square(vectors).sum(axis=-1, keepdims=True))
    return jnp.divide(vectors, jnp.where(length > 0, length, 1))


@jax.jit
def signed_root(vectors: Tensor) -> Array:
    return jnp.sign(vectors) * safe_sqrt(jnp.abs(vectors))


def unfolded(values: Tensor) -> Array:
    """XLA takes many seconds to multiply constants, which data in a caller's closure become."""
    return jax.lax.optimization_barrier(values)


@jax.custom_jvp
def principal_axes(matrix: Float[Array, "n n"]) -> tuple[Float[Array, " n"], Float[Array, "n n"]]:
    """The eigenvalues of a positive semi-definite matrix, falling, and its eigenvectors."""
    values, vectors = jnp.linalg.eigh(matrix, symmetrize_input=False)
    return values[::-1].clip(0), vectors[:, ::-1]


@principal_axes.defjvp
def _principal_axes_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[tuple, tuple]:
    """JAX's own rule divides by the gaps between eigenvalues, and a null space has none."""
    values, vectors = principal_axes(*primals)
    change = matmul(vectors.T, matmul(tangents[0], vectors))
    gaps = values - values[:, None]
    distinct = jnp.abs(gaps) > 16 * jnp.finfo(values.dtype).eps * values[0]
    turn = change * jnp.where(distinct, 1 / jnp.where(distinct, gaps, 1), 0)
    return (values, vectors), (jnp.diagonal(change), matmul(vectors, turn))
