"""The one scan: from each query region to the nearest region of each image, page by page.

Retrieval, classification and matching differ only in what they keep of those minima.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from one_jax.arrays import Tensor, namespace, next_power_of_two
from one_jax.devices import AXIS, Devices, on_cpu, spread
from one_jax.nearest.index import Index, Page, pages
from one_jax.nearest.probes import Form, Nearest, Probe, ProductProbe, make_probe

# Distances held at once on a CPU; the sizes that measured fastest.
_CPU_PRODUCT_STEP, _CPU_TABLE_STEP = 2**22, 2**21
_ACCELERATOR_STEP = 2**28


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
        flat = batch.vectors.reshape(-1, batch.vectors.shape[-1])
        prepare = spread(_prepare, devices, (0, None, None), form=form)
        self.probe = prepare(np.arange(len(devices)), flat, index.quantizer)

    def nearest_images(self, top_k: int) -> Ranking:
        """Only each page's best images leave their device."""
        keep = next_power_of_two(top_k)
        ids, distances = self._joined(self._each_page(_best_images, keep=keep), axis=1)
        return best(distances, top_k, ids)

    def class_distances(self) -> Float[Tensor, "queries classes"]:
        """The minimum is over all of a class's images, on all devices, before the mean."""
        shape = next_power_of_two(self.index.classes), *self.batch.weights.shape
        minima: Tensor = np.full((len(self.devices), *shape), np.inf, np.float32)
        lower = spread(_lower_class_minima, self.devices, (0, 0, 0, None), **self._options())
        for page in self._pages():
            minima = lower(jax.block_until_ready(minima), self.probe, page, self.batch.leave_out)
        means = spread(_class_means, self.devices, (0, None))(minima, self.batch.weights)
        return namespace(means).asarray(means)[0, :, : self.index.classes]

    def matches(self, locate: bool) -> Nearest:
        """Every minimum, as `[queries, images, regions]`."""
        count = len(self.index if self.candidates is None else self.candidates)
        joined = self._joined(self._each_page(_all_minima, locate=locate), axis=1)
        return jax.tree.map(lambda part: part[:, :count], joined)

    def _pages(self) -> Iterator[Page]:
        return pages(self.index, self.candidates, self.devices)

    def _options(self) -> dict[str, int]:
        on_host = _CPU_PRODUCT_STEP if isinstance(self.probe, ProductProbe) else _CPU_TABLE_STEP
        return {"step": on_host if on_cpu(self.devices) else _ACCELERATOR_STEP}

    def _each_page(self, kernel: Any, **options: Any) -> list[Any]:
        run = spread(kernel, self.devices, (0, 0, None, None), **self._options(), **options)
        results: list[Any] = []
        for page in self._pages():
            # One page is prepared while another runs; more would only fill memory.
            jax.block_until_ready(results[-2:-1])
            results.append(run(self.probe, page, self.batch.weights, self.batch.leave_out))
        return results

    @staticmethod
    def _joined(results: list[Any], axis: int) -> Any:
        xp = namespace(results)

        def join(*parts: Tensor) -> Tensor:
            return xp.concatenate([shard for part in parts for shard in xp.asarray(part)], axis)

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


def _prepare(_device: Array, queries: Array, quantizer: Any, form: Form) -> Probe:
    return make_probe(queries, quantizer, form=form)


def _page_minima(
    probe: Probe, page: Page, leave_out: Array, step: int, locate: bool = False
) -> Nearest:
    """Minima as `[images, queries, regions]`, found a few images at a time."""
    size, regions = page.mask.shape
    width = len(probe.queries if isinstance(probe, ProductProbe) else probe.steps)
    images = min(size, next_power_of_two(max(1, step // (regions * width) // 2 + 1)))

    def scan_some(number: Array, found: Nearest) -> Nearest:
        start = number * images
        rows, mask = (jax.lax.dynamic_slice_in_dim(c, start, images) for c in page[:2])
        return jax.tree.map(
            lambda whole, part: jax.lax.dynamic_update_slice_in_dim(whole, part, start, axis=0),
            found,
            probe.nearest(rows, mask, locate),
        )

    if images == size:
        found = probe.nearest(page.rows, page.mask, locate)
    else:
        # Padding is at the end, and is not scanned.
        used = jnp.where(page.mask.any(axis=1), jnp.arange(1, size + 1), 0).max()
        nowhere = jnp.zeros((size, width), int) if locate else None
        nothing = Nearest(jnp.full((size, width), jnp.inf, jnp.float32), nowhere)
        found = jax.lax.fori_loop(0, -(-used // images), scan_some, nothing)
    distances, where = jax.tree.map(lambda part: part.reshape(size, len(leave_out), -1), found)
    hidden = page.ids[:, None] == leave_out
    return Nearest(jnp.where(hidden[..., None], jnp.inf, distances), where)


def _best_images(
    probe: Probe, page: Page, weights: Array, leave_out: Array, step: int, keep: int
) -> Ranking:
    distances = weighted_mean(_page_minima(probe, page, leave_out, step).distances, weights).T
    negated, order = jax.lax.top_k(-distances, min(keep, len(page.ids)))
    return Ranking(page.ids[order], -negated)


def _all_minima(
    probe: Probe, page: Page, _weights: Array, leave_out: Array, step: int, locate: bool
) -> Nearest:
    found = _page_minima(probe, page, leave_out, step, locate)
    return jax.tree.map(lambda part: part.swapaxes(0, 1), found)


def _lower_class_minima(
    minima: Array, probe: Probe, page: Page, leave_out: Array, step: int
) -> Array:
    distances = _page_minima(probe, page, leave_out, step).distances
    # An unlabelled image's -1 is out of range, so it is dropped.
    return jnp.minimum(minima, jax.ops.segment_min(distances, page.labels, len(minima)))


def _class_means(minima: Array, weights: Array) -> Tensor:
    return weighted_mean(jax.lax.pmin(minima, AXIS), weights).T
