"""The one scan: from each query region to the nearest region of each image, page by page.

Retrieval, classification and matching differ only in what they keep of those minima.
"""

import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from one_jax.arrays import Tensor
from one_jax.core.ranking import Ranking
from one_jax.engine import kernels
from one_jax.engine.aligned import in_large_pages
from one_jax.engine.blocks import next_power_of_two, previous_power_of_two
from one_jax.engine.devices import (
    AXIS,
    Devices,
    calls_in_flight,
    on_cpu,
    replicate,
    scatter,
    spread,
)
from one_jax.engine.index import Index, Page
from one_jax.engine.kernels import Form, Kernel, Nearest
from one_jax.engine.pages import PADDING, SMALL_PAGE_IMAGES, pages
from one_jax.engine.queries import Batch
from one_jax.lazy import prefetched

# Stored regions scanned in one step on a CPU; the size that measured fastest.
_CPU_ROWS = 2**11
# An accelerator's step is bounded by the values that it holds: distances and decoded rows.
_ACCELERATOR_VALUES = 2**28
# Every `top_k` up to this shares one program.
_MIN_KEPT = 512

State = TypeVar("State")


class Scan:
    """One batch of queries against an index, or against some candidates in it."""

    def __init__(
        self,
        index: Index,
        batch: Batch,
        candidates: np.ndarray | None,
        form: Form,
        devices: Devices,
        locate: bool = False,
    ) -> None:
        self.locate = locate
        self.index, self.batch, self.candidates, self.devices = index, batch, candidates, devices
        flat = batch.vectors.reshape(-1, batch.vectors.shape[-1])
        self.kernel: Kernel
        self.kernel_axis: int | None
        if form in ("tables", "bytes"):
            # Each device makes its own tables, which are much larger than the query.
            prepare = spread(_prepare_tables, devices, (0, None, None), form=form)
            copies = replicate((flat, index.quantizer), devices)
            self.kernel = prepare(np.arange(len(devices)), *copies)
            if on_cpu(devices) and candidates is None:
                self.kernel = scatter(jax.tree.map(in_large_pages, self.kernel), devices)
            self.kernel_axis = 0
        else:
            self.kernel = replicate(kernels.product_kernel(flat, index.quantizer, form), devices)
            self.kernel_axis = None
        rows = _CPU_ROWS if on_cpu(devices) else _ACCELERATOR_VALUES // sum(flat.shape)
        self.step = previous_power_of_two(rows // index.rows.shape[1])
        if on_cpu(devices) and not locate and kernels.runs_natively(form, index.quantizer):
            # It holds no more than a few rows' distances, so it takes a page in one step.
            self.kernel, self.step = kernels.NATIVE_KERNELS[form](*self.kernel), SMALL_PAGE_IMAGES

    def nearest_images(self, top_k: int) -> Ranking:
        """Only each page's best images leave their device."""
        keep = max(_MIN_KEPT, next_power_of_two(top_k))
        if self.candidates is not None and on_cpu(self.devices):
            keep = SMALL_PAGE_IMAGES  # NumPy sorts so few sooner than XLA picks from them.
        ids, distances = self._each_page(_best_images, keep=keep)
        # Padding is at +inf, but must come after the images that are there too.
        return best(np.where(ids == PADDING, np.nan, distances), top_k, ids)

    def class_distances(self) -> Float[Tensor, "queries classes"]:
        """The minimum is over all of a class's images, on all devices, before the mean."""
        shape = next_power_of_two(self.index.classes), *self.batch.weights.shape
        no_minima = spread(_no_minima, self.devices, (0,), shape=shape)
        minima = no_minima(np.arange(len(self.devices)))
        axes = 0, self.kernel_axis, 0, None
        lower = spread(_lower_class_minima, self.devices, axes, step=self.step)
        for page in pages(self.index, self.candidates, self.devices):
            minima = lower(jax.block_until_ready(minima), self.kernel, page, self.batch.leave_out)
        means = spread(_class_means, self.devices, (0, None))(minima, self.batch.weights)
        return np.asarray(means)[0, :, : self.index.classes]

    def matches(self) -> Nearest:
        """Every minimum, as `[queries, images, regions]`."""
        ids, found = self._each_page(_all_minima, locate=self.locate)
        return jax.tree.map(lambda part: part[:, ids[0] != PADDING], found)

    def _each_page(self, per_page: Callable[..., Any], **options: Any) -> Any:
        """Its `[queries, images, ...]` results, joined over pages and devices."""
        axes = self.kernel_axis, 0, None, None
        run = spread(per_page, self.devices, axes, step=self.step, **options)

        def scan(page: Page) -> Any:
            found = run(self.kernel, page, self.batch.weights, self.batch.leave_out)
            return jax.tree.map(np.asarray, found)

        remaining = pages(self.index, self.candidates, self.devices)
        first = list(itertools.islice(remaining, 2))
        every, calls = itertools.chain(first, remaining), calls_in_flight(self.devices)
        # One page is not worth starting threads for.
        alone = len(first) == 1
        results = map(scan, every) if alone else prefetched(scan, every, workers=calls, ahead=calls)

        def join(*parts: Tensor) -> Tensor:
            return np.concatenate([shard for part in parts for shard in part], axis=1)

        return jax.tree.map(join, *results)


def best(distances: Tensor, top_k: int, ids: Tensor | None = None) -> Ranking:
    """The `top_k` smallest of each row; among equals, the earlier comes first."""
    order = np.argsort(distances, axis=-1, stable=True)[..., :top_k].astype(np.int32)
    chosen = order if ids is None else np.take_along_axis(ids, order, axis=-1)
    return Ranking(chosen, np.take_along_axis(distances, order, axis=-1))


def _weighted_mean(minima: Array, weights: Array) -> Array:
    """The core's, in fewer steps, since these weights sum to 1 and no gradient is taken."""
    return (jnp.where(weights > 0, minima, 0) * weights).sum(axis=-1)


def _prepare_tables(_device: Array, queries: Array, quantizer: Any, form: Form) -> Kernel:
    return kernels.table_kernel(queries, quantizer, form)


def _fold(
    update: Callable[[State, Nearest, Array], State],
    state: State,
    kernel: Kernel,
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
        found = kernel.nearest(rows, mask, locate)
        distances, where = jax.tree.map(lambda p: p.reshape(images, len(leave_out), -1), found)
        hidden = ids[:, None] == leave_out
        visible = jnp.where(hidden[..., None], jnp.inf, distances)
        return update(state, Nearest(visible, where), start)

    if images == size:
        return scan_some(jnp.int32(0), state)
    # Padding is at the end, and is not scanned.
    used = (page.ids != PADDING).sum()
    return jax.lax.fori_loop(0, -(-used // images), scan_some, state)


def _written(whole: Array, part: Array, start: Array) -> Array:
    return jax.lax.dynamic_update_slice_in_dim(whole, part.astype(whole.dtype), start, axis=0)


def _best_images(
    kernel: Kernel, page: Page, weights: Array, leave_out: Array, step: int, keep: int
) -> Ranking:
    def note(distances: Array, found: Nearest, start: Array) -> Array:
        return _written(distances, _weighted_mean(found.distances, weights), start)

    unknown = jnp.full((len(page.ids), len(weights)), jnp.inf, jnp.float32)
    distances = _fold(note, unknown, kernel, page, leave_out, step).T
    if keep >= len(page.ids):
        return Ranking(jnp.broadcast_to(page.ids, distances.shape), distances)
    negated, order = jax.lax.top_k(-distances, keep)
    return Ranking(page.ids[order], -negated)


def _all_minima(
    kernel: Kernel, page: Page, weights: Array, leave_out: Array, step: int, locate: bool
) -> tuple[Tensor, Nearest]:
    def note(whole: Nearest, found: Nearest, start: Array) -> Nearest:
        return jax.tree.map(lambda *pair: _written(pair[0], pair[1], start), whole, found)

    shape = len(page.ids), *weights.shape
    nowhere = jnp.zeros(shape, jnp.int32) if locate else None
    unknown = Nearest(jnp.full(shape, jnp.inf, jnp.float32), nowhere)
    found = _fold(note, unknown, kernel, page, leave_out, step, locate)
    return page.ids[None], jax.tree.map(lambda part: part.swapaxes(0, 1), found)


def _no_minima(_device: Array, shape: tuple[int, ...]) -> Array:
    return jnp.full(shape, jnp.inf, jnp.float32)


def _lower_class_minima(
    minima: Array, kernel: Kernel, page: Page, leave_out: Array, step: int
) -> Array:
    def lower(minima: Array, found: Nearest, start: Array) -> Array:
        labels = jax.lax.dynamic_slice_in_dim(page.labels, start, len(found.distances))
        # An unlabelled image's -1 is out of range, so it is dropped.
        return minima.at[labels].min(found.distances, mode="drop", wrap_negative_indices=False)

    return _fold(lower, minima, kernel, page, leave_out, step)


def _class_means(minima: Array, weights: Array) -> Tensor:
    return _weighted_mean(jax.lax.pmin(minima, AXIS), weights).T
