"""The exemplar SVM with its input checked, solved a block of exemplars at a time."""

import jax
import jax.numpy as jnp
from jaxtyping import Float

from one_jax.arrays import Tensor
from one_jax.core.exemplar_svm import solve_exemplar_svms
from one_jax.engine.blocks import map_vectors
from one_jax.engine.checks import check_exemplars, check_negatives, check_parameter
from one_jax.settings import check_count

_BLOCK = 128


def encode_exemplar_svm(
    negatives: Float[Tensor, "count dim"],
    exemplars: Float[Tensor, "*exemplars dim"],
    *,
    regularization: float | Float[Tensor, ""] = 1e-2,
    steps: int | None = None,
) -> Float[Tensor, "*exemplars dim"]:
    """The feature w / |w| of each exemplar's SVM. A block of exemplars is solved together.

    By default a smaller `regularization` gets more `steps`, as it needs them to converge.

    >>> negatives = jax.random.normal(jax.random.key(0), (50, 8))
    >>> encode_exemplar_svm(negatives[3:], negatives[:3]).shape
    (3, 8)
    """
    check_negatives(negatives)
    check_exemplars(exemplars, negatives.shape[1])
    check_parameter("regularization", regularization)
    if steps is not None:
        check_count("steps", steps)

    def solve(fixed: tuple[Tensor, Tensor], block: Tensor) -> jax.Array:
        return solve_exemplar_svms(fixed[0], block, fixed[1], steps=steps)

    fixed = jnp.asarray(negatives, jnp.float32), regularization
    return map_vectors(solve, fixed, exemplars, _BLOCK)
