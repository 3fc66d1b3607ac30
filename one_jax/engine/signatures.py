"""An image in 512 bytes: its regions gathered into eight clusters, and each mean cut to signs.

The share of random planes that separate two vectors is their angle over pi. One vector an image
would lose a detail; a cluster of regions keeps it.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real, UInt8, UInt32

from one_jax.arrays import Tensor
from one_jax.core.linalg import unit_length
from one_jax.core.pq import Quantizer, decode_pq, split_segments
from one_jax.engine.aligned import aligned_zeros
from one_jax.engine.blocks import pad_rows, previous_power_of_two
from one_jax.engine.devices import Devices, calls_in_flight, choose_devices, on_cpu
from one_jax.lazy import prefetched

SUMMARIES, BITS = 8, 512
_LLOYD_STEPS = 2
# Images in one call on one device.
_CPU_SIGNED, _ACCELERATOR_SIGNED = 2**4, 2**9
CPU_COMPARED, ACCELERATOR_COMPARED = 2**16, 2**17


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Signatures:
    """Each image's summaries, as the side of each plane that they lie on, lowest bit first.

    `resident` holds the `word_pages` that `shard_index` left on the index's devices.
    """

    planes: Float[Tensor, "dim 512"]
    bits: UInt8[Tensor, "images 8 64"]
    resident: tuple[Array, ...] = field(default=(), metadata={"stored": False})


def word_pages(
    bits: UInt8[Tensor, "images 8 64"], devices: Devices
) -> Iterator[UInt32[Tensor, "devices images 8 16"]]:
    """The last page ends with the last image, so it overlaps the one before and needs no copy."""
    words = np.asarray(bits).view(np.uint32)
    if len(words) < len(devices):
        words = np.pad(words, ((len(devices) - len(words), 0), (0, 0), (0, 0)))
    most = CPU_COMPARED if on_cpu(devices) else ACCELERATOR_COMPARED
    size = min(most, previous_power_of_two(len(words) // len(devices)))
    for start in range(0, len(words), span := size * len(devices)):
        yield words[min(start, len(words) - span) :][:span].reshape(-1, size, *words.shape[1:])


def random_planes(dim: int) -> Float[np.ndarray, "dim 512"]:
    """As near to orthogonal as their number allows, which lowers the noise in an angle."""
    noise = np.random.default_rng(0).normal(size=(max(dim, BITS), min(dim, BITS)))
    frame = np.linalg.qr(noise)[0].astype(np.float32)
    return frame if dim >= BITS else frame.T


def sign_images(
    planes: Float[Tensor, "dim 512"],
    rows: Real[Tensor, "images regions width"],
    quantizer: Quantizer | None = None,
    mask: Bool[Tensor, "#images regions"] | None = None,
) -> UInt8[np.ndarray, "images 8 64"]:
    """The bits of projected vectors or, with a quantizer, of their codes."""
    if quantizer is not None:
        # Reordering the planes spares interleaving every decoded row.
        segments = split_segments(planes.T, len(quantizer.codebooks), quantizer.interleave)
        planes, quantizer = segments.reshape(BITS, -1).T, Quantizer(quantizer.codebooks, False)
    models = jax.device_put((planes, quantizer))
    real = np.broadcast_to(True if mask is None else mask, rows.shape[:2])
    bits = aligned_zeros((len(rows), SUMMARIES, BITS // 8), np.uint8)
    devices = choose_devices(None)
    size, calls = _CPU_SIGNED if on_cpu(devices) else _ACCELERATOR_SIGNED, calls_in_flight(devices)

    def sign(start: int) -> None:
        some = slice(start, start + size)
        block = (pad_rows(part[some], size) for part in (rows, real))
        bits[some] = np.asarray(_sign_block(*models, *block))[: len(bits[some])]

    list(prefetched(sign, range(0, len(rows), size), workers=calls, ahead=calls))
    return bits


@functools.partial(jax.jit, static_argnames="count")
def summarise(
    vectors: Float[Array, "regions dim"], weights: Float[Array, " regions"], count: int
) -> Float[Array, "count dim"]:
    """Weighted sums of unit vectors by spherical k-means. An empty cluster's sum is zero."""
    places = jnp.cumsum(weights > 0)
    firsts = jnp.searchsorted(places, jnp.arange(count) * places[-1] // count, side="right")
    sums = vectors[firsts]
    for _ in range(_LLOYD_STEPS):
        nearest = (unit_length(sums) @ vectors.T).argmax(axis=0)
        sums = ((nearest == jnp.arange(count)[:, None]) * weights) @ vectors
    return sums


@jax.jit
def pack_signs(sides: Float[Tensor, "*batch 512"]) -> UInt8[Array, "*batch 64"]:
    return jnp.packbits(sides > 0, axis=-1, bitorder="little")


@functools.cache
def sign_quantizer() -> Quantizer:
    """Each byte of signs is a PQ code, so the scan can compare signatures with exact queries."""
    signs = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    codebook = (2 * signs.astype(np.float32) - 1) / BITS**0.5
    return Quantizer(np.tile(codebook, (BITS // 8, 1, 1)), interleave=False)


@jax.jit
def _sign_block(planes: Array, quantizer: Quantizer | None, rows: Array, mask: Array) -> Tensor:
    vectors = rows.astype(jnp.float32) if quantizer is None else decode_pq(quantizer, rows)
    sums = jax.vmap(lambda *image: summarise(*image, SUMMARIES))(vectors, mask * 1.0)
    # An empty cluster stands for the whole image.
    sums = jnp.where(sums.any(axis=2, keepdims=True), sums, sums.sum(axis=1, keepdims=True))
    return pack_signs(sums @ planes)
