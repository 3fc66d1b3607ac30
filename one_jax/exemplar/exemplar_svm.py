"""The exemplar SVM: SLEM's objective with the hinge loss, which has no closed form.

With the exemplar weighted as much as all n negatives together, the bias drops out of the dual:

    maximise 2 sum_i a_i - |sum_i a_i (x - z_i)|^2 / (2 lambda)  over  0 <= a_i <= 1 / n,

and w is proportional to sum_i a_i (x - z_i). The dual is smooth, and its step size is known.
"""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from one_jax.arrays import HIGHEST, Tensor, check_parameter, map_vectors, unit_length
from one_jax.exemplar.checks import check_exemplars, check_negatives
from one_jax.settings import check_count

_BLOCK = 128
_MIN_STEPS, _MAX_STEPS = 500, 20_000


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
    resident = jnp.asarray(negatives, jnp.float32)
    gram = _centred_gram(resident) if len(negatives) < negatives.shape[1] else None
    return map_vectors(
        lambda block: _solve(resident, gram, block, regularization, steps), exemplars, _BLOCK
    )


@jax.jit
def _centred_gram(negatives: Array) -> Array:
    centred = negatives - negatives.mean(axis=0)
    return jnp.matmul(centred, centred.T, precision=HIGHEST)


@jax.jit
def _solve(
    negatives: Array,
    gram: Array | None,
    exemplars: Array,
    regularization: Array,
    steps: Array | None,
) -> Array:
    # Accelerated descent needs steps by the root of the condition number.
    needed = jnp.clip(60 * regularization**-0.5, _MIN_STEPS, _MAX_STEPS)
    steps = needed.astype(jnp.int32) if steps is None else steps
    count, mean = len(negatives), negatives.mean(axis=0)
    z, x = negatives - mean, exemplars - mean
    with jax.default_matmul_precision("highest"):
        xz, xx = x @ z.T, jnp.square(x).sum(axis=1, keepdims=True)
        curvature = count * xx + jnp.square(z).sum()  # bounds the dual's largest eigenvalue
        optimizer = optax.sgd(1.0, momentum=1 - 25 / needed, nesterov=True)

        def improve(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
            duals, momentum = state
            total = duals.sum(axis=1, keepdims=True)
            zz = duals @ z @ z.T if gram is None else duals @ gram
            margins = total * (xx - xz) - (duals * xz).sum(axis=1, keepdims=True) + zz
            updates, momentum = optimizer.update(
                (margins - 2 * regularization) / curvature, momentum
            )
            moved = optax.apply_updates(duals, updates)
            return optax.projections.projection_box(moved, 0, 1 / count), momentum

        start = jnp.zeros_like(xz)
        duals, _ = jax.lax.fori_loop(0, steps, improve, (start, optimizer.init(start)))
        return unit_length(duals.sum(axis=1, keepdims=True) * x - duals @ z)
