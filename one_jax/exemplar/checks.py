"""The input checks that the exemplar models share."""

import jax
import numpy as np

from one_jax.arrays import Tensor, check_parameter, require_finite
from one_jax.errors import InputError
from one_jax.exemplar.kernels import Kernel, as_pytree


def check_negatives(negatives: Tensor) -> None:
    if negatives.ndim != 2 or len(negatives) < 2:
        raise InputError(f"negatives have shape {negatives.shape}; give two or more, [count, dim]")
    require_finite(negatives, "the negatives")


def check_exemplars(exemplars: Tensor, dim: int) -> None:
    if exemplars.shape[-1] != dim:
        raise InputError(
            f"exemplars have {exemplars.shape[-1]} dimensions, but the negatives have {dim}; "
            "describe both in the same way"
        )
    require_finite(exemplars, "the exemplars")


def check_kernel(kernel: Kernel, negatives: Tensor) -> None:
    if not callable(kernel):
        raise InputError(f"{kernel!r} is no kernel; give one such as GaussianKernel(gamma=0.1)")
    if hasattr(kernel, "gamma"):
        check_parameter("gamma", kernel.gamma, allow_zero=True)
    try:
        shape = jax.eval_shape(as_pytree(kernel), negatives[:2], negatives[:1]).shape
    except jax.errors.JAXTypeError as error:
        raise InputError("JAX cannot trace the kernel; write it with jax.numpy") from error
    if shape != (2, 1):
        raise InputError(
            f"the kernel maps 2 rows and 1 row to shape {shape}; it must return their Gram "
            "matrix, of shape (2, 1)"
        )


def working_dtype(vectors: Tensor) -> np.dtype:
    """Float32, unless the caller has enabled float64 and uses it."""
    wide = vectors.dtype == np.float64
    return jax.dtypes.canonicalize_dtype(np.float64 if wide else np.float32)
