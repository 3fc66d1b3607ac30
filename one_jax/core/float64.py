"""Lets one function work in float64, whatever the caller's setting.

`jax.enable_x64` alone is not enough: `grad`, and `vmap` of a `jit`, rewrite a program after the
context has ended, and would narrow it again. So their rules enter the context too.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.experimental
import jax.numpy as jnp
from jax.core import eval_jaxpr

Function = TypeVar("Function", bound=Callable[..., Any])

# JAX 0.7, which Colab has, keeps it among the experiments.
enable_x64 = vars(jax if hasattr(jax, "enable_x64") else jax.experimental)["enable_x64"]


def in_float64(function: Function) -> Function:
    """Widen the positional arguments, and round the results to the type that those had.

    Keyword arguments must be static. Derivatives are in reverse mode only.
    """

    @functools.wraps(function)
    def run(*arguments: Any, **options: Any) -> Any:
        arguments = jax.tree.map(jnp.asarray, arguments)
        narrow = jnp.result_type(jnp.float32, *filter(_is_float, jax.tree.leaves(arguments)))

        def widened(*arguments: Any) -> Any:
            return _as_type(function(*_as_type(arguments, jnp.float64), **options), narrow)

        # Tracing turns whatever a kernel closes over into arguments, which the rules need.
        with enable_x64(True):
            program, shapes = jax.make_jaxpr(widened, return_shape=True)(*arguments)
        flat = _differentiable(functools.partial(eval_jaxpr, program.jaxpr))
        results = flat(program.consts, *jax.tree.leaves(arguments))
        return jax.tree.unflatten(jax.tree.structure(shapes), results)

    return cast(Function, run)


def _differentiable(function: Callable[..., Any]) -> Callable[..., Any]:
    def backward(arguments: Any, cotangents: Any) -> Any:
        found = jax.vjp(function, *arguments)[1](cotangents)
        return jax.tree.map(lambda part: part if _is_float(part) else None, found)

    run = jax.custom_vjp(_batchable(function))
    run.defvjp(lambda *arguments: (run(*arguments), arguments), _batchable(backward))
    return run


def _batchable(function: Callable[..., Any]) -> Callable[..., Any]:
    @jax.custom_batching.custom_vmap
    def run(*arguments: Any) -> Any:
        with enable_x64(True):
            return function(*arguments)

    @run.def_vmap
    def batched(size: int, mapped: Any, *arguments: Any) -> tuple[Any, Any]:
        axes = tuple(jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped))
        results = _batchable(jax.vmap(function, axes, axis_size=size))(*arguments)
        return results, jax.tree.map(lambda _: True, results)

    return run


def _is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(leaf.dtype, jnp.floating))


def _as_type(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if _is_float(leaf) else leaf, tree)
