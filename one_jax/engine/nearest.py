"""Ranks images by one scan: on the devices, or else in place by the native kernels.

A shortlist takes less time to scan than to gather and hand to a device.
"""

import math
from collections.abc import Callable

import jax
import numpy as np

from one_jax.arrays import Segmented
from one_jax.core.pq import Quantizer
from one_jax.core.ranking import Ranking
from one_jax.engine import kernels
from one_jax.engine.aligned import in_large_pages
from one_jax.engine.blocks import on_host
from one_jax.engine.devices import Devices, on_cpu
from one_jax.engine.index import Index
from one_jax.engine.kernels import Form
from one_jax.engine.native import in_place
from one_jax.engine.queries import Batch
from one_jax.engine.scan import Scan, best

# Bytes that one call reads, and minima that it returns. Ctrl-C is heard between calls.
_STEP_BYTES, _STEP_MINIMA = 2**26, 2**20

_table_kernel = jax.jit(kernels.table_kernel, static_argnames="form")


def nearest_images(
    index: Index,
    batch: Batch,
    candidates: np.ndarray | None,
    form: Form,
    devices: Devices,
    top_k: int,
) -> Ranking:
    rows, mask, weights = map(on_host, (index.rows, index.mask, batch.weights))
    natively = on_cpu(devices) and kernels.runs_natively(form, index.quantizer)
    sharded = candidates is None and (len(devices) > 1 or index.resident)
    if sharded or not natively or not isinstance(rows, np.ndarray | Segmented):
        return Scan(index, batch, candidates, form, devices).nearest_images(top_k)
    ids = np.arange(len(index), dtype=np.int32) if candidates is None else candidates
    queries = np.asarray(batch.vectors).reshape(-1, batch.vectors.shape[-1])
    minima = (_by_tables if form == "bytes" else _by_products)(queries, index.quantizer, form)

    def ranked(some: np.ndarray) -> Ranking:
        runs = [(rows, some)] if isinstance(rows, np.ndarray) else rows.in_place(some)
        images = in_place.Images(runs, mask[some], index.quantizer is not None)
        found = minima(images).reshape(len(some), *weights.shape)
        found[:, weights == 0] = 0
        means = np.einsum("iqr,qr->qi", np.maximum(found, 0, out=found), weights)
        visible = images.mask.any(axis=1) & (some != np.asarray(batch.leave_out)[:, None])
        return best(np.where(visible, means, np.inf), top_k, np.broadcast_to(some, means.shape))

    image_bytes = math.prod(rows.shape[1:]) * rows.dtype.itemsize
    step = max(1, min(_STEP_BYTES // image_bytes, _STEP_MINIMA // len(queries)))
    steps = map(ranked, np.split(ids, range(step, len(ids), step)))
    kept, distances = map(np.hstack, zip(*steps, strict=True))
    return best(distances, top_k, kept)


def _by_products(
    queries: np.ndarray, quantizer: Quantizer | None, form: Form
) -> Callable[[in_place.Images], np.ndarray]:
    asked, codebooks = jax.device_get(kernels.product_kernel(queries, quantizer, form))
    lengths = np.square(asked).sum(axis=1)
    return lambda images: (
        lengths + in_place.least_distances(asked, codebooks, images, rounded=form == "int8")
    )


def _by_tables(
    queries: np.ndarray, quantizer: Quantizer | None, form: Form
) -> Callable[[in_place.Images], np.ndarray]:
    tables, steps, offsets = jax.device_get(_table_kernel(queries, quantizer, form))
    tables = list(map(in_large_pages, tables))

    def minima(images: in_place.Images) -> np.ndarray:
        sums = np.hstack([in_place.least_sums(table, images) for table in tables])
        return np.asarray(offsets + steps * sums[:, : len(steps)])

    return minima
