"""The kernels as JAX functions. Ask `available` first."""

import ctypes
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Real, UInt8, UInt16

from one_jax.arrays import Tensor
from one_jax.engine.native.build import cpu_flags, native_build
from one_jax.engine.postings import Postings

# A sum of that many bytes fits 16 bits.
MAX_SEGMENTS = 256
_TARGETS = (
    "scan_tables",
    "scan_products",
    "nearest_centroids",
    "winograd",
    "transformer_blocks",
)
# As `Part` in transformer.h.
_DENSE_LAYERS, _NORMS = ("query", "key", "value", "merge", "fc1", "fc2"), ("norm1", "norm2")


def available() -> bool:
    return jax.default_backend() == "cpu" and has_library()


def has_library() -> bool:
    return native_build().library is not None


def multiplies() -> bool:
    """Products are left to XLA unless vectors are as wide as AVX2's."""
    return available() and lanes() >= 8


def runs_networks(*kernels: Tensor) -> bool:
    """Where there is AMX, which these kernels do not use, bfloat16 is left to XLA too."""
    types = {"float32", "uint8", *(() if "amx_bf16" in cpu_flags() else ("bfloat16", "uint16"))}
    given = {kernel.dtype.name for kernel in kernels}
    return len(given) <= 1 and given <= types and multiplies()


def lanes() -> int:
    """Floats in a vector."""
    return int(_library().lanes())


def least_sums(
    table: UInt8[Array, "segments entries lanes"],
    codes: Real[Array, "images regions width"],
    mask: Bool[Array, "images regions"],
) -> UInt16[Array, "images lanes"]:
    """The least sum of entries in each image. Tables have 32, 64 or 128 lanes."""
    shape = len(codes), table.shape[2]
    return _call("scan_tables", shape, jnp.uint16)(table, _as_stored(codes), mask)


def least_distances(
    queries: Float[Tensor, "queries dim"],
    codebooks: Float[Tensor, "segments codewords segment_dim"] | None,
    rows: Real[Array, "images regions width"],
    mask: Bool[Array, "images regions"],
    *,
    rounded: bool,
) -> Float[Array, "images queries"]:
    """Without the queries' squared lengths. `rounded` multiplies in bytes."""
    if codebooks is None:
        codebooks, rows = jnp.zeros(0), rows if rows.dtype == jnp.float16 else rows.astype("f4")
    else:
        rows = _as_stored(rows)
    call = _call("scan_products", (len(rows), len(queries)), jnp.float32)
    return call(queries.astype("f4"), codebooks.astype("f4"), rows, mask, rounded=rounded)


def nearest_centroids(
    centroids: Float[Tensor, "clusters dim"],
    vectors: Float[Tensor, "count dim"],
    used: int | Int[Array, ""],
    kept: int,
) -> Int[Array, "count kept"]:
    """Up to four for each of the first `used` vectors, the nearest first."""
    call = _call("nearest_centroids", (len(vectors), kept), jnp.int32)
    return call(centroids.astype("f4"), vectors.astype("f4"), jnp.int32(used))


def pack_winograd(kernels: Float[np.ndarray, "16 inputs outputs"]) -> np.ndarray:
    """As `winograd` reads them: `[16, vectors, words, lanes, inputs in a word]`."""
    words = kernels.reshape(16, -1, 4 // kernels.itemsize, kernels.shape[2] // lanes(), lanes())
    return np.ascontiguousarray(words.transpose(0, 3, 1, 4, 2))


def winograd(
    x: Float[Array, "batch height width inputs"], packed: Array, bias: Float[Array, " outputs"]
) -> Float[Array, "batch height width outputs"]:
    """Both numbers of channels are multiples of 64."""
    call = _call("winograd", (*x.shape[:3], len(bias)), jnp.float32)
    return call(x, packed, bias.astype("f4"))


def nearest_codes(
    part: Postings, allowed: Any, asked: Any, words: Any, best: Any, word_bits: int, first: int
) -> None:
    """On the host, whatever the backend. It updates `best` in place."""
    arrays = part.codes, part.rows, part.starts, allowed, asked, words
    read = [None if own is None else np.ascontiguousarray(own) for own in arrays]
    sizes = *words.shape, best.shape[1], word_bits, part.cell_bits, first
    addresses = (own if own is None else ctypes.c_void_p(own.ctypes.data) for own in (*read, best))
    _library().nearest_codes(*addresses, *map(ctypes.c_int64, sizes))


def transformer_blocks(
    blocks: Mapping[str, Mapping[str, Array]],
    tokens: Float[Array, "batch tokens width"],
    *,
    kept: Sequence[int],
    tanh_gelu: bool,
) -> Float[Array, "kept batch tokens width"]:
    """The tokens after each of the `kept` blocks. Only kernels of bytes have gains."""
    layers = [blocks[name] for name in _DENSE_LAYERS]
    parts = [(layer["kernel"], layer["bias"], layer.get("gain", layer["bias"])) for layer in layers]
    parts += [(blocks[n]["scale"], blocks[n]["bias"], blocks[n]["scale"]) for n in _NORMS]
    weights = [w for kernel, *floats in parts for w in (kernel, *(f.astype("f4") for f in floats))]
    call = _call("transformer_blocks", (len(kept), *tokens.shape), jnp.float32)
    return call(tokens.astype("f4"), *weights, kept=np.array(kept, np.int64), tanh_gelu=tanh_gelu)


def in_place_of(twin: Callable[..., Any], native: Callable[..., Any]) -> Callable[..., Any]:
    """`native`, but with the derivatives of its twin in JAX, which also serves other devices."""

    @jax.custom_jvp
    def either(*arguments: Any) -> Any:
        return jax.lax.platform_dependent(*arguments, cpu=native, default=twin)

    either.defjvp(lambda primals, tangents: jax.jvp(twin, primals, tangents))
    return either


def _as_stored(codes: Array) -> Array:
    return codes if codes.dtype == jnp.uint8 else codes.astype(jnp.uint16)


def _call(name: str, shape: tuple[int, ...], dtype: Any) -> Callable[..., Any]:
    _library()
    result = jax.ShapeDtypeStruct(shape, dtype)
    return jax.ffi.ffi_call(f"one_jax_{name}", result, vmap_method="sequential")


@functools.cache
def _library() -> ctypes.CDLL:
    library = native_build().library
    assert library
    for name in _TARGETS:
        handler = jax.ffi.pycapsule(getattr(library, name))
        jax.ffi.register_ffi_target(f"one_jax_{name}", handler, platform="cpu")
    return library
