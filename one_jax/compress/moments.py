"""The mean and covariance of more vectors than fit in memory."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from one_jax.arrays import (
    HIGHEST,
    Rows,
    Tensor,
    broadcast,
    pad_rows,
    signed_root,
    unfolded,
    vector_blocks,
)

BLOCK = 1024


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Moments:
    """A count, a mean, and the sum of outer products about that mean."""

    count: Float[Tensor, ""]
    mean: Float[Tensor, " dim"]
    scatter: Float[Tensor, "dim dim"]


def measure_moments(
    vectors: Rows, *, mask: Bool[Tensor, "..."] | None = None, root: bool = False
) -> Moments:
    """The moments of a `[..., dim]` array, or of its signed root, read block by block."""
    dim = vectors.shape[-1]
    total = Moments(*(np.zeros(shape, np.float32) for shape in ((), (dim,), (dim, dim))))
    used = np.True_ if mask is None else mask
    xp = jnp if isinstance(used, jax.core.Tracer) else np
    flags = broadcast(xp.asarray(used, bool), vectors.shape[:-1], "mask", xp).reshape(-1)
    start = 0
    for block, count in vector_blocks(vectors, BLOCK):
        # Waiting for the last block keeps the reader from queueing up the whole array.
        total = jax.block_until_ready(total)
        total = _absorb(total, block, pad_rows(flags[start : start + count], BLOCK), root)
        start += count
    return total


@jax.jit
def _absorb(total: Moments, block: Array, used: Array, root: Array) -> Moments:
    """Chan's update. Raw sums of squares would cancel in float32 when the mean is large."""
    block = unfolded(block).astype(jnp.float32)
    block = jnp.where(used[:, None], jnp.where(root, signed_root(block), block), 0)
    added = used.sum()
    count = total.count + added
    mean = block.sum(axis=0) / jnp.maximum(added, 1)
    centred = jnp.where(used[:, None], block - mean, 0)
    shift, share = mean - total.mean, added / jnp.maximum(count, 1)
    between = jnp.outer(shift, shift) * total.count * share
    within = jnp.matmul(centred.T, centred, precision=HIGHEST)
    return Moments(count, total.mean + share * shift, total.scatter + within + between)
