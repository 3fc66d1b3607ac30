"""The one scan: from each query region to the nearest region of each image, page by page.

Retrieval, classification and matching differ only in what they keep of those minima.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.aligned import aligned_zeros
from one_jax.arrays import Tensor, is_traced, namespace, next_power_of_two
from one_jax.devices import AXIS, Devices, calls_in_flight, on_cpu, replicate, scatter, spread
from one_jax.lazy import prefetched
from one_jax.nearest.index import PADDING, Index, Page, pages
from one_jax.nearest.probes import Form, Nearest, Probe, product_probe, table_probe

# Stored regions scanned in one step on a CPU; the sizes that measured fastest.
_CPU_PRODUCT_ROWS, _CPU_TABLE_ROWS = 2**11, 2**11
# An accelerator's step is bounded by the values that it holds: distances and decoded rows.
_ACCELERATOR_VALUES = 2**28
# Every `top_k` up to this shares one program.
_MIN_KEPT = 512

State = TypeVar("State")


class Batch(NamedTuple):
    """Projected queries, the weights of their regions, and the image that each must not see."""

    vectors: Float[Tensor, "queries regions dim"]
    weights: Float[Tensor, "queries regions"]
    leave_out: Int[Tensor, " queries"]


class Ranking(NamedTuple):
    """For each query, images or classes from the nearest on. Ties go to the lower id."""

    ids: Int[Tensor, "*queries top_k"]
    distances: Float[Tensor, "*queries top_k"]


class Scan:
    """One batch of queries against an index, or against some candidates in it."""

    def __init__(
        self, index: Index, batch: Batch, candidates: Tensor | None, form: Form, devices: Devices
    ) -> None:
        self.index, self.batch, self.candidates, self.devices = index, batch, candidates, devices
        self.traced = is_traced(index.rows, index.mask, index.labels, batch, candidates)
        flat = batch.vectors.reshape(-1, batch.vectors.shape[-1])
        self.probe: Probe
        self.probe_axis: int | None
        if form in ("tables", "bytes"):
            # Each device makes its own tables, which are much larger than the query.
            prepare = spread(_prepare_tables, devices, (0, None, None), form=form)
            self.probe = prepare(np.arange(len(devices)), *self._on_all((flat, index.quantizer)))
            if on_cpu(devices) and not self.traced and candidates is None:
                self.probe = scatter(jax.tree.map(_in_large_pages, self.probe), devices)
            self.probe_axis, rows = 0, _CPU_TABLE_ROWS
        else:
            self.probe = self._on_all(product_probe(flat, index.quantizer, form))
            self.probe_axis, rows = None, _CPU_PRODUCT_ROWS
        if not on_cpu(devices):
            rows = _ACCELERATOR_VALUES // sum(flat.shape)
        self.step = max(1, next_power_of_two(rows // index.rows.shape[1] + 1) // 2)

    def nearest_images(self, top_k: int) -> Ranking:
        """Only each page's best images leave their device."""
        keep = max(_MIN_KEPT, next_power_of_two(top_k))
        ids, distances = self._each_page(_best_images, keep=keep)
        # Padding is at +inf, but must come after the images that are there too.
        xp = namespace(distances)
        return best(xp.where(ids == PADDING, np.nan, distances), top_k, ids)

    def class_distances(self) -> Float[Tensor, "queries classes"]:
        """The minimum is over all of a class's images, on all devices, before the mean."""
        shape = next_power_of_two(self.index.classes), *self.batch.weights.shape
        no_minima = spread(_no_minima, self.devices, (0,), shape=shape)
        minima = no_minima(np.arange(len(self.devices)))
        axes = 0, self.probe_axis, 0, None
        lower = spread(_lower_class_minima, self.devices, axes, step=self.step)
        for page in self._pages():
            minima = lower(jax.block_until_ready(minima), self.probe, page, self.batch.leave_out)
        means = spread(_class_means, self.devices, (0, None))(minima, self.batch.weights)
        return namespace(means).asarray(means)[0, :, : self.index.classes]

    def matches(self, locate: bool) -> Nearest:
        """Every minimum, as `[queries, images, regions]`."""
        count = len(self.index if self.candidates is None else self.candidates)
        ids, found = self._each_page(_all_minima, locate=locate)
        # A trace has one device, so all its padding is at the end.
        real = slice(count) if self.traced else ids[0] != PADDING
        return jax.tree.map(lambda part: part[:, real], found)

    def _on_all(self, tree: Any) -> Any:
        return tree if self.traced else replicate(tree, self.devices)

    def _pages(self) -> Iterator[Page]:
        return pages(self.index, self.candidates, self.devices)

    def _each_page(self, kernel: Callable[..., Any], **options: Any) -> Any:
        """The kernel's `[queries, images, ...]` results, joined over pages and devices."""
        axes = self.probe_axis, 0, None, None
        run = spread(kernel, self.devices, axes, step=self.step, **options)
        xp = jnp if self.traced else np

        def scan(page: Page) -> Any:
            found = run(self.probe, page, self.batch.weights, self.batch.leave_out)
            return jax.tree.map(xp.asarray, found)

        remaining = self._pages()
        first = list(itertools.islice(remaining, 2))
        every, calls = itertools.chain(first, remaining), calls_in_flight(self.devices)
        # A trace belongs to its thread, and one page is not worth starting any.
        alone = self.traced or len(first) == 1
        results = map(scan, every) if alone else prefetched(scan, every, workers=calls, ahead=calls)

        def join(*parts: Tensor) -> Tensor:
            return xp.concatenate([shard for part in parts for shard in part], axis=1)

        return jax.tree.map(join, *results)


def best(distances: Tensor, top_k: int, ids: Tensor | None = None) -> Ranking:
    """The `top_k` smallest of each row; among equals, the earlier comes first."""
    xp = namespace(distances)
    order = xp.argsort(distances, axis=-1, stable=True)[..., :top_k].astype(np.int32)
    chosen = order if ids is None else xp.take_along_axis(ids, order, axis=-1)
    return Ranking(chosen, xp.take_along_axis(distances, order, axis=-1))


def weighted_mean(minima: Tensor, weights: Tensor) -> Tensor:
    """The mean over the last axis. A region of no weight counts for nothing, even at +inf."""
    return (namespace(minima, weights).where(weights > 0, minima, 0) * weights).sum(axis=-1)


def _in_large_pages(table: Array) -> np.ndarray:
    """NumPy asks the system for huge pages and XLA does not; random look-ups gain a sixth."""
    copy = aligned_zeros(table.shape, table.dtype)
    copy[:] = table
    return copy


def _prepare_tables(_device: Array, queries: Array, quantizer: Any, form: Form) -> Probe:
    return table_probe(queries, quantizer, form)


def _fold(
    update: Callable[[State, Nearest, Array], State],
    state: State,
    probe: Probe,
    page: Page,
    leave_out: Array,
    step: int,
    locate: bool = False,
) -> State:
    """Hand `update` the `[images, queries, regions]` minima of each step, and where it starts."""
    size = len(page.ids)
    images = min(size, step)

    def scan_some(number: Array, state: State) -> State:
        start = number * images
        rows, mask, ids = (jax.lax.dynamic_slice_in_dim(c, start, images) for c in page[:3])
        found = probe.nearest(rows, mask, locate)
        distances, where = jax.tree.map(lambda p: p.reshape(images, len(leave_out), -1), found)
        hidden = ids[:, None] == leave_out
        return update(
            state, Nearest(jnp.where(hidden[..., None], jnp.inf, distances), where), start
        )

    # Padding is at the end, and is not scanned.
    used = (page.ids != PADDING).sum()
    return jax.lax.fori_loop(0, -(-used // images), scan_some, state)


def _written(whole: Array, part: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, part.astype(whole.dtype), start, axis=0)


def _best_images(
    probe: Probe, page: Page, weights: Array, leave_out: Array, step: int, keep: int
) -> Ranking:
    def note(distances: Array, found: Nearest, start: Array) -> Array:
        return _written(distances, jnp.asarray(weighted_mean(found.distances, weights)), start)

    unknown = jnp.full((len(page.ids), len(weights)), jnp.inf, jnp.float32)
    distances = _fold(note, unknown, probe, page, leave_out, step).T
    if keep >= len(page.ids):
        return Ranking(jnp.broadcast_to(page.ids, distances.shape), distances)
    negated, order = jax.lax.top_k(-distances, keep)
    return Ranking(page.ids[order], -negated)


def _all_minima(
    probe: Probe, page: Page, weights: Array, leave_out: Array, step: int, locate: bool
) -> tuple[Tensor, Nearest]:
    def note(whole: Nearest, found: Nearest, start: Array) -> Nearest:
        return jax.tree.map(lambda *pair: _written(pair[0], pair[1], start), whole, found)

    shape = len(page.ids), *weights.shape
    nowhere = jnp.zeros(shape, jnp.int32) if locate else None
    unknown = Nearest(jnp.full(shape, jnp.inf, jnp.float32), nowhere)
    found = _fold(note, unknown, probe, page, leave_out, step, locate)
    return page.ids[None], jax.tree.map(lambda part: part.swapaxes(0, 1), found)


def _no_minima(_device: Array, shape: tuple[int, ...]) -> Array:
    return jnp.full(shape, jnp.inf, jnp.float32)


def _lower_class_minima(
    minima: Array, probe: Probe, page: Page, leave_out: Array, step: int
) -> Array:
    def lower(minima: Array, found: Nearest, start: Array) -> Array:
        labels = jax.lax.dynamic_slice_in_dim(page.labels, start, len(found.distances))
        # An unlabelled image's -1 is out of range, so it is dropped.
        return minima.at[labels].min(found.distances, mode="drop", wrap_negative_indices=False)

    return _fold(lower, minima, probe, page, leave_out, step)


def _class_means(minima: Array, weights: Array) -> Tensor:
    return weighted_mean(jax.lax.pmin(minima, AXIS), weights).T
