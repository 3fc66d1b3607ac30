"""The exemplar SVM: SLEM's objective with the hinge loss, which has no closed form.

With the exemplar weighted as much as all n negatives together, the bias drops out of the dual:

    maximise 2 sum_i a_i - |sum_i a_i (x - z_i)|^2 / (2 lambda)  over  0 <= a_i <= 1 / n,

and w is proportional to sum_i a_i (x - z_i). The dual is smooth, and its step size is known.
"""

import functools

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length

_MIN_STEPS, _MAX_STEPS = 500, 20_000


@functools.partial(jax.jit, static_argnames="steps")
def solve_exemplar_svms(
    negatives: Float[Tensor, "count dim"],
    exemplars: Float[Tensor, "exemplars dim"],
    regularization: float | Float[Tensor, ""],
    *,
    steps: int | None = None,
) -> Float[Array, "exemplars dim"]:
    """w / |w| of each. A gradient needs a fixed number of `steps`."""
    # Accelerated descent needs steps by the root of the condition number.
    needed = jnp.clip(60 * regularization**-0.5, _MIN_STEPS, _MAX_STEPS)
    last = needed.astype(jnp.int32) if steps is None else steps
    count, mean = len(negatives), negatives.mean(axis=0)
    z, x = negatives - mean, exemplars - mean
    with jax.default_matmul_precision("highest"):
        xz, xx = x @ z.T, jnp.square(x).sum(axis=1, keepdims=True)
        gram = z @ z.T if count < z.shape[1] else None
        curvature = count * xx + jnp.square(z).sum()  # bounds the dual's largest eigenvalue
        optimizer = optax.sgd(1.0, momentum=1 - 25 / needed, nesterov=True)

        def improve(_: Array, state: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
            duals, momentum = state
            total = duals.sum(axis=1, keepdims=True)
            zz = duals @ z @ z.T if gram is None else duals @ gram
            margins = total * (xx - xz) - (duals * xz).sum(axis=1, keepdims=True) + zz
            gradient = (margins - 2 * regularization) / curvature
            updates, momentum = optimizer.update(gradient, momentum)
            moved = optax.apply_updates(duals, updates)
            return optax.projections.projection_box(moved, 0, 1 / count), momentum

        start = jnp.zeros_like(xz)
        duals, _ = jax.lax.fori_loop(0, last, improve, (start, optimizer.init(start)))
        return unit_length(duals.sum(axis=1, keepdims=True) * x - duals @ z)
