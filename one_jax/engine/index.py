"""The searchable database: region vectors or their codes, with masks and labels."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int, Real

from one_jax.arrays import Rows, Tensor, static
from one_jax.core.pca import Projection
from one_jax.core.pq import Quantizer
from one_jax.engine.aligned import aligned_zeros
from one_jax.engine.blocks import on_host
from one_jax.engine.checks import broadcast, require_finite
from one_jax.engine.devices import Devices
from one_jax.engine.pca import project
from one_jax.engine.pq import encode_pq
from one_jax.engine.signatures import Signatures, random_planes, sign_images
from one_jax.engine.tracing import is_known, is_traced
from one_jax.errors import InputError

UNLABELLED = -1
# From this many images on, a search shortlists by signatures first.
CASCADE_IMAGES = 512

_MAX_LABEL = 2**31 - 2
_BUILD_VECTORS = 2**14
_DESCRIPTORS = "the database's descriptors"


class Page(NamedTuple):
    """Some images for each device. Padding comes last, with the id -1 and no true mask."""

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
    check_not_empty(descriptors)
    mask = broadcast(True if mask is None else mask, descriptors.shape[:2], "mask", bool)
    signatures = None
    if is_traced(descriptors, projection, quantizer, mask):
        require_finite(descriptors, _DESCRIPTORS, used=mask)
        vectors = jnp.where(mask[..., None], descriptors[:], 0).astype(np.float32)
        rows = _encode(vectors, projection, quantizer)
    else:
        rows = encode_rows(descriptors, mask, projection, quantizer)
        # Signs keep angles, which stand for distances only between centred unit vectors.
        if projection is not None and len(rows) >= CASCADE_IMAGES:
            planes = random_planes(projection.dim)
            signatures = Signatures(planes, sign_images(planes, rows, quantizer, mask))
    unlabelled = np.full(len(rows), UNLABELLED, np.int32)
    index = Index(rows, mask, unlabelled, projection, quantizer, 0, signatures)
    return index if labels is None else with_labels(index, labels, classes)


def check_not_empty(descriptors: Rows) -> None:
    if not math.prod(descriptors.shape):
        raise InputError("the database is empty; give at least one image with one region")


def with_labels(
    index: Index, labels: Int[Tensor, " images"] | Sequence[int], classes: int | None = None
) -> Index:
    """The same images with other labels."""
    numbers = np.asarray(labels) if is_known(labels) else jnp.asarray(labels)
    remedy = "np.unique(labels, return_inverse=True) numbers any labels from 0"
    if numbers.shape != (len(index),) or numbers.dtype.kind not in "iu":
        raise InputError(
            f"labels are {numbers.dtype} of shape {numbers.shape}; give one integer for each of "
            f"the {len(index)} images ({remedy})"
        )
    if is_known(labels):
        lowest, highest = int(numbers.min()), int(numbers.max())
        classes = highest + 1 if classes is None else classes
        if lowest < UNLABELLED or highest > min(classes - 1, _MAX_LABEL):
            raise InputError(
                f"labels from {lowest} to {highest} are out of range; use 0 to "
                f"{min(classes - 1, _MAX_LABEL)}, or -1 for none ({remedy})"
            )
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
    xp: Any = np if is_known((index.mask, mask)) else jnp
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


def has_regions(index: Index) -> Bool[np.ndarray, " images"]:
    return np.broadcast_to(_unrepeated(np.asarray(index.mask)).any(axis=1), len(index))


def _unrepeated(mask: Tensor) -> Tensor:
    """A broadcast view with its repeated axes at length one."""
    if not isinstance(mask, np.ndarray):
        return mask
    return mask[tuple(slice(None if stride else 1) for stride in mask.strides)]


def _changed(index: Index, **changes: Any) -> Index:
    return dataclasses.replace(index, resident=(), **changes)


def encode_rows(
    descriptors: Rows, mask: Tensor, projection: Projection | None, quantizer: Quantizer | None
) -> Real[np.ndarray, "images regions width"]:
    source, step = on_host(descriptors), max(1, _BUILD_VECTORS // mask.shape[1])
    for start in range(0, len(source), step):
        some = slice(start, start + step)
        vectors = np.where(mask[some][..., None], source[some], 0).astype(np.float32)
        require_finite(vectors, _DESCRIPTORS, first_row=start)
        block = _encode(vectors, projection, quantizer)
        if not start:
            rows = aligned_zeros((len(source), *block.shape[1:]), block.dtype)
        rows[some] = block
    return rows


def _encode(vectors: Tensor, projection: Projection | None, quantizer: Quantizer | None) -> Tensor:
    if projection is not None:
        vectors = project(projection, vectors)
    return vectors if quantizer is None else encode_pq(quantizer, vectors)
