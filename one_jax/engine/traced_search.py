"""A search under a caller's JAX transformation: the index's arrays, handed to the core whole."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec
from jaxtyping import Array, Int

from one_jax.arrays import Tensor
from one_jax.core.linalg import unfolded
from one_jax.core.nbnn import class_minima, weighted_mean
from one_jax.core.ranking import Matches, Ranking, nearest_regions, rank
from one_jax.engine.index import Index
from one_jax.engine.pca import project
from one_jax.engine.queries import Request


def _any_sharding(function: Callable[..., Any]) -> Callable[..., Any]:
    """On a mesh with explicit axes, ranking needs its inputs whole; the compiler sees to that."""

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        if not mesh.explicit_axes:
            return function(*arguments)
        leaves, structure = jax.tree.flatten(arguments)
        arrays = {n: leaf for n, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}

        def with_arrays(given: dict[int, Array]) -> Any:
            merged = [given.get(n, leaf) for n, leaf in enumerate(leaves)]
            return function(*jax.tree.unflatten(structure, merged))

        return jax.sharding.auto_axes(with_arrays, out_sharding=PartitionSpec())(arrays)

    return run


@_any_sharding
def search(index: Index, request: Request, top_k: int) -> Ranking:
    minima, _ = _visible_minima(index, request)
    distances = weighted_mean(minima, request.weights[:, None])
    return _as_asked(request, rank(distances, request.candidates, top_k=top_k))


@_any_sharding
def classify(index: Index, request: Request, top_k: int) -> Ranking:
    minima, ids = _visible_minima(index, request)
    labels, classes, present = jnp.asarray(index.labels)[ids], index.classes, None
    if classes > len(index) + 1:
        # Labels with large gaps are renumbered. Unlabelled images get a class at +inf.
        classes, minima = len(index) + 1, jnp.where(labels[:, None] < 0, jnp.inf, minima)
        last = jnp.where(labels < 0, index.classes - 1, labels)
        present, labels = jnp.unique(last, return_inverse=True, size=classes)
    by_class = jax.vmap(lambda own: class_minima(own, labels, classes=classes))(minima)
    distances = weighted_mean(by_class, request.weights[:, None])
    return _as_asked(request, rank(distances, present, top_k=top_k))


def match_regions(index: Index, request: Request, images: Tensor | None, locate: bool) -> Matches:
    found = _matches(index, request, images)
    return _as_asked(request, found if locate else Matches(found.distances, None))


def _visible_minima(index: Index, request: Request) -> tuple[Array, Int[Tensor, " images"]]:
    ids = jnp.arange(len(index)) if request.candidates is None else request.candidates
    hidden = ids == request.leave_out[:, None]
    minima = _matches(index, request, request.candidates).distances
    return jnp.where(hidden[..., None], jnp.inf, minima), ids


def _matches(index: Index, request: Request, images: Tensor | None) -> Matches:
    queries: Tensor = jnp.where(request.weights[..., None] > 0, request.queries[:], 0)
    if index.projection is not None:
        queries = project(index.projection, queries)
    rows, mask = unfolded(jnp.asarray(index.rows[:])), jnp.asarray(index.mask)
    if images is not None:
        rows, mask = rows[jnp.asarray(images)], mask[jnp.asarray(images)]
    return nearest_regions(queries, rows, mask, index.quantizer)


def _as_asked(request: Request, result: Any) -> Any:
    return jax.tree.map(lambda part: part[0], result) if request.single else result
