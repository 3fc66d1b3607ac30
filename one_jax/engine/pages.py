"""The fixed-size pages in which devices read an index."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from one_jax.engine.aligned import aligned_zeros
from one_jax.engine.blocks import next_power_of_two, on_host, pad_rows, previous_power_of_two
from one_jax.engine.devices import Devices, choose_devices, on_cpu, scatter
from one_jax.engine.index import UNLABELLED, Index, Page
from one_jax.engine.signatures import word_pages

PADDING = -1
# What one device reads in one call. A small page suits a CPU's cache, and any shortlist.
SMALL_PAGE_BYTES, LARGE_PAGE_BYTES = 2**25, 2**28
SMALL_PAGE_IMAGES, LARGE_PAGE_IMAGES = 2**11, 2**15
_LEAST_PAGE = 16


def shard_index(index: Index, devices: Sequence[Any] | None = None) -> Index:
    """Share the database among devices and keep it there between searches.

    Without this, each search streams the database from the host to all local devices.

    >>> from one_jax import build_index, search
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> search(shard_index(build_index(gallery)), gallery[4], top_k=1).ids.tolist()
    [4]
    """
    chosen = choose_devices(devices)
    pages = tuple(scatter(page, chosen) for page in _cut_pages(index, None, chosen))
    if signatures := index.signatures:
        words = tuple(scatter(page, chosen) for page in word_pages(signatures.bits, chosen))
        signatures = dataclasses.replace(signatures, resident=words)
    return dataclasses.replace(index, resident=pages, signatures=signatures, devices=chosen)


def pages(index: Index, candidates: np.ndarray | None, devices: Devices) -> Iterator[Page]:
    """The whole index, or just the candidates, in order."""
    if candidates is None and index.resident and devices == index.devices:
        return iter(index.resident)
    return _cut_pages(index, candidates, devices)


def _cut_pages(index: Index, candidates: np.ndarray | None, devices: Devices) -> Iterator[Page]:
    size = _page_size(index, candidates, devices)
    rows, mask, labels = map(on_host, (index.rows, index.mask, index.labels))
    ids = np.arange(len(index), dtype=np.int32) if candidates is None else candidates
    for start in range(0, len(ids), span := size * len(devices)):
        some = ids[start : start + span]
        chosen = slice(start, start + span) if candidates is None else some
        columns = rows[chosen], mask[chosen], some, labels[chosen]
        filled = zip(columns, (0, False, PADDING, UNLABELLED), strict=True)
        yield Page(*(_shared(column, fill, len(devices), size) for column, fill in filled))


def _page_size(index: Index, candidates: np.ndarray | None, devices: Devices) -> int:
    image_bytes = math.prod(index.rows.shape[1:]) * index.rows.dtype.itemsize
    count = len(index if candidates is None else candidates)
    large = min(previous_power_of_two(LARGE_PAGE_BYTES // image_bytes), LARGE_PAGE_IMAGES)
    small = min(previous_power_of_two(SMALL_PAGE_BYTES // image_bytes), SMALL_PAGE_IMAGES)
    # Padding is not scanned, but it would be sent to an accelerator.
    fills = not on_cpu(devices) and 2 * count >= large * len(devices)
    if fills or candidates is None:
        return large if fills else small
    # A few candidates would wait longer for the padding than for the scan.
    share = max(_LEAST_PAGE, next_power_of_two(-(-count // len(devices))))
    return min(share, small)


def _shared(column: np.ndarray, fill: int, devices: int, size: int) -> np.ndarray:
    """`[devices, size, ...]`, with equal runs of the column at the start of each share."""
    share = -(-len(column) // devices)
    if devices == 1 or share == size:
        return pad_rows(column, devices * size, fill).reshape(devices, size, *column.shape[1:])
    shares = aligned_zeros((devices, size, *column.shape[1:]), column.dtype)
    if fill:
        shares[:] = fill
    for device in range(devices):
        run = column[device * share : (device + 1) * share]
        shares[device, : len(run)] = run
    return shares
