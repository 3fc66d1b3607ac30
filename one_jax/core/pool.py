"""Region descriptors pooled from one feature map."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.linalg import HIGHEST


@jax.jit
def pool_regions(
    feature_map: Float[Tensor, "height width dim"], boxes: Float[Tensor, "regions 4"]
) -> Float[Array, "regions dim"]:
    """The mean of the map over each box; a cell counts by the area of it that the box covers.

    >>> pool_regions(jnp.array([[[2.0], [4.0]]]), jnp.array([[0.25, 0, 0.75, 1]])).tolist()
    [[3.0]]
    """
    height, width, _ = feature_map.shape
    rows = _coverage(boxes[:, 1], boxes[:, 3], height)
    columns = _coverage(boxes[:, 0], boxes[:, 2], width)
    cells = rows[:, :, None] * columns[:, None, :]
    return jnp.einsum("rhw,hwd->rd", cells, feature_map, precision=HIGHEST)


def _coverage(start: Tensor, stop: Tensor, cells: int) -> Float[Array, "regions cells"]:
    edges = jnp.clip(jnp.linspace(0, 1, cells + 1), start[:, None], stop[:, None])
    return jnp.diff(edges, axis=1) / (stop - start)[:, None]
