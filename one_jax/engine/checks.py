"""Checks of arguments. Shapes are always checked, and values wherever they can be read."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpy.typing import DTypeLike

from one_jax.arrays import Rows, Tensor
from one_jax.engine.blocks import on_host
from one_jax.engine.tracing import is_known
from one_jax.errors import InputError

_VALUES_PER_READ = 2**22


def require_finite(
    values: Rows, what: str, *, used: Tensor | None = None, first_row: int = 0
) -> None:
    """Refuse NaN and infinity in the `used` vectors. Rows are counted from `first_row`."""
    if not is_known((values, used)):
        return
    rows = on_host(values)[None] if len(values.shape) == 1 else on_host(values)
    flags = np.broadcast_to(True if used is None else used, rows.shape[:-1])
    step = max(1, _VALUES_PER_READ // max(1, math.prod(rows.shape[1:])))
    for start in range(0, len(rows), step):
        some = slice(start, start + step)
        if (bad := flags[some] & ~np.isfinite(rows[some]).all(axis=-1)).any():
            row, *within = np.argwhere(bad)[0].tolist()
            region = f", region {within[-1]}" if within else ""
            raise InputError(
                f"{what} contain NaN or infinity, first in row {first_row + start + row}{region}; "
                "drop that image or describe it again"
            )


def check_parameter(name: str, value: float | Tensor, *, allow_zero: bool = False) -> None:
    if not is_known(value):
        return
    number = np.asarray(value)
    sound = number.size == 1 and number.dtype.kind != "O" and np.can_cast(number.dtype, "g")
    if not (sound and np.isfinite(number) and (number > 0 or (allow_zero and number == 0))):
        bound = "of 0 or more" if allow_zero else "above 0"
        raise InputError(f"{name}={value} is out of range; use a finite number {bound}")


def broadcast(values: Any, shape: tuple[int, ...], name: str, dtype: DTypeLike) -> Tensor:
    xp: Any = np if is_known(values) else jnp
    try:
        return xp.broadcast_to(xp.asarray(values, dtype), shape)
    except ValueError as error:
        raise InputError(f"{name} has shape {np.shape(values)}; give {shape}") from error


def check_negatives(negatives: Tensor) -> Tensor:
    """Returns them as floats."""
    if negatives.ndim != 2 or len(negatives) < 2:
        raise InputError(f"negatives have shape {negatives.shape}; give two or more, [count, dim]")
    require_finite(negatives, "the negatives")
    return negatives if negatives.dtype == np.float64 else negatives.astype(np.float32)


def check_exemplars(exemplars: Tensor, dim: int) -> None:
    if exemplars.shape[-1] != dim:
        raise InputError(
            f"exemplars have {exemplars.shape[-1]} dimensions, but the negatives have {dim}; "
            "describe both in the same way"
        )
    if not math.prod(exemplars.shape):
        raise InputError("there are no exemplars; give at least one")
    require_finite(exemplars, "the exemplars")
