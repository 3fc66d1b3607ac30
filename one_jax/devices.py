"""The one place where work is spread over devices."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from one_jax.errors import InputError

AXIS = "devices"

Devices: TypeAlias = tuple[Any, ...]


def choose_devices(devices: Sequence[Any] | None) -> Devices:
    chosen = tuple(jax.local_devices() if devices is None else devices)
    if not chosen:
        raise InputError("devices is empty; give at least one, or None for all of them")
    return chosen


def on_cpu(devices: Devices) -> bool:
    return bool(devices[0].platform == "cpu")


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
    return jax.pmap(per_shard, axis_name=AXIS, in_axes=in_axes, devices=devices)


def scatter(tree: Any, devices: Devices) -> Any:
    """Leave slice `i` of each leaf on device `i`."""
    return _place(tree, devices, PartitionSpec(AXIS))


def replicate(tree: Any, devices: Devices) -> Any:
    """Leave a copy of each leaf on every device, so that later calls move nothing."""
    return _place(tree, devices, PartitionSpec())


def _place(tree: Any, devices: Devices, spec: PartitionSpec) -> Any:
    return jax.device_put(tree, NamedSharding(Mesh(np.array(devices), (AXIS,)), spec))
