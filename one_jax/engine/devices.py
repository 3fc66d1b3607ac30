"""The one place where work is spread over devices."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, get_args

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from one_jax.engine.native.build import cpu_flags
from one_jax.errors import InputError
from one_jax.settings import check_choice

AXIS = "devices"
_MAX_IN_FLIGHT = 8
COMPILER_OPTIONS: dict[str, dict[str, Any]] = {
    # XLA uses half of each AVX-512 register unless told.
    "cpu": {"xla_cpu_prefer_vector_width": 512},
    # Trying Triton's kernels takes most of the time to compile, and cuBLAS's are as fast here.
    "gpu": {"xla_gpu_enable_triton_gemm": False},
}

Devices: TypeAlias = tuple[Any, ...]
Precision: TypeAlias = Literal["auto", "float32", "bfloat16"]


def choose_devices(devices: Sequence[Any] | None) -> Devices:
    chosen = tuple(jax.local_devices() if devices is None else devices)
    if not chosen:
        raise InputError("devices is empty; give at least one, or None for all of them")
    return chosen


def on_cpu(devices: Devices) -> bool:
    return bool(devices[0].platform == "cpu")


def calls_in_flight(devices: Devices) -> int:
    """While one call is in a step that does not parallelise, or is being fed, others can run."""
    return min(max(2, os.cpu_count() or 1), _MAX_IN_FLIGHT) if on_cpu(devices) else 2


@functools.cache
def has_fast_bfloat16(device: Any) -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulating it is slower than float32."""
    if device.platform == "gpu":
        # NVIDIA gives a number, with bfloat16 from 8.0; AMD gives a name.
        major = str(getattr(device, "compute_capability", "")).partition(".")[0]
        return major.isdigit() and int(major) >= 8
    if device.platform == "cpu":
        return not cpu_flags().isdisjoint({"avx512_bf16", "amx_bf16"})
    return bool(device.platform == "tpu")


def choose_precision(precision: str, devices: Sequence[Any] | None = None) -> str:
    """Resolve `auto` to the faster of `float32` and `bfloat16` on these devices."""
    check_choice("precision", precision, get_args(Precision))
    if precision != "auto":
        return precision
    return "bfloat16" if all(map(has_fast_bfloat16, choose_devices(devices))) else "float32"


@functools.cache
def spread(
    function: Callable[..., Any],
    devices: Devices,
    in_axes: tuple[int | None, ...],
    **options: Any,
) -> Callable[..., Any]:
    """`function` with `options` fixed, run once on each device; compiled once for each of both.

    An argument with axis 0 has one slice for each device; one with None goes whole to all.
    """
    per_shard = functools.partial(function, **options)
    mapped = jax.pmap(per_shard, axis_name=AXIS, in_axes=in_axes, devices=devices)
    # Before JAX 0.8, a jit around a pmap gathers every array on one device.
    if not (flags := COMPILER_OPTIONS.get(devices[0].platform)) or jax.__version_info__ < (0, 8):
        return mapped
    # Only an outermost jit takes options.
    inputs = tuple(_sharding(devices, split=axis == 0) for axis in in_axes)
    outputs = _sharding(devices, split=True)
    tuned = jax.jit(mapped, in_shardings=inputs, out_shardings=outputs, compiler_options=flags)

    def run(*arguments: Any) -> Any:
        # Among several processes, jit refuses to split a host array, even over local devices.
        alone = jax.process_count() == 1
        return tuned(*(arguments if alone else jax.device_put(arguments, inputs)))

    return run


def scatter(tree: Any, devices: Devices) -> Any:
    """Leave slice `i` of each leaf on device `i`."""
    return jax.device_put(tree, _sharding(devices, split=True))


def replicate(tree: Any, devices: Devices) -> Any:
    """Leave a copy of each leaf on every device, so that later calls move nothing."""
    return jax.device_put(tree, _sharding(devices, split=False))


@functools.cache
def _sharding(devices: Devices, split: bool) -> NamedSharding:
    spec = PartitionSpec(AXIS) if split else PartitionSpec()
    return NamedSharding(Mesh(np.array(devices), (AXIS,)), spec)
