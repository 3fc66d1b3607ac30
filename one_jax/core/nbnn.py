"""ONE's distance (Xie et al., 2015), which is that of naive-Bayes nearest neighbour:

    d(q, G) = sum_k w_k min_{r in G} |q_k - r|^2

for a query with regions q_k, and a group G that holds the regions of an image or of a class.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import HIGHEST
from one_jax.errors import InputError


@jax.jit
def nbnn_distances(
    query: Float[Tensor, "regions dim"],
    gallery: Float[Tensor, "images stored dim"],
    *,
    weights: Float[Tensor, " regions"] | None = None,
    mask: Bool[Tensor, "#images stored"] | None = None,
) -> Float[Array, " images"]:
    """The mean squared distance from the query's regions to the nearest in each image.

    Args:
        query: one image's region vectors.
        gallery: the other images'.
        weights: how much each query region counts. They are scaled to sum to 1.
        mask: false for gallery regions to leave out. An image with none is at +inf.

    >>> gallery = jnp.array([[[0.0], [5.0]], [[1.0], [2.0]]])
    >>> nbnn_distances(jnp.array([[0.0], [4.0]]), gallery).tolist()
    [0.5, 2.5]
    """
    return weighted_mean(nearest(region_distances(query, gallery), mask), weights)


def region_distances(
    query: Float[Tensor, "regions dim"], gallery: Float[Tensor, "images stored dim"]
) -> Float[Array, "images regions stored"]:
    """The squared distance between every pair of regions."""
    if query.ndim != 2 or gallery.ndim != 3 or query.shape[1] != gallery.shape[2]:
        raise InputError(
            f"the query has shape {query.shape} and the gallery {gallery.shape}; give "
            "[regions, dim] and [images, regions, dim], and use jax.vmap for many queries"
        )
    dtype = jnp.result_type(jnp.float32, query, gallery)
    query, gallery = query.astype(dtype), gallery.astype(dtype)
    products = jnp.einsum("kd,nrd->nkr", query, gallery, precision=HIGHEST)
    lengths = jnp.square(query).sum(axis=1)[:, None] + jnp.square(gallery).sum(axis=2)[:, None]
    return (lengths - 2 * products).clip(0)


def nearest(
    distances: Float[Tensor, "images regions stored"],
    mask: Bool[Tensor, "#images stored"] | None = None,
) -> Float[Array, "images regions"]:
    return jnp.where(True if mask is None else mask[..., None, :], distances, jnp.inf).min(axis=-1)


def class_minima(
    minima: Float[Tensor, "images regions"], labels: Int[Tensor, " images"], *, classes: int
) -> Float[Array, "classes regions"]:
    """The minimum over a class's images comes before the mean. The label -1 joins no class."""
    return jax.ops.segment_min(minima, labels, classes)


def weighted_mean(
    minima: Float[Tensor, "*groups regions"], weights: Float[Tensor, "... regions"] | None = None
) -> Float[Array, "*groups"]:
    """A region of no weight counts for nothing, even at +inf."""
    shares = jnp.ones(minima.shape[-1]) if weights is None else weights
    missing = jnp.isinf(minima)
    mean = (jnp.where(missing, 0, minima) * shares).sum(axis=-1) / shares.sum(axis=-1)
    return jnp.where((missing & (shares > 0)).any(axis=-1), jnp.inf, mean)
