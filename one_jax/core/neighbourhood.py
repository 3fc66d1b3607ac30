"""What a collection's images say of each other, with no labels.

An image's nearest neighbours are mostly of its class, so their mean has less of what is peculiar to
it. And a walk from neighbour to neighbour seldom leaves a class, so an image from which no walk
reaches an example is probably of a class that has none.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import matmul, unit_length

# How many neighbours an image is averaged with, and how many a walk can step to.
AVERAGED, LINKED = 20, 8
# A neighbour counts this much if the image is not among its own neighbours.
_ONE_SIDED_PULL, _ONE_SIDED_LINK = 0.5, 0.1
# The chance that a walk goes on.
_PERSISTENCE = 0.95
# Above this, two vectors are of one picture.
_SAME = 0.9995


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Neighbourhood:
    """A graph of some images.

    Attributes:
        vectors: of unit length.
        real: false for padding.
        radii: each one's similarity to the last of its `AVERAGED` and of its `LINKED` neighbours.
        walks: (I - persistence x the normalised graph)^-1, which sums the walks of every length.
    """

    vectors: Float[Tensor, "nodes dim"]
    real: Bool[Tensor, " nodes"]
    radii: Float[Tensor, "nodes 2"]
    walks: Float[Tensor, "nodes nodes"]


class Neighbours(NamedTuple):
    """Of some vectors, in a neighbourhood.

    Attributes:
        pull: the weighted mean of the nearest nodes.
        nodes: where a walk starts.
        weights: of those, such that the walks from a vector back to itself sum to 1.
        density: the mean similarity to those.
    """

    pull: Float[Tensor, "queries dim"]
    nodes: Int[Tensor, "queries linked"]
    weights: Float[Tensor, "queries linked"]
    density: Float[Tensor, " queries"]


@jax.jit
def fit_neighbourhood(
    vectors: Float[Tensor, "nodes dim"], real: Bool[Tensor, " nodes"]
) -> Neighbourhood:
    similarities, nodes = _nearest(vectors, real, vectors)
    rows, identity = jnp.arange(len(vectors))[:, None], jnp.eye(len(vectors))
    links = (
        jnp.zeros_like(identity).at[rows, nodes[:, :LINKED]].set(_link_weights() * real[:, None])
    )
    links = jnp.sqrt(links * links.T) + _ONE_SIDED_LINK * (links + links.T)
    scales = jax.lax.rsqrt(links.sum(axis=1).clip(1e-6))
    walks = jnp.linalg.inv(identity - _PERSISTENCE * links * scales * scales[:, None])
    return Neighbourhood(vectors, real, similarities[:, (AVERAGED - 1, LINKED - 1)], walks)


@jax.jit
def find_neighbours(graph: Neighbourhood, vectors: Float[Tensor, "queries dim"]) -> Neighbours:
    """A vector that is a node is not its own neighbour."""
    similarities, nodes = _nearest(graph.vectors, graph.real, vectors)
    mutual = similarities[..., None] >= jnp.asarray(graph.radii)[nodes] - 1e-5
    shares = 1 / jnp.arange(1, AVERAGED + 1)
    shares = shares / shares.sum() * jnp.where(mutual[..., 0], 1, _ONE_SIDED_PULL)
    pull = matmul(shares[:, None] * (similarities > -1)[:, None], jnp.asarray(graph.vectors)[nodes])
    nodes, weights = nodes[:, :LINKED], _link_weights() * (mutual[:, :LINKED, 1] + _ONE_SIDED_LINK)
    between = jnp.asarray(graph.walks)[nodes[:, :, None], nodes[:, None]]
    returns = (weights[:, :, None] * between * weights[:, None]).sum(axis=(1, 2))
    weights *= jax.lax.rsqrt(returns)[:, None]
    return Neighbours(pull[:, 0], nodes, weights, similarities[:, :LINKED].mean(axis=1))


def smoothed(vectors: Tensor, neighbours: Neighbours, share: Tensor | float) -> Array:
    return unit_length(vectors + share * neighbours.pull)


def reach(
    walks_to_classes: Float[Tensor, "nodes classes"], neighbours: Neighbours
) -> Float[Array, "queries classes"]:
    """The walks from each vector to each class's examples. An example gives itself 1."""
    ends = jnp.asarray(walks_to_classes)[neighbours.nodes]
    return matmul(neighbours.weights[:, None], ends)[:, 0]


def _nearest(nodes: Tensor, real: Tensor, vectors: Tensor) -> tuple[Array, Array]:
    similarities = matmul(vectors, nodes.T)
    found = jax.lax.top_k(jnp.where(real & (similarities < _SAME), similarities, -1), AVERAGED)
    # If XLA sees these sliced again, it sorts whole rows, which takes ten times as long.
    return jax.lax.optimization_barrier(found[0]), jax.lax.optimization_barrier(found[1])


def _link_weights() -> Array:
    return jnp.arange(1.0, LINKED + 1) ** -0.5
