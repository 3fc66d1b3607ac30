"""The searchable database, and the fixed-size pages in which devices read it."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, Real

from one_jax.aligned import aligned_zeros
from one_jax.arrays import (
    Rows,
    Tensor,
    broadcast,
    is_traced,
    namespace,
    on_host,
    pad_rows,
    require_finite,
    static,
)
from one_jax.compress.pca import Projection, project
from one_jax.compress.pq import Quantizer, encode_pq
from one_jax.devices import Devices, choose_devices, on_cpu, scatter
from one_jax.errors import InputError
from one_jax.nearest.signatures import Signatures, random_planes, sign_images, word_pages

UNLABELLED = -1
PADDING = -1
# From this many images on, a search shortlists by signatures first.
CASCADE_IMAGES = 20_000

# What one device reads in one call. A small page suits a CPU's cache, and any shortlist.
SMALL_PAGE_BYTES, LARGE_PAGE_BYTES = 2**25, 2**28
SMALL_PAGE_IMAGES, LARGE_PAGE_IMAGES = 2**11, 2**15
_BUILD_VECTORS = 2**14


class Page(NamedTuple):
    """Some images for each device. Padding comes last, with the id `PADDING` and no true mask."""

    rows: Real[Tensor, "*devices images regions width"]
    mask: Bool[Tensor, "*devices images regions"]
    ids: Int[Tensor, "*devices images"]
    labels: Int[Tensor, "*devices images"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Index:
    """Region vectors or PQ codes, with the models that queries must pass through too.

    Attributes:
        rows: projected vectors, or their codes, perhaps packed. They may stay on disk.
        mask: false for padding and for whatever is left out.
        labels: each image's class, from 0, or -1 for none.
        projection: applied to the database and to every query.
        quantizer: what the codes refer to.
        classes: one more than the highest label.
        signatures: what a large database is shortlisted by.
        resident: pages that `shard_index` left on `devices`. They are never stored.
    """

    rows: Real[Tensor, "images regions width"]
    mask: Bool[Tensor, "images regions"]
    labels: Int[Tensor, " images"]
    projection: Projection | None = None
    quantizer: Quantizer | None = None
    classes: int = static(default=0)
    signatures: Signatures | None = None
    resident: tuple[Page, ...] = dataclasses.field(default=(), metadata={"stored": False})
    devices: Devices | None = dataclasses.field(
        default=None, metadata={"static": True, "stored": False}
    )

    def __len__(self) -> int:
        return len(self.rows)


def build_index(
    descriptors: Rows,
    *,
    projection: Projection | None = None,
    quantizer: Quantizer | None = None,
    labels: Int[Tensor, " images"] | Sequence[int] | None = None,
    classes: int | None = None,
    mask: Bool[Tensor, "*#images regions"] | None = None,
) -> Index:
    """Project, and perhaps quantise, `[images, regions, dim]` descriptors.

    Args:
        descriptors: as `describe` returns them.
        projection: from `fit_pca`; without one, descriptors are compared as they are.
        quantizer: from `fit_pq`; without one, search is exact.
        labels: class numbers from 0, for `classify`; -1 leaves an image unlabelled.
        classes: the number of classes. It is needed only when `labels` is traced.
        mask: false for padding, where images have different numbers of regions.

    >>> build_index(np.ones((6, 5, 16)), labels=[0, 0, 1, 1, 2, -1]).classes
    3
    """
    if len(descriptors.shape) != 3:
        raise InputError(
            f"descriptors have shape {descriptors.shape}; give [images, regions, dim], "
            "as in vectors[:, None] for one vector an image"
        )
    if not math.prod(descriptors.shape):
        raise InputError("the database is empty; give at least one image with one region")
    traced = is_traced(descriptors, projection, quantizer)
    xp, shape = namespace(mask, labels), descriptors.shape[:2]
    mask = broadcast(xp.asarray(True if mask is None else mask, bool), shape, "mask", xp)
    step = len(descriptors) if traced else max(1, _BUILD_VECTORS // shape[1])
    source = on_host(descriptors)
    chunks = (
        _encode(source[start : start + step], mask[start : start + step], projection, quantizer)
        for start in range(0, len(descriptors), step)
    )
    rows = next(chunks) if traced else _collect(chunks, len(descriptors))
    index = Index(rows, mask, np.full(len(rows), UNLABELLED, np.int32), projection, quantizer)
    # Signs keep angles, which stand for distances only between centred unit vectors.
    if projection is not None and len(index) >= CASCADE_IMAGES and not is_traced(index):
        planes = random_planes(projection.dim)
        signatures = Signatures(planes, sign_images(planes, rows, quantizer, mask))
        index = dataclasses.replace(index, signatures=signatures)
    return index if labels is None else with_labels(index, labels, classes)


def with_labels(
    index: Index, labels: Int[Tensor, " images"] | Sequence[int], classes: int | None = None
) -> Index:
    """The same images with other labels."""
    numbers = labels if isinstance(labels, jax.core.Tracer) else np.asarray(labels)
    if numbers.shape != (len(index),) or numbers.dtype.kind not in "iu":
        raise InputError(
            f"labels are {numbers.dtype} of shape {numbers.shape}; give one integer for each of "
            f"the {len(index)} images (np.unique(names, return_inverse=True) numbers names)"
        )
    if not isinstance(numbers, jax.core.Tracer):
        needed = int(numbers.max()) + 1
        classes = needed if classes is None else classes
        if numbers.min() < UNLABELLED or needed > classes:
            raise InputError(f"labels are out of range; use 0 to {classes - 1}, or -1 for none")
    elif classes is None:
        raise InputError("labels are traced, so they cannot be counted; give classes= as well")
    return _changed(index, labels=numbers.astype(np.int32), classes=classes)


def restrict_index(index: Index, mask: Bool[Tensor, "#images #regions"]) -> Index:
    """Leave out regions or whole images, without copying any. Ids keep their meaning.

    >>> from one_jax import build_index, search
    >>> gallery = np.random.default_rng(0).normal(size=(6, 5, 16))
    >>> odd = restrict_index(build_index(gallery), np.arange(6)[:, None] % 2 == 1)
    >>> sorted(search(odd, gallery[0]).ids.tolist())
    [1, 3, 5]
    """
    xp = namespace(index.mask, mask)
    try:
        both = _unrepeated(index.mask) & _unrepeated(xp.asarray(mask, bool))
        # Signatures would still stand for the regions that are left out.
        signatures = index.signatures if np.shape(mask)[-1:] == (1,) else None
        return _changed(index, mask=xp.broadcast_to(both, index.mask.shape), signatures=signatures)
    except (TypeError, ValueError) as error:
        images, regions = index.mask.shape
        raise InputError(
            f"mask has shape {np.shape(mask)}; give ({images}, {regions}), ({images}, 1) to "
            f"leave out images, or ({regions},) to leave out regions"
        ) from error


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


def has_regions(index: Index) -> Bool[np.ndarray, " images"]:
    return np.broadcast_to(_unrepeated(np.asarray(index.mask)).any(axis=1), len(index))


def pages(index: Index, candidates: Tensor | None, devices: Devices) -> Iterator[Page]:
    """The whole index, or just the candidates, in order."""
    if candidates is None and index.resident and devices == index.devices:
        return iter(index.resident)
    return _cut_pages(index, candidates, devices)


def _cut_pages(index: Index, candidates: Tensor | None, devices: Devices) -> Iterator[Page]:
    size = _page_size(index, len(index if candidates is None else candidates), devices)
    xp = jnp if isinstance(candidates, jax.core.Tracer) else np
    rows, mask, labels = (
        on_host(column) if xp is np else jnp.asarray(column)
        for column in (index.rows, index.mask, index.labels)
    )
    ids = np.arange(len(index), dtype=np.int32) if candidates is None else candidates
    for start in range(0, len(ids), span := size * len(devices)):
        some = ids[start : start + span]
        chosen = slice(start, start + span) if candidates is None else some
        columns = rows[chosen], mask[chosen], some, labels[chosen]
        fills = 0, False, PADDING, UNLABELLED
        yield Page(
            *(_shared(c, fill, len(devices), size) for c, fill in zip(columns, fills, strict=True))
        )


def _page_size(index: Index, count: int, devices: Devices) -> int:
    image_bytes = math.prod(index.rows.shape[1:]) * index.rows.dtype.itemsize

    def fitting(most_bytes: int, most_images: int) -> int:
        return min(1 << max(1, most_bytes // image_bytes).bit_length() - 1, most_images)

    large = fitting(LARGE_PAGE_BYTES, LARGE_PAGE_IMAGES)
    # Padding is not scanned, but it would be sent to an accelerator.
    fills = not on_cpu(devices) and 2 * count >= large * len(devices)
    return large if fills else fitting(SMALL_PAGE_BYTES, SMALL_PAGE_IMAGES)


def _shared(column: Tensor, fill: int, devices: int, size: int) -> Tensor:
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


def _unrepeated(mask: Tensor) -> Tensor:
    """A broadcast view with its repeated axes at length one."""
    if not isinstance(mask, np.ndarray):
        return mask
    return mask[tuple(slice(None if stride else 1) for stride in mask.strides)]


def _changed(index: Index, **changes: Any) -> Index:
    return dataclasses.replace(index, resident=(), **changes)


def _encode(
    chunk: Tensor, mask: Tensor, projection: Projection | None, quantizer: Quantizer | None
) -> Tensor:
    vectors = namespace(chunk, mask).where(mask[..., None], chunk, 0).astype(np.float32)
    require_finite(vectors, "the database's descriptors")
    if projection is not None:
        vectors = project(projection, vectors)
    return vectors if quantizer is None else encode_pq(quantizer, vectors)


def _collect(chunks: Iterator[Tensor], count: int) -> np.ndarray:
    first = next(chunks)
    rows, filled = aligned_zeros((count, *first.shape[1:]), first.dtype), len(first)
    rows[:filled] = first
    for chunk in chunks:
        rows[filled : filled + len(chunk)] = chunk
        filled += len(chunk)
    return rows
